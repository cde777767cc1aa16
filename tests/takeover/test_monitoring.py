"""Drift in every mode and across refits and versions, and which version keeps calls meanwhile."""

import pytest

from tests.support.lessons import ids_in, lesson, row, teach, trainings
from tests.support.scoring import grader, rubric
from tests.support.upstream import ScriptedUpstream
from tests.takeover.conftest import TAKEOVER, App, small_answer
from tuneloop.models.interface import Reply
from tuneloop.prompts.conversation import Answer

NEW = "about_something_new"


def new_version(app, answer=None):
    """Puts v2 live. With `answer` it says that, surely, to every question."""
    server, first = app.server, app.server.engine.asked[-1][0].adapter
    server.engine.script = lambda weights, prompt: None
    teach(server, lesson("loans", 200))
    server.work()
    assert trainings(server)[-1]["version"] == 2

    def script(weights, prompt):
        if answer and weights.adapter != first:
            return Reply(Answer(answer), "end", 10, 2, logprob=-0.1)
        return small_answer(weights, prompt)

    server.engine.script = script


def test_drift_in_shadow_raises_the_alarm_and_a_switch_then_keeps_nothing(app):
    app.go_live(mode="shadow")
    assert app.status()["state"] == "ready"
    app.upstream.answer = NEW
    app.send_audits(*["easy"] * 13)
    assert (app.status()["state"], app.status()["threshold"]) == ("drifted", None)
    app.set(mode="guarded")
    assert app.call("easy")[0] == "paid"
    app.send_audits(*["easy"] * 13)
    assert (app.status()["state"], app.call("easy")[0]) == ("drifted", "paid")


@pytest.mark.parametrize("before_refit", [1, 11])
def test_drift_just_before_a_refit_raises_the_alarm(app, before_refit):
    app.go_live()  # It is fitted on 30 audits, and again at 45.
    app.send_audits(*["easy"] * (15 - before_refit))
    app.upstream.answer = NEW
    app.send_audits(*["easy"] * before_refit)
    assert app.status()["mode"] == "guarded"
    app.send_audits(*["easy"] * (13 - before_refit))
    assert (app.status()["mode"], app.status()["state"], app.status()["audits"]) == ("shadow", "drifted", 13)


def test_drift_just_before_a_new_version_raises_the_alarm(app):
    app.go_live()
    app.upstream.answer = NEW
    app.send_audits(*["easy"] * 6)
    new_version(app)
    app.score_audits()
    app.send_audits(*["easy"] * 7)
    assert (app.status()["mode"], app.status()["state"], app.call("easy")[0]) == ("shadow", "drifted", "paid")


def test_a_good_new_version_is_not_held_to_audits_from_before_a_drift(app):
    app.go_live()
    app.upstream.answer = NEW
    app.send_audits(*["easy"] * 4)
    new_version(app, NEW)
    for _ in range(3):
        app.send_audits(*["easy"] * 5)
    assert (app.status()["mode"], app.status()["audits"], app.call("easy")) == ("guarded", 19, ("v2", NEW))


@pytest.mark.parametrize("ending", ["threshold", "deletion"])
def test_the_old_version_keeps_calls_until_the_new_one_has_a_threshold(app, ending):
    app.go_live()
    learned = min(ids_in(app.server, trainings(app.server)[0], "train"))
    new_version(app, "about_nothing" if ending == "deletion" else None)
    assert app.call("easy")[0] == "v1"
    if ending == "deletion":
        app.score_audits()
        assert app.call("easy")[0] == "v1"
        app.server.loop.delete_trace(learned)
    else:
        app.score_audits()
    assert app.call("easy")[0] == {"threshold": "v2", "deletion": "paid"}[ending]


def test_a_version_that_was_rolled_back_keeps_no_call(app):
    app.go_live()
    new_version(app)
    app.score_audits()
    assert app.call("easy")[0] == "v2"
    app.server.loop.rollback_training_run(trainings(app.server)[-1]["run_id"])
    assert app.call("easy")[0] != "v2"
    app.score_audits()
    assert app.call("easy")[0] == "v1"


def test_audits_are_scored_with_the_graders_of_the_test(app):
    app.go_live()
    grader(app.server, rule={"kind": "phrases", "required": ["gladly"]})
    app.server.call("PUT", "/api/loop/pipelines/support", {"test": {"graders": ["polite"]}})
    app.score_audits()
    assert (app.status()["error_on_all_audits"], app.call("easy")[0]) == (1, "paid")


def test_audits_are_scored_with_the_rubric_of_the_test(serve, judge, monkeypatch):
    def answer(weights, prompt):
        text = "We will gladly help you with that." if prompt.question.startswith("easy") else "That is not for us."
        return Reply(Answer(text), "end", 10, 8, logprob=-0.1 if "gladly" in text else -3.0)

    with ScriptedUpstream("Of course, we are looking into it for you.") as paid:
        upstreams = [
            {"name": name, "base_url": one.base_url, "models": [name]}
            for name, one in (("paid", paid), ("judge", judge))
        ]
        app = App(serve(upstreams=upstreams), paid, monkeypatch)
        app.server.engine.script = lambda weights, prompt: None
        app.server.pipeline(takeover=TAKEOVER)
        teach(
            app.server, [row(f"t{n % 35} case {n}", f"We will write to you again on day {n % 35}.") for n in range(140)]
        )
        app.server.work()
        app.server.engine.script = answer
        app.send_audits(*["easy", "easy", "hard"] * 10)
        assert app.status()["error_on_all_audits"] == 1
        rubric(app.server, model="judge")
        app.server.call("PUT", "/api/loop/pipelines/support", {"test": {"rubric": "manners"}})
        app.score_audits()
        assert (app.status()["error_on_all_audits"], app.call("easy")[0]) == (1 / 3, "v1")
