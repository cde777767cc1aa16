import random
from statistics import median

import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.stats import binomtest

from benchmarks import takeover_bound
from tuneloop.models.interface import Reply
from tuneloop.prompts.conversation import Answer, Prompt, tool_call
from tuneloop.takeover import guards, reply_checks, threshold
from tuneloop.takeover.threshold import Outcome


def ranked(wrong_at, count):
    return [Outcome(-place, place in wrong_at) for place in range(1, count + 1)]


def test_nothing_is_kept_until_enough_audits_are_right():
    assert threshold.min_audits(0.05) == 45
    assert [threshold.fit(ranked({}, count), 0.05) for count in (0, 44, 45, 76, 77)] == [None, None, -45, -45, -77]


def test_the_tests_begin_within_40_percent_and_stop_at_the_first_failure():
    # One, two and three errors first pass at 77, 105 and 132 audits.
    assert threshold.fit(ranked({1}, 100), 0.05) is None
    assert threshold.fit(ranked({1}, 220), 0.05) < -180
    assert threshold.fit(ranked({1, 100, 101}, 220), 0.05) == -85


def test_a_version_that_is_right_only_where_it_is_surest_has_a_threshold():
    assert -330 < threshold.fit(ranked(set(range(300, 1500, 3)), 1500), 0.05) < -290


def test_a_takeover_that_has_never_had_a_threshold_needs_more_proof():
    assert threshold.min_audits(0.05, first=True) == 77
    assert [threshold.fit(ranked({}, count), 0.05, first=True) for count in (76, 77)] == [None, -77]


@given(st.lists(st.tuples(st.integers(-8, 0), st.integers(0, 9)), max_size=150), st.sampled_from([0.1, 0.2, 0.4]))
def test_what_a_threshold_keeps_passes_the_exact_test_even_with_ties(rows, max_error):
    audits = [Outcome(confidence, luck == 0) for confidence, luck in rows]
    fitted = threshold.fit(audits, max_error)
    assert fitted == threshold.fit(audits[::-1], max_error)
    if fitted is not None:
        kept = [audit.wrong for audit in audits if audit.confidence >= fitted]
        assert binomtest(sum(kept), len(kept), max_error, "less").pvalue <= 0.1


@pytest.mark.slow
@pytest.mark.parametrize("model", takeover_bound.MODELS)
def test_the_bound_is_broken_in_at_most_a_tenth_of_runs(model):
    assert takeover_bound.fits(takeover_bound.MODELS[model], audits=400, runs=1000)["broken"] <= 0.1


def test_a_rise_that_cost_the_threshold_raises_the_alarm_though_it_is_under_twice_the_bound():
    results = [guards.Result(seq, -0.1, seq >= 80 and seq % 6 == 2) for seq in range(180)]
    assert guards.find_drift(guards.Fit(-1, watched=-1), results, 0.1) is None
    lost = guards.Fit(None, watched=-1)
    assert guards.find_drift(lost, results, 0.1).first_seq == 80
    assert guards.find_drift(lost, results[80:], 0.1) is None


def test_a_lucky_run_does_not_retire_the_audits_that_have_errors():
    def drift_after(early_errors):
        wrong = [seq < 80 and seq % (80 // early_errors) == 0 for seq in range(300)]
        return guards.find_drift(guards.Fit(), [guards.Result(seq, -1, one) for seq, one in enumerate(wrong)], 0.05)

    assert drift_after(10) is None
    assert not drift_after(40).is_worse


def test_a_doubled_error_rate_raises_the_alarm_and_the_bound_itself_seldom_does():
    assert median(takeover_bound.audits_to_alarm(0.1, random.Random(seed), 10**5) for seed in range(100)) < 500
    assert takeover_bound.false_alarms(0.05, audits=5000, runs=100) <= 0.03


SCHEMA = {"type": "object", "properties": {"sku": {"type": "string", "pattern": "^(K+)+[0-9]$"}}, "required": ["sku"]}


@pytest.mark.parametrize(
    "name, arguments, schema, flaw",
    [
        ("stock", {"sku": "K1"}, SCHEMA, None),
        ("stock", {}, SCHEMA, "malformed"),
        ("stock", {"sku": "K" * 200}, SCHEMA, "malformed"),
        ("invented", {"sku": "K1"}, SCHEMA, "malformed"),
        ("stock", {"sku": "K1"}, {"$ref": "urn:elsewhere"}, "malformed"),
    ],
)
def test_a_tool_call_must_keep_to_its_schema(name, arguments, schema, flaw):
    prompt = Prompt([], [{"type": "function", "function": {"name": "stock", "parameters": schema}}])
    assert reply_checks.flaw(prompt, Reply(Answer("", [tool_call(name, arguments, "c")]), "end", 1, 1), {}) == flaw


SOME_TEXT = {"type": "string", "minLength": 5}


@pytest.mark.parametrize(
    ("reason", "schema", "flaw"),
    [
        ("", SOME_TEXT, None),
        ("", {"anyOf": [{"type": "null"}, SOME_TEXT]}, None),
        ([], {"type": "array", "minItems": 1}, None),
        ("x", SOME_TEXT, "malformed"),
        ("", {"type": "array"}, "malformed"),
        ("", {"anyOf": [{"type": "null"}, {"type": "integer"}, False]}, "malformed"),
    ],
)
def test_an_ignored_field_may_be_empty_but_must_keep_its_type(reason, schema, flaw):
    parameters = {"type": "object", "properties": {"reason": schema}}
    prompt = Prompt([], [{"type": "function", "function": {"name": "route", "parameters": parameters}}])
    reply = Reply(Answer("", [tool_call("route", {"reason": reason}, "c")]), "end", 1, 1)
    assert reply_checks.flaw(prompt, reply, {"route.reason": "ignore"}) == flaw
    assert reply_checks.flaw(prompt, reply, {"other.reason": "ignore"}) == "malformed"
