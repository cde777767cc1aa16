import json
from collections import Counter

import pytest
from hypothesis import given
from hypothesis import strategies as st

from tests.support.judging import rows
from tuneloop.evaluation import majority_baseline
from tuneloop.evaluation.policies import POLICIES, BenchmarkResult, apply
from tuneloop.evaluation.verdict import decide, with_baseline
from tuneloop.prompts.conversation import Answer, tool_call
from tuneloop.prompts.tasks import Field, Task

FIELDS = Task("fields")
BEATS_UNTRAINED = decide(rows(wins=60, both_wrong=40))
WON_BENCHMARK = [BenchmarkResult("b", "Exam", 1, 0.5, 20, 0)]


def written(task, *objects):
    return json.loads(majority_baseline.answer(task, [Answer(json.dumps(one)) for one in objects]).text)


def test_the_spellings_of_a_label_count_together():
    said = ["refund"] * 3 + ["Lost card.", "lost_card", "lost_card", '"LOST CARD"']
    assert majority_baseline.answer(Task("label"), map(Answer, said)) == Answer("lost_card")
    assert (
        majority_baseline.answer(Task("label"), []) == majority_baseline.answer(FIELDS, [Answer("no JSON")]) == Answer()
    )


def test_the_commonest_value_of_each_field_serves_only_where_no_whole_answer_recurs():
    rare = [{"kind": kind, "more": {"rank": rank}} for kind, rank in ("bx", "bz", "bw", "cy", "dy", "ey")]
    assert written(FIELDS, *rare) == {"kind": "b", "more": {"rank": "y"}}
    twice = {"kind": "a", "more": {"rank": "v"}}
    assert written(FIELDS, *rare, twice, twice) == twice


@pytest.mark.parametrize("why", [Field(None, ("why",), "text"), Field(None, ("why",), "span", rule="ignore")])
def test_free_and_ignored_text_splits_no_answer_and_one_samples_own_is_never_copied(why):
    objects = [{"kind": "a", "why": "stock"}] * 2 + [{"kind": "b", "why": f"secret {n}"} for n in range(3)]
    assert written(Task("fields", fields=(why,)), *objects) == {"kind": "b", "why": ""}


def test_null_is_absent_and_spans_come_in_any_order():
    task = Task("fields", fields=(Field(None, ("to",), "span", is_list=True),))
    objects = [{"to": ["c"]}] * 2 + [{"to": ["a", "b"], "cc": None}, {"to": ["b", "a"]}, {"to": ["b", "a"]}]
    assert written(task, *objects) == {"to": ["b", "a"]}


def test_a_tool_call_is_a_constant_too():
    calls = [("play", {"song": f"song {n}"}) for n in range(3)] + [("stop", {})] * 2
    (call,) = majority_baseline.answer(FIELDS, [Answer(tool_calls=[tool_call(*one, "a")]) for one in calls]).tool_calls
    assert call["function"] == {"name": "stop", "arguments": "{}"}


leaves = st.sampled_from(["x", "y", 1, True, ["x"]])
objects = st.dictionaries(st.sampled_from("ab"), leaves | st.dictionaries(st.sampled_from("ab"), leaves, min_size=1))


@given(st.lists(objects, min_size=1, max_size=12))
def test_no_constant_is_wholly_right_more_often(some):
    uses = Counter(json.dumps(one, sort_keys=True) for one in some * 2)
    assert uses[json.dumps(written(FIELDS, *some, *some), sort_keys=True)] == max(uses.values())


@given(st.lists(objects | st.just({"a": None}), min_size=1, max_size=6))
def test_any_mix_of_shapes_makes_an_object_of_their_fields(some):
    assert set(written(FIELDS, *some)) <= {name for one in some for name in one}


@pytest.mark.parametrize(
    ("against", "outcome", "action"),
    [
        (rows(wins=35, both_right=25, both_wrong=40), "better", "go_live"),
        (rows(both_right=60, both_wrong=40), "not_better", "turn_down"),
        (rows(losses=30, both_right=60, both_wrong=10), "not_better", "turn_down"),
        (rows(wins=3, both_right=97), "inconclusive", "wait"),
        (rows(both_right=97, both_wrong=3), "not_better", "turn_down"),
        (rows(both_right=100), "inconclusive", "wait"),
        (rows(losses=1, both_right=99), "not_better", "turn_down"),
        (rows(wins=50, failed=50), "inconclusive", "wait"),
    ],
)
@pytest.mark.parametrize("is_the_opponent", [False, True])
def test_no_policy_lets_a_first_version_past_the_commonest_answer(against, outcome, action, is_the_opponent):
    test = with_baseline(decide(against) if is_the_opponent else BEATS_UNTRAINED, decide(against))
    assert (test.outcome, test.baseline.outcome) == (outcome, outcome)
    assert (len(test.bars), all(bar.met for bar in test.bars)) == (6, outcome == "better")
    assert "commonest answer" in test.baseline.reason
    for policy in POLICIES:
        ruling = apply(policy, 1, test, WON_BENCHMARK)
        assert (ruling.action, ruling.met) == ("wait" if policy == "manual" else action, outcome == "better")


def test_beating_the_commonest_answer_does_not_excuse_losing_to_the_opponent():
    test = with_baseline(decide(rows(losses=20, both_right=80)), decide(rows(wins=60, both_right=20, both_wrong=20)))
    assert (test.outcome, test.worse, test.baseline.outcome) == ("not_better", True, "better")
    assert test.reason.endswith("Always giving the commonest answer scores 0.200.")
    assert apply("primary", None, test, WON_BENCHMARK).action == "turn_down"
