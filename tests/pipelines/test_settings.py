from datetime import UTC, datetime, timedelta

import pytest
from hypothesis import given
from hypothesis import strategies as st

from tests.support.lessons import SECOND_MODEL, lesson, refusal, teach
from tuneloop.models.catalogue import DEFAULT_MODEL
from tuneloop.pipelines.settings import Schedule, slug_of
from tuneloop.samples.tags import SLUG

FAULTS = [
    ({"colour": "red"}, 400, "INVALID_REQUEST", "colour"),
    ({"train_when": {"min_samples": 5}}, 400, "INVALID_REQUEST", "min_samples"),
    ({"train_when": {"schedule": {"every": "week"}}}, 400, "INVALID_REQUEST", "weekday"),
    ({"holdout": {"percent": 21}}, 400, "INVALID_REQUEST", "holdout.percent"),
    ({"max_versions": 0}, 400, "INVALID_REQUEST", "max_versions"),
    ({"name": None}, 400, "INVALID_REQUEST", "name"),
    ({"name": "  "}, 400, "INVALID_REQUEST", "name"),
    ({"tags": ["no spaces"]}, 400, "INVALID_REQUEST", "no spaces"),
    ({"conditions": {"feedback": ["bad"]}}, 400, "INVALID_REQUEST", "good or corrected"),
    ({"conditions": {"from": "2026-02-01", "to": "2026-01-01"}}, 400, "INVALID_REQUEST", "from"),
    ({"training": {"epochs": True}}, 400, "INVALID_REQUEST", "epochs"),
    ({"training": {"epochs": 16}}, 422, "TRAINING_SETTING_OUT_OF_RANGE", "training.epochs"),
    ({"training": {"learning_rate": 1}}, 422, "TRAINING_SETTING_OUT_OF_RANGE", "training.learning_rate"),
    ({"training": {"lora_rank": 12}}, 422, "TRAINING_SETTING_OUT_OF_RANGE", "training.lora_rank"),
    ({"training": {"replay_percent": 51}}, 422, "TRAINING_SETTING_OUT_OF_RANGE", "training.replay_percent"),
    ({"promotion": {"policy": "luck"}}, 422, "PROMOTION_POLICY_UNKNOWN", "holdout"),
    ({"promotion": {"policy": "k_of_n"}}, 422, "PROMOTION_K_REQUIRED", "needs k"),
    ({"promotion": {"policy": "k_of_n", "k": 2}}, 422, "PROMOTION_K_UNREACHABLE", "Lower k"),
    ({"promotion": {"policy": "primary"}}, 422, "PROMOTION_POLICY_NEEDS_BENCHMARK", "Attach"),
    ({"model": {"id": "nobody/nothing"}}, 422, "MODEL_NOT_TRAINABLE", "catalogue"),
    ({"challenger_model": {"id": DEFAULT_MODEL.lower()}}, 422, "MODEL_NOT_TRAINABLE", "differ"),
    ({"datasets": ["ds_missing"]}, 404, "NOT_FOUND", "ds_missing"),
]


def test_a_wrong_body_is_refused_by_name_and_changes_nothing(server):
    server.pipeline()
    create = {"name": "Other", "model": {"id": DEFAULT_MODEL}}
    for fault, status, code, word in FAULTS:
        for method, path, body in (("PUT", "/support", fault), ("POST", "", create | fault)):
            reply = server.request(method, f"/api/loop/pipelines{path}", body)
            error = reply.json()["error"]
            assert (reply.status_code, error["code"], word in error["message"]) == (status, code, True), (body, error)
    assert [one["revision"] for one in server.loop.list_pipelines()["pipelines"]] == [1]


def test_a_fault_of_the_body_comes_before_a_stale_revision(server):
    server.pipeline()
    stale = {"pipeline_id": "support", "expected_revision": 9}
    assert refusal(server.loop.update_pipeline, **stale, training={"epochs": 0}).code == "TRAINING_SETTING_OUT_OF_RANGE"
    assert refusal(server.loop.update_pipeline, **stale, promotion={"policy": "primary"}).code == "REVISION_MISMATCH"


def test_an_absent_field_is_kept_and_null_returns_it_to_automatic(server):
    schedule = {"every": "week", "weekday": 1, "hour_utc": 3}
    settings = {"holdout": {"percent": 10}, "max_versions": 3, "train_when": {"schedule": schedule}}
    server.pipeline(training={"epochs": 2, "lora_rank": 8}, challenger_model={"id": SECOND_MODEL}, **settings)
    edited = server.loop.update_pipeline("support", name="Renamed", training={"epochs": None}, max_versions=None)[
        "pipeline"
    ]
    assert (edited["training"]["epochs"], edited["training"]["lora_rank"], edited["max_versions"]) == (None, 8, None)
    assert (edited["own_tag"], edited["holdout"]["percent"], edited["train_when"]["schedule"]) == (
        "support",
        10,
        schedule,
    )
    cleared = dict.fromkeys(("training", "holdout", "train_when", "challenger_model"))
    edited = server.call("PUT", "/api/loop/pipelines/support", cleared)["pipeline"]
    assert edited["training"].pop("method") == "sft"
    assert set(edited["training"].values()) == {edited["challenger_model"], edited["train_when"]["schedule"]} == {None}
    assert (edited["holdout"]["percent"], edited["revision"]) == (5, 3)


def test_names_and_slugs_stay_taken(server):
    server.pipeline("Support replies")
    create = server.loop.create_pipeline
    assert refusal(create, "Support: Replies!", {"id": DEFAULT_MODEL}).code == "OWN_TAG_TAKEN"
    teach(server, lesson("cards", 3), "support-replies")
    server.loop.delete_pipeline("support-replies")
    assert refusal(create, "SUPPORT REPLIES", {"id": DEFAULT_MODEL}).code == "PIPELINE_NAME_TAKEN"
    assert (server.loop.list_traces()["total"], server.loop.get_config("support-replies")["enabled"]) == (3, False)


def test_a_policy_that_lets_luck_through_brings_a_warning(server):
    assert server.pipeline()["warnings"] == []
    (warning,) = server.loop.update_pipeline("support", promotion={"policy": "weighted"})["pipeline"]["warnings"]
    assert "no better" in warning


def test_the_selection_is_tags_or_datasets_narrowed_by_conditions(server):
    for tag, model in (("billing", "old"), ("billing", "new"), ("extra", "new"), ("other", "new")):
        server.loop.import_rows("files", lesson(f"{tag}{model}", 2), model=model, labels=[tag])
    dataset = server.loop.create_dataset("Extra", tags=["extra"])
    assert server.pipeline(tags=["billing"], datasets=[dataset["id"]])["samples_total"] == 6
    assert server.loop.update_pipeline("support", conditions={"model": "new"})["pipeline"]["samples_total"] == 4
    assert [one["name"] for one in server.loop.delete_dataset(dataset["id"])["removed_from"]] == ["Support"]
    assert server.loop.list_traces(pipeline="support")["total"] == 2


@pytest.mark.parametrize("name, slug", [("Bank intents", "bank-intents"), (" Größe & Café v1.2! ", "grosse-cafe-v1.2")])
def test_a_slug_is_made_from_the_name(name, slug):
    assert slug_of(name) == slug


@given(st.text(min_size=1))
def test_any_name_has_a_slug(name):
    assert SLUG.fullmatch(slug_of(name))


@given(st.datetimes(datetime(2020, 1, 1), datetime(2040, 1, 1)), st.none() | st.integers(0, 6), st.integers(0, 23))
def test_a_schedule_gives_its_next_slot(moment, weekday, hour):
    moment = moment.replace(tzinfo=UTC)
    slot = Schedule(every="day" if weekday is None else "week", weekday=weekday, hour_utc=hour).first_after(moment)
    assert timedelta(0) < slot - moment <= timedelta(days=1 if weekday is None else 7)
    assert (slot.hour, slot.minute) == (hour, 0)
    assert weekday in (None, int(f"{slot:%w}"))
