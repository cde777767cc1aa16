"""`test.fields` on a pipeline: in its tests and in its advice."""

import json

import pytest

from tests.support.lessons import row, teach, trainings
from tuneloop.base.errors import Invalid
from tuneloop.prompts.conversation import Answer

PIPELINE = "/api/loop/pipelines/support"
TOPICS = ("cards", "loans")


def triage(topic, **changes):
    return json.dumps({"category": f"about_{topic}", "tags": ["new", "open"]} | changes)


def set_rules(server, **rules):
    server.call("PUT", PIPELINE, {"test": {"fields": rules}})


def advice(server):
    found = server.call("GET", PIPELINE)["pipeline"]["field_advice"]
    return [(one["field"], one["rule"]) for one in found]


def teach_triage(server):
    server.pipeline()
    teach(server, [row(f"{topic} case {n}", triage(topic)) for topic in TOPICS for n in range(50)])


def rules_of(server, training):
    return server.loop.get_evaluation(training["evaluation_id"])["judge_instructions"]


def answer_with(server, **changes):
    server.engine.script = lambda weights, prompt: (
        Answer(triage(prompt.question.split()[0], **changes)) if weights.adapter else None
    )


@pytest.mark.slow
@pytest.mark.parametrize("check", ["exact", "judge"])
def test_a_benchmark_follows_the_rules_and_is_compared_only_under_the_same(server, check):
    teach_triage(server)
    rows = [row(f"cards exam {n}", triage("cards"), label=True) for n in range(20)]
    source = {"kind": "traces", "trace_ids": server.loop.import_rows("exams", rows)["trace_ids"]}
    server.loop.attach_pipeline_benchmark("support", server.loop.create_benchmark("Exam", source, check)["id"])
    server.loop.update_pipeline("support", promotion={"policy": "all"})
    answer_with(server, tags=[])
    server.work()
    set_rules(server, tags="ignore")
    server.work()
    made = trainings(server)
    runs = [server.loop.get_training_run(one["run_id"])["benchmark"] for one in made]
    assert ([one["version"] for one in made], [run["candidate_score"] for run in runs]) == ([None, 1], [0, 1])
    assert (runs[0]["note"], "tags: ignore" in runs[1]["note"]) == (None, True)
    (compared,) = server.loop.compare_attempts("support", *(one["run_id"] for one in made))["benchmarks"]
    assert "different rules in test.fields" in json.dumps(compared)


@pytest.mark.slow
def test_the_order_that_fails_a_test_is_named_and_the_next_test_takes_the_new_rule(server):
    teach_triage(server)
    answer_with(server, tags=["open", "new"])
    server.work()
    assert advice(server) == [("tags", "any_order")]

    set_rules(server, tags="any_order")
    assert advice(server) == []
    server.work()
    assert [(one["version"], "tags: any_order" in rules_of(server, one)) for one in trainings(server)] == [
        (None, False),
        (1, True),
    ]
    assert "test.fields" in json.dumps(
        server.loop.compare_attempts("support", *(one["run_id"] for one in trainings(server)))
    )


def test_a_retest_takes_the_present_rules(server):
    teach_triage(server)
    server.engine.script = lambda weights, prompt: Invalid("Too long.")
    server.work()
    set_rules(server, tags="ignore")
    answer_with(server, tags=[])
    server.loop.retest_training_run(trainings(server)[0]["run_id"])
    server.work()
    assert [one["version"] for one in trainings(server)] == [1]


def test_a_field_that_alone_rules_out_an_encoder_is_named_and_so_is_a_typo(server):
    server.pipeline(model=None, enabled=False)
    reasons = [(topic, n, f"By rule {n} of {topic}, I think.") for topic in TOPICS for n in range(50)]
    teach(server, [row(f"{topic} case {n}", triage(topic, reason=reason)) for topic, n, reason in reasons])
    assert advice(server) == [("reason", "ignore")]
    set_rules(server, reason="ignore", tag="any_order")
    assert advice(server) == [("tags", "any_order")]
    set_rules(server, reason="ignore", tags="any_order")
    assert advice(server) == []


@pytest.mark.slow
@pytest.mark.parametrize(
    ("rules", "said"),
    [
        ({"reason": "skip"}, "any_order"),
        ({"": "ignore"}, "test.fields"),
        ({"x" * 300: "ignore"}, "256"),
        ({f"field{n}": "ignore" for n in range(101)}, "test.fields"),
    ],
)
def test_a_bad_setting_is_refused_and_changes_nothing(server, rules, said):
    server.pipeline(test={"fields": {"tags": "any_order"}})
    reply = server.request("PUT", PIPELINE, {"test": {"fields": rules}})
    assert (reply.status_code, said in reply.text) == (400, True), reply.text
    assert server.call("GET", PIPELINE)["pipeline"]["test"]["fields"] == {"tags": "any_order"}
