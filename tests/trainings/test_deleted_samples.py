from datetime import timedelta

import pytest

from tests.support.lessons import (
    ask,
    ids_in,
    learn_nothing,
    lesson,
    refusal,
    row,
    said,
    teach,
    train_on,
    trainings,
)
from tuneloop.operations import background_tasks
from tuneloop.prompts.conversation import Answer
from tuneloop.trainings.planning import next_step

pytestmark = pytest.mark.slow


def delete_one_learned_by(server, training):
    return server.loop.delete_trace(min(ids_in(server, training, "train")))


def test_a_burst_of_deletions_makes_one_rebuild_whatever_the_floors_and_the_limit(server, wait, monkeypatch):
    server.pipeline(holdout={"percent": 20}, max_versions=2)
    first, second = train_on(server, "cards"), train_on(server, "loans")
    server.sdk.inference.set_alias("triage", first["run_id"])
    monkeypatch.setattr(next_step, "REBUILD_DELAY", timedelta(minutes=1))
    for _ in range(3):
        assert [one["pipeline_name"] for one in delete_one_learned_by(server, first)["rebuilds"]] == ["Support"]
        assert server.start_trainings() == []
    pipeline = server.loop.get_pipeline("support")
    assert ("still holds deleted data" in pipeline["next_reason"], pipeline["chain"]["rebuild"]["conversations"]) == (
        True,
        3,
    )
    assert refusal(server.loop.rollback_training_run, second["run_id"]).code == "ROLLBACK_DELETED_DATA"

    wait(minutes=1)
    server.work()
    (rebuild,) = trainings(server)[2:]
    assert (rebuild["trigger"], rebuild["version"], rebuild["train_rows"], rebuild["verdict"]) == (
        "rebuild",
        3,
        147,
        "not_better",
    )
    assert server.engine.jobs[-1].start.adapter is None
    assert server.installation.artifacts.training_ids() == [rebuild["run_id"]]
    assert ask(server, "cards", "triage").headers["X-Loop-Answered-By"] == "v3"
    assert refusal(server.loop.rollback_training_run, rebuild["run_id"]).code == "ROLLBACK_DELETED_DATA"


def test_a_training_that_holds_a_deleted_sample_never_goes_live(server):
    server.pipeline()
    teach(server, lesson("cards", 100))
    (running,) = server.start_trainings()
    assert server.step(running, "train") and server.step(running, "test")
    assert delete_one_learned_by(server, trainings(server)[0])["rebuilds"] == []
    assert not server.step(running, "decide")
    server.work()
    assert [(one["state"], one["train_rows"]) for one in trainings(server)] == [("superseded", 70), ("promoted", 69)]


def test_a_worse_rebuild_waits_and_is_not_repeated_once_rejected(server):
    server.pipeline()
    first = train_on(server, "cards")
    server.engine.script = lambda weights, prompt: None if first["run_id"] in weights.adapter else Answer("no_idea")
    delete_one_learned_by(server, first)
    server.work()
    pipeline = server.loop.get_pipeline("support")
    assert (pipeline["status"], "still holds deleted data" in pipeline["next_reason"]) == ("needs_review", True)
    server.loop.reject_training_run(pipeline["active_run"]["run_id"])
    assert server.start_trainings() == []
    assert server.loop.run_pipeline("support")["pipeline"]["active_run"]["trigger"] == "rebuild"


def test_under_manual_a_sound_rebuild_waits_but_needs_no_force(server):
    server.pipeline()
    first = train_on(server, "cards")
    server.loop.update_pipeline("support", promotion={"policy": "manual"})
    delete_one_learned_by(server, first)
    server.work()
    assert server.loop.promote_training_run(trainings(server)[1]["run_id"])["run"]["version_no"] == 2


def test_a_deleted_answer_that_a_model_repeated_leaves_the_reports_too(server):
    server.pipeline(holdout={"percent": 20})
    planted = teach(server, [row(f"vault case {n}", "The code is heliotrope-walrus.") for n in range(30)])
    first = train_on(server, "cards", 170)
    # The old version goes on repeating it in the rebuild's test, to questions that have nothing to do with it.
    server.engine.script = lambda weights, prompt: (
        Answer("heliotrope-walrus") if first["run_id"] in weights.adapter else None
    )
    for sample_id in planted:
        server.loop.delete_trace(sample_id)
    (rebuild,) = server.start_trainings()
    assert server.step(rebuild, "train") and server.step(rebuild, "test")
    background_tasks.tidy(server.installation)
    assert server.holds("heliotrope-walrus") == []
    server.work()
    assert (said(ask(server, "vault please")), server.holds("heliotrope-walrus")) == ("I am not sure.", [])
    rows = server.loop.list_evaluation_items(first["evaluation_id"])["items"]
    assert len(rows) == first["holdout_rows"]
    assert {one["candidate"]["completion"] for one in rows if one["trace_id"]} == {"about_cards"}


def test_deleting_what_only_a_turned_down_training_learned_removes_its_weights(server):
    server.pipeline()
    first = train_on(server, "cards")
    learn_nothing(server)
    lost = train_on(server, "loans")
    sample_id = min(ids_in(server, lost, "train") - ids_in(server, first, "train"))
    assert server.loop.delete_trace(sample_id)["rebuilds"] == []
    assert (server.installation.artifacts.training_ids(), server.start_trainings()) == ([first["run_id"]], [])


def test_expiry_and_deleting_a_held_back_sample_start_no_rebuild(server, wait):
    server.pipeline()
    first = train_on(server, "cards")
    assert server.loop.delete_trace(min(ids_in(server, first, "held_back")))["rebuilds"] == []
    server.call("PUT", "/api/loop/configs/support", {"retention_days": 1, "keep_reviewed": False})
    assert "keep_reviewed" in server.loop.get_pipeline("support")["warnings"][0]
    wait(days=2)
    background_tasks.tidy(server.installation)
    assert (server.loop.list_traces()["total"], server.start_trainings(), said(ask(server, "cards"))) == (
        0,
        [],
        "about_cards",
    )


def test_with_every_sample_deleted_the_pipeline_says_what_is_left_to_do(server):
    server.pipeline()
    for sample_id in ids_in(server, train_on(server, "cards", 70), "train"):
        server.loop.delete_trace(sample_id)
    assert server.start_trainings() == []
    assert "No sample is left" in server.loop.get_pipeline("support")["next_reason"]


def test_a_rebuild_that_another_has_overtaken_cannot_be_tested_again(server):
    server.pipeline()
    delete_one_learned_by(server, train_on(server, "cards"))
    (overtaken,) = server.start_trainings()
    server.step(overtaken, "train")
    server.loop.cancel_training_run(overtaken.id)
    server.loop.run_pipeline("support")
    server.work()
    assert refusal(server.loop.retest_training_run, overtaken.id).code == "CANNOT_TEST_AGAIN"


def test_a_rebuild_with_nothing_to_test_on_says_so_and_is_not_repeated(server, wait):
    server.pipeline()
    first = train_on(server, "cards")
    for sample_id in ids_in(server, first, "held_back"):
        server.loop.delete_trace(sample_id)
    delete_one_learned_by(server, first)
    for _ in range(2):
        server.work()
        wait(days=1)
    assert ["Add samples" in one["reason"] for one in trainings(server)[1:]] == [True]
