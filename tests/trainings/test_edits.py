"""After an edit of its model, method or `test.fields`, a pipeline can train again on the samples that it has."""

import pytest

from tests.support import triage
from tests.support.lessons import SECOND_MODEL, ids_in, learn_nothing, lesson, refusal, teach, train_on, trainings
from tests.trainings.test_automatic import PIPELINE, automatic, everything, labels, learn, prose, shown
from tuneloop.base.errors import Unprocessable
from tuneloop.models.catalogue import DEFAULT_MODEL
from tuneloop.models.encoder.bases import AUTOMATIC, ENGLISH
from tuneloop.prompts.conversation import Answer

IGNORE_REASON = {"test": {"fields": {"reason": "ignore"}}}


def models_after(server, edit):
    """Those of the trainings that the edit starts."""
    before = len(server.engine.jobs)
    server.call("PUT", PIPELINE, edit)
    server.work()
    return [job.start.base.id for job in server.engine.jobs[before:]]


def train_now_is_refused(server):
    return refusal(server.loop.run_pipeline, "support").code == "NOT_ENOUGH_SAMPLES"


def triage_goes_live(server, **settings):
    right = {one["messages"][0]["content"]: one["messages"][1]["content"] for one in triage.tickets()}
    server.engine.script = lambda weights, prompt: Answer(right[prompt.question]) if weights.adapter else None
    automatic(server, **settings)
    assert learn(server, triage.tickets())[0]["version"] == 1


def test_a_rule_that_allows_an_encoder_trains_one_once(server):
    triage_goes_live(server)
    assert models_after(server, IGNORE_REASON) == [AUTOMATIC.id]
    first, second = server.engine.jobs
    assert everything(first) == everything(second)
    assert train_now_is_refused(server)
    assert models_after(server, {"use_case": "Triage."}) == []
    assert (shown(server)["live_version"], models_after(server, {"test": None})) == (1, [])


def test_after_a_training_that_went_live_it_takes_train_now(server):
    triage_goes_live(server, model={"id": DEFAULT_MODEL})
    assert models_after(server, {"test": {"fields": {"raeson": "ignore"}}}) == []
    assert train_now_is_refused(server)
    assert models_after(server, IGNORE_REASON) == []
    assert "test.fields has changed since training #1, so Train now" in shown(server)["next_reason"]
    server.loop.run_pipeline("support")
    server.work()
    first, second = server.engine.jobs
    assert (everything(second), second.start.adapter) == (everything(first), None)
    assert train_now_is_refused(server)


@pytest.mark.slow
@pytest.mark.parametrize("edit", [{"model": {"id": SECOND_MODEL}}, {"training": {"method": "kto"}}])
def test_another_model_or_method_is_tried_once_after_a_training_that_did_not_go_live(server, edit):
    learn_nothing(server)
    server.pipeline()
    assert train_on(server, "cards")["version"] is None
    assert len(models_after(server, edit)) == 1
    assert train_now_is_refused(server)


@pytest.mark.slow
def test_a_try_that_fails_is_repeated_only_by_train_now(server, wait):
    triage_goes_live(server)

    def fail(job):
        raise Unprocessable("It cannot be done.", "NOTHING_TO_TRAIN")

    server.engine.before_training = fail
    assert models_after(server, IGNORE_REASON) == [AUTOMATIC.id]
    wait(days=2)
    assert server.start_trainings() == []
    server.loop.run_pipeline("support")
    assert len(trainings(server)) == 3


def test_a_swap_of_roles_is_no_change(server):
    server.engine.script = lambda weights, prompt: Answer("no") if weights.base.id == DEFAULT_MODEL else None
    server.pipeline(challenger_model={"id": SECOND_MODEL})
    teach(server, lesson("cards", 50) + lesson("loans", 50))
    server.work()
    assert ([one["version"] for one in trainings(server)], shown(server)["base_model_id"]) == ([None, 1], SECOND_MODEL)
    assert train_now_is_refused(server)


def test_the_new_models_first_floor_holds(serve):
    server = serve(floors={"held_back": 30})
    automatic(server)
    teach(server, labels(230))
    server.loop.run_pipeline("support")
    server.work()
    assert models_after(server, {"model": {"id": DEFAULT_MODEL}}) == []
    assert train_now_is_refused(server)


def test_a_named_encoder_forgets_though_its_task_has_become_text(server):
    automatic(server, model={"id": ENGLISH.id})
    (first,) = learn(server, labels(100))
    assert len(learn(server, prose(100, 100))) == 1
    server.loop.delete_trace(min(ids_in(server, first, "train")))
    server.work()
    before, after = server.engine.jobs
    assert (after.start.base, after.task) == (ENGLISH, before.task)
    assert (everything(after) < everything(before), len(everything(before) - everything(after))) == (True, 1)
    pipeline = shown(server)
    assert (pipeline["live_version"], "needs a decoder" in pipeline["next_reason"]) == (2, True)
