"""A pipeline that names no model, its task and its field rules, through the API and runbios-sdk."""

import pytest

from tests.support.lessons import SECOND_MODEL, lesson, teach, trainings
from tests.support.triage import TRIALS, report_trials, tickets
from tuneloop.models.catalogue import DEFAULT_MODEL
from tuneloop.models.encoder.bases import AUTOMATIC, ENGLISH

PIPELINES = "/api/loop/pipelines"


def edit(server, **body):
    return server.call("PUT", f"{PIPELINES}/support", body)["pipeline"]


@pytest.mark.slow
@pytest.mark.parametrize("body", [{}, {"model": None}, {"model": {"id": "Automatic"}}])
def test_without_a_model_the_task_chooses(server, body):
    made = server.call("POST", PIPELINES, {"name": "Support"} | body)["pipeline"]
    assert (made["model_automatic"], made["task"], made["task_details"]) == (True, None, None)
    assert isinstance(made["base_model_id"], str) and isinstance(made["base_model_revision"], str)
    teach(server, lesson("cards", 50) + lesson("loans", 50))
    shown = server.loop.get_pipeline("support")
    assert (shown["task"], shown["task_details"]) == ("label", {"labels": 2, "tools": [], "fields": []})
    assert (shown["base_model_id"], shown["model_kind"]) == (AUTOMATIC.id, "encoder")
    assert "labels" in shown["model_reason"]


def test_an_edit_changes_the_model_only_if_it_names_it(server):
    server.pipeline(model={"id": SECOND_MODEL})
    kept = edit(server, use_case="Replies")
    assert (kept["model_automatic"], kept["base_model_id"]) == (False, SECOND_MODEL)
    assert edit(server, model=None)["model_automatic"] and edit(server, use_case="Other")["model_automatic"]
    named = edit(server, model={"id": ENGLISH.id})
    assert (named["model_automatic"], named["base_model_id"], named["model_kind"]) == (False, ENGLISH.id, "encoder")


def test_field_rules_are_replaced_together_and_apart_from_the_rest_of_the_test(server):
    server.call("POST", "/api/loop/graders", {"name": "Any", "rule": {"kind": "pattern", "pattern": "."}})
    rules = {"reason": "ignore", "tags": "any_order"}
    assert server.pipeline(test={"fields": rules})["test"]["fields"] == rules
    assert edit(server, test={"graders": ["Any"]})["test"]["fields"] == rules
    for sent, stored in (({"größe.名": "exact"}, {"größe.名": "exact"}), ({}, {}), (rules, rules), (None, {})):
        test = edit(server, test={"fields": sent})["test"]
        assert (test["fields"], [one["name"] for one in test["graders"]]) == (stored, ["Any"])


@pytest.mark.slow
@pytest.mark.parametrize(
    ("fields", "words"),
    [
        ({"reason": "skip"}, "any_order"),
        ({"reason": None}, "test.fields.reason"),
        ({"": "ignore"}, "test.fields"),
        ({"x" * 257: "ignore"}, "256"),
        (["reason"], "test.fields"),
        ({str(number): "ignore" for number in range(101)}, "100"),
    ],
)
def test_faulty_field_rules_are_refused_and_the_old_ones_stay(server, fields, words):
    server.pipeline(test={"fields": {"tags": "any_order"}})
    reply = server.request("PUT", f"{PIPELINES}/support", {"test": {"fields": fields}})
    assert reply.status_code == 400 and words in reply.json()["error"]["message"]
    assert server.loop.get_pipeline("support")["test"]["fields"] == {"tags": "any_order"}


def test_following_the_advice_trains_an_encoder_whose_task_stays_frozen(server):
    report_trials(server)
    server.pipeline(model=None, test={"fields": {"team": "exact"}})
    teach(server, tickets())
    before = server.loop.get_pipeline("support")
    assert (before["task"], before["base_model_id"]) == ("fields", DEFAULT_MODEL)
    (advice,) = before["field_advice"]
    after = edit(server, **advice["setting"])
    assert (after["test"]["fields"], after["field_advice"]) == ({"team": "exact", "reason": "ignore"}, [])
    fields = {one["name"]: (one["kind"], one["rule"]) for one in after["task_details"]["fields"]}
    assert fields == {"team": ("choice", "exact"), "reason": ("text", "ignore")}

    server.work()
    edit(server, test=None)
    run = server.loop.get_training_run(trainings(server)[0]["run_id"])["run"]
    assert (run["model_kind"], run["recipe"]["lora_rank"], run["recipe"]["lora_alpha"]) == ("encoder", None, None)
    assert run["training_summary"].startswith("It tried 2 of 3") and f"{ENGLISH.id}, frozen" in run["training_summary"]
    for shown in (run, server.loop.get_evaluation(run["evaluation_id"])):
        assert (shown["task"], shown["task_details"]) == ("fields", after["task_details"])
        assert shown["trials"] == [vars(trial) for trial in TRIALS]


def test_the_catalogue_gives_each_models_kind(server):
    kinds = {one["id"]: one["kind"] for one in server.loop.list_models()["models"]}
    assert (kinds[DEFAULT_MODEL], kinds[ENGLISH.id], next(iter(kinds))) == ("decoder", "encoder", DEFAULT_MODEL)


@pytest.mark.parametrize(("floors", "encoder", "decoder"), [({}, 300, 1100), ({"first_train": 500}, 600, 600)])
def test_the_catalogues_floors_are_those_that_pipelines_wait_for(serve, floors, encoder, decoder):
    server = serve(floors=floors)
    catalogue = server.loop.list_models()
    for model, kind, samples in ((ENGLISH.id, "encoder", encoder), (DEFAULT_MODEL, "decoder", decoder)):
        needed = server.pipeline(kind, model={"id": model})["minimums"]["needed"]
        assert catalogue["floors_by_kind"][kind]["first_version_samples"] == needed == samples
    later = {kind: (one["new_samples"], one["growth_percent"]) for kind, one in catalogue["floors_by_kind"].items()}
    assert later == {"encoder": (None, 30), "decoder": (1000, None)}
    assert catalogue["floors"]["first_version_samples"] == decoder
