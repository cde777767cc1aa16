import json

import pytest

from tests.support.samples import error_of
from tests.support.scoring import LOOP, answered, likes_gladly, rubric
from tests.support.upstream import Script
from tuneloop.operations import background_tasks
from tuneloop.scoring import runner

pytestmark = pytest.mark.slow


def start(server, name="manners", **body):
    run = server.call("POST", f"{LOOP}/judges/{name}/runs", body)["run"]
    return f"{LOOP}/runs/{run['id']}"


def state(server, run, *names):
    found = server.call("GET", run)["run"]
    return tuple(found[name] for name in names or ("status", "done", "failed", "pending"))


def agreement(server, name="manners"):
    return server.call("GET", f"{LOOP}/judges/{name}/agreement")


def test_a_run_keeps_its_samples_and_rubric_through_a_stop_and_scores_each_once(judged, judge):
    server = judged()
    rubric(server)
    samples = [answered(server, f"Case {n}", "Gladly, gladly." if n % 2 else "No.") for n in range(12)]
    run = start(server)
    answered(server, "Too late", "No.")
    server.call("PUT", f"{LOOP}/judges/manners", {"instructions": "Be harsh."})
    with server.installation.db.reading() as conn:
        (opened,) = runner.runs.running(conn)
    runner.run_batch(server.installation, opened.workspace_id, opened.id)
    server.call("POST", f"{run}/stop")
    background_tasks.work_on_runs(server.installation)
    assert state(server, run) == ("stopped", 8, 0, 4)
    server.loop.delete_trace(samples[0])
    server.call("POST", f"{run}/resume")
    background_tasks.work_on_runs(server.installation)
    assert state(server, run, "status", "done", "deleted", "passed") == ("done", 11, 1, 6)
    assert ["warmth" in one.body["messages"][0]["content"] for one in judge.seen] == [True] * 11
    first = server.call("GET", f"{run}/items")["items"][0]
    assert (first["trace_id"], first["score"], first["dimensions"]) == (samples[-1], 0.9, {"tone": 0.9, "clarity": 0.9})
    assert {error_of(server.request("POST", f"{run}/{act}")) for act in ("stop", "resume")} == {(409, "RUN_FINISHED")}


def test_a_judge_that_is_away_makes_a_run_wait_and_fails_no_sample(judged, judge, wait):
    server = judged()
    rubric(server)
    for text in ("gladly", "garbled"):
        answered(server, text, text)
    run, judge.answer = start(server), Script([b"{}"], status=503, headers={"Retry-After": "0"})
    for _ in range(2):
        background_tasks.work_on_runs(server.installation)
        wait(minutes=1)
    assert (state(server, run), "try again" in state(server, run, "message")[0]) == (("running", 0, 0, 2), True)
    judge.answer = likes_gladly
    background_tasks.work_on_runs(server.installation)
    assert state(server, run) == ("done", 1, 1, 0)
    (failed,) = server.call("GET", f"{run}/items", params={"status": "failed"})["items"]
    assert (failed["score"], "no mark" in failed["error"]) == (None, True)


def test_the_monthly_limit_holds_a_run(judged, wait):
    server = judged(cents_per_million_tokens={"judge": {"input": 100_000, "output": 100_000}}, monthly_limit_cents=5)
    for n in range(10):
        answered(server, f"Case {n}", "No.")
    run = start(server, "default")
    background_tasks.work_on_runs(server.installation)
    assert state(server, run, "status", "done", "spent_cents") == ("held", 8, 8)
    wait(days=32)
    background_tasks.work_on_runs(server.installation)
    assert state(server, run) == ("done", 10, 0, 0)


def test_an_outside_program_works_a_run_on_a_server_without_a_judge(server):
    rubric(server)
    assert error_of(server.request("POST", f"{LOOP}/judges/manners/runs", {"worker": "outside"})) == (422, "NO_SAMPLES")
    for n in range(3):
        answered(server, f"Case {n}", "We gladly will.", "corrected", "A secret correction.")
    assert error_of(server.request("POST", f"{LOOP}/judges/manners/runs")) == (422, "NO_JUDGE_MODEL")
    run = start(server, worker="outside")
    background_tasks.work_on_runs(server.installation)
    work = server.call("GET", f"{run}/work")
    assert (work["total"], "secret" in json.dumps(work)) == (3, False)
    verdicts = [
        {"item_id": 1, "reply": f"Well then: {likes_gladly(work['items'][0])}"},
        {"item_id": 2, "dimensions": {"tone": 1, "clarity": 0}, "reason": "Ask ann.lee@gmail.com."},
        {"item_id": 3, "error": "It timed out."},
    ]
    refused = server.request("POST", f"{run}/verdicts", {"verdicts": [*verdicts, {"item_id": 3, "dimensions": {}}]})
    assert (refused.json()["place"], state(server, run)) == ("verdicts.3", ("running", 0, 0, 3))
    for expected in ((2, 1, 0), (0, 1, 2)):
        taken = server.call("POST", f"{run}/verdicts", {"verdicts": verdicts})
        assert (taken["scored"], taken["failed"], taken["ignored"]) == expected
    assert [one["score"] for one in server.call("GET", f"{run}/items")["items"]] == [0.9, 0.5, None]
    assert server.holds("ann.lee") == []
    server.call("POST", f"{run}/resume")
    assert [one["item_id"] for one in server.call("GET", f"{run}/work")["items"]] == [3]


def test_an_outside_programs_verdicts_do_not_vouch_for_the_servers_judge(judged):
    server = judged()
    rubric(server)
    answered(server, "Case", "No.", "bad")
    verdict = {"item_id": 1, "dimensions": {"tone": 0, "clarity": 0}}
    server.call("POST", f"{start(server, worker='outside')}/verdicts", {"verdicts": [verdict]})
    found = agreement(server)
    assert (found["pairs"], found["outside"]["both_failed"]) == (0, 1)


def test_agreement_follows_peoples_newest_word_and_starts_afresh_with_an_edit(judged):
    server = judged()
    rubric(server)
    for count, text, verdict in ((12, "gladly", "good"), (5, "no", "bad"), (2, "no", "good")):
        for n in range(count):
            answered(server, f"{verdict} {text} {n}", text, verdict)
    unreviewed = answered(server, "Later", "gladly")
    start(server)
    background_tasks.work_on_runs(server.installation)
    found = agreement(server)
    assert (found["pairs"], found["agreement"], "too few" in found["summary"]) == (19, None, True)
    server.call("POST", f"{LOOP}/traces/{unreviewed}/signals", {"verdict": "corrected", "correction": "No."})
    found = agreement(server)
    assert (found["agreement"], found["only_judge_passed"], found["only_person_passed"]) == (0.85, 1, 2)
    server.call("PUT", f"{LOOP}/judges/manners", {"name": "renamed"})
    assert (agreement(server, "renamed"), agreement(server, "default")["pairs"]) == (found, 0)
    server.call("PUT", f"{LOOP}/judges/renamed", {"instructions": "Be harsh."})
    assert agreement(server, "renamed")["pairs"] == 0
