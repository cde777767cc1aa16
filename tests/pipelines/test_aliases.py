from concurrent.futures import ThreadPoolExecutor

import pytest
import requests

from tests.support.lessons import ask, lesson, refusal, said, teach, train_on, user
from tuneloop.operations import background_tasks

pytestmark = pytest.mark.slow


def test_an_alias_stays_where_it_points_and_names_its_previous_target(server):
    server.pipeline(holdout={"percent": 20})
    first = train_on(server, "cards")["run_id"]
    assert server.sdk.inference.set_alias("triage", first)["previous_target_inference_id"] is None
    second = train_on(server, "loans")["run_id"]
    assert [ask(server, "loans", model).headers["X-Loop-Answered-By"] for model in ("triage", "loop-support")] == [
        "v1",
        "v2",
    ]
    assert server.sdk.inference.set_alias("triage", second)["previous_target_inference_id"] == first
    assert said(ask(server, "loans", "triage")) == "about_loans"
    assert refusal(server.sdk.inference.set_alias, first, second).code == "ALIAS_NAME_IS_A_DEPLOYMENT"
    assert refusal(server.sdk.inference.set_alias, "other", "trn_missing").status == 404
    server.sdk.inference.delete_alias("triage")
    assert (ask(server, "loans", "triage").status_code, server.sdk.inference.list_aliases()) == (404, [])


def test_deleting_a_pipeline_keeps_only_the_weights_that_an_alias_points_at(server):
    server.pipeline(holdout={"percent": 20})
    first, second = train_on(server, "cards"), train_on(server, "loans")
    server.sdk.inference.set_alias("triage", first["run_id"])
    teach(server, lesson("fees", 100))
    (running,) = server.start_trainings()
    assert server.loop.delete_pipeline("support")["cancelled_run_id"] == running.id
    assert not server.step(running, "train")
    assert (said(ask(server, "cards", "triage")), ask(server, "cards").status_code) == ("about_cards", 404)
    assert server.installation.artifacts.training_ids() == [first["run_id"]]
    assert refusal(server.loop.get_evaluation, second["evaluation_id"]).status == 404
    server.sdk.inference.delete_alias("triage")
    background_tasks.tidy(server.installation)
    assert server.installation.artifacts.training_ids() == []


def test_no_call_fails_while_versions_change(server):
    server.pipeline(holdout={"percent": 20})
    train_on(server, "cards")
    done = False

    def call_all_along():
        replies, body = [], {"model": "loop-support", "messages": user("cards")}
        while not done or not replies:
            replies.append(
                requests.post(f"{server.url}/v1/chat/completions", json=body, headers={"X-API-Key": server.key})
            )
        return replies

    with ThreadPoolExecutor(2) as pool:
        callers = [pool.submit(call_all_along) for _ in range(2)]
        try:
            server.loop.rollback_training_run(train_on(server, "loans")["run_id"])
        finally:
            done = True
    assert {said(reply) for caller in callers for reply in caller.result()} == {"about_cards"}
