from itertools import cycle

import pytest

from tests.support.lessons import ids_in, train_on
from tests.support.samples import error_of
from tests.support.scoring import LOOP, alternative, answered, grader
from tuneloop.models.catalogue import DEFAULT_MODEL
from tuneloop.operations import background_tasks
from tuneloop.prompts.conversation import Answer


def listed(server, sample_id):
    return server.call("GET", f"{LOOP}/traces/{sample_id}/candidates")


def generate(server, *sample_ids, **body):
    run = server.call("POST", f"{LOOP}/sample-runs", {"samples": {"trace_ids": sample_ids}} | body)["run"]
    background_tasks.work_on_runs(server.installation)
    return server.call("GET", f"{LOOP}/runs/{run['id']}/items")["items"]


def test_posted_alternatives_are_scored_and_a_person_outranks_a_grader(server):
    grader(server)
    sample = answered(server, "Refund?", None)
    kind, curt = (alternative(server, sample, text) for text in ("We gladly will.", "No."))
    assert [(one["rating"]["score"], one["rating"]["source"]) for one in (kind, curt)] == [(1, "grader"), (0, "grader")]
    assert listed(server, sample)["pair"] == {"chosen": kind["id"], "rejected": curt["id"]}
    assert alternative(server, sample, "We gladly will.", score=0.1)["id"] == kind["id"]
    alternative(server, sample, "No.", score=0.9)
    generate(server, sample)
    assert listed(server, sample)["pair"] == {"chosen": curt["id"], "rejected": kind["id"]}
    server.call("DELETE", f"{LOOP}/traces/{sample}/candidates/{kind['id']}")
    assert listed(server, sample)["pair"] is None
    for n in range(7):
        alternative(server, sample, f"Answer {n}")
    ninth = server.request("POST", f"{LOOP}/traces/{sample}/candidates", {"completion": "One more"})
    assert error_of(ninth) == (409, "TOO_MANY_ALTERNATIVES")


def test_generated_alternatives_are_graded_or_else_judged(judged):
    server = judged()
    grader(server, when="refund")
    texts = cycle(["We gladly will.", "No.", "No."])
    server.engine.script = lambda weights, prompt: Answer(next(texts))
    for question, source, scores in (("Refund?", "grader", [1, 0]), ("Delivery?", "judge", [0.9, 0.3])):
        sample = answered(server, question, "Perhaps.", "bad")
        (item,) = generate(server, sample, model=DEFAULT_MODEL, count=3, temperature=0.8)
        found = listed(server, sample)
        assert (item["added"], item["score"], server.engine.asked[-1][2].temperature) == (2, scores[0], 0.8)
        assert [(one["rating"]["score"], one["rating"]["source"]) for one in found["candidates"]] == [
            (score, source) for score in scores
        ]
        assert found["pair"] == {"chosen": found["candidates"][0]["id"], "rejected": "answer"}


def test_an_upstream_writes_alternatives_and_never_sees_what_was_redacted(serve, judge):
    server = serve(upstreams=[{"name": "provider", "base_url": judge.base_url}])
    judge.answer = lambda body: f"We wrote to {body['messages'][0]['content']} and bob.ray@gmail.com."
    sample = answered(server, "ann.lee@gmail.com", "No.")
    (item,) = generate(server, sample, model="paid", count=2)
    (written,) = listed(server, sample)["candidates"]
    assert (written["completion"].count("[redacted:email]"), written["rating"]) == (2, None)
    assert (b"ann.lee" in judge.seen[0].raw, server.holds("bob.ray")) == (False, [])
    assert "Nothing could score them" in item["reason"]


@pytest.mark.slow
def test_deleting_a_sample_erases_its_alternatives_and_those_of_a_version_that_learned_it(server):
    server.pipeline()
    learned = min(ids_in(server, train_on(server, "cards"), "train"))
    other = answered(server, "Refund?", "No.")
    alternative(server, learned, "heliotrope-one", score=0, reason="heliotrope-two")
    kept = alternative(server, other, "Posted.")
    server.engine.script = lambda weights, prompt: Answer("heliotrope-three")
    assert generate(server, other, model="loop-support", count=1)[0]["added"] == 1
    server.loop.delete_trace(learned)
    assert "holds deleted data" in generate(server, other, model="loop-support", count=1)[0]["error"]
    background_tasks.tidy(server.installation)
    assert (listed(server, other)["candidates"], server.holds("heliotrope")) == ([kept], [])


def test_a_pipelines_run_scores_afresh_and_only_by_what_the_pipeline_names(judged):
    server = judged()
    server.pipeline()
    grader(server, "for another job", {"kind": "pattern", "pattern": "^No"})
    sample = answered(server, "Refund?", "Not now.")
    kind, curt = (alternative(server, sample, text)["id"] for text in ("We gladly will.", "No."))
    server.call("POST", f"{LOOP}/traces/{sample}/grade")
    assert listed(server, sample)["pair"]["rejected"] == kind
    generate(server, samples={"pipeline_id": "support"})
    assert (listed(server, sample)["pair"], server.loop.get_trace(sample)["grade"]) == (
        {"chosen": kind, "rejected": curt},
        None,
    )


def test_a_persons_score_outlasts_the_default_retention_and_a_lookalike(server, wait):
    scored, unscored = (answered(server, question, "No.") for question in ("Who?", "Why?"))
    alternative(server, scored, "Ask ann@gmail.com.", score=1)
    alternative(server, unscored, "Ask me.")
    lookalike = {"completion": "Ask [redacted:email].", "score": 0}
    assert server.request("POST", f"{LOOP}/traces/{scored}/candidates", lookalike).status_code == 409
    wait(days=31)
    background_tasks.tidy(server.installation)
    assert [one["id"] for one in server.loop.list_traces()["traces"]] == [scored]
