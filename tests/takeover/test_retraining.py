"""A takeover's later trainings, whose held-back calls are those that the live version was unsure of."""

import pytest

from tests.support.lessons import trainings
from tests.takeover.conftest import TAKEOVER
from tuneloop.evaluation import reports
from tuneloop.models.interface import Reply
from tuneloop.prompts.conversation import Answer


def test_a_test_knows_which_calls_the_live_version_passed_on(app, wait):
    app.go_live()
    for _ in range(70):
        app.call("hard")
    wait(days=1)
    app.server.work()
    run_id = trainings(app.server)[-1]["run_id"]
    with app.server.installation.db.reading() as conn:
        rows = reports.rows_of(conn, reports.of_trainings(conn, [run_id])[run_id][None].id)
    found = {(row.scores.was_passed_on, row.scores.opponent_confidence) for row in rows}
    assert found == {(False, -0.1), (True, -3.0)}


@pytest.mark.parametrize(
    ("policy", "states"), [("holdout", ["superseded", "awaiting_review"]), ("manual", ["awaiting_review"])]
)
def test_an_encoder_does_not_wait_a_day_after_a_test_that_was_too_close_to_call(start, policy, states):
    app = start(floors={"first_train": 20, "held_back": 10})
    app.server.engine.script = lambda weights, prompt: Reply(Answer("about_easy"), "end", 10, 2, logprob=-0.1)
    made = {"name": "Support", "takeover": TAKEOVER, "promotion": {"policy": policy}}
    app.server.call("POST", "/api/loop/pipelines", made)
    app.audit_all(False)
    for calls in (40, 20):
        for number in range(calls):
            app.call(("easy", "hard")[number % 2])
        app.server.work()
    assert [one["state"] for one in trainings(app.server)] == states
