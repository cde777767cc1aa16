import pytest

from benchmarks.gate import Setting, simulate
from tests.support.judging import rows, scored
from tuneloop.base.errors import Unprocessable
from tuneloop.evaluation.policies import POLICIES, BenchmarkResult, apply, apply_to_rebuild, check, warning
from tuneloop.evaluation.verdict import decide

BETTER = decide(rows(wins=20, both_right=80))
LEVEL = decide(rows(wins=5, losses=5, both_right=90))
WORSE = decide(rows(losses=6, both_right=94))
LUCKY = decide(rows(wins=5, losses=2, both_right=93))
TOO_SMALL = decide(rows(both_right=10))
UNTESTED = decide(rows(failed=100))


def benchmarks(*changes):
    """Given last first, since the order of the list must not matter."""
    return [BenchmarkResult(f"b{n}", f"Exam {n}", n, change, 0, 0) for n, change in enumerate(changes, 1)][::-1]


@pytest.mark.parametrize(
    ("policy", "k", "test", "changes", "action"),
    [
        ("holdout", None, BETTER, [-0.5, None], "go_live"),
        ("holdout", None, LUCKY, [], "wait"),
        ("holdout", None, LEVEL, [None], "turn_down"),
        ("all", None, BETTER, [0.02, 0.3], "go_live"),
        ("all", None, BETTER, [0.3, 0.019], "turn_down"),
        ("all", None, BETTER, [0.3, None], "wait"),
        ("all", None, BETTER, [0.0, None], "turn_down"),
        ("all", None, LUCKY, [0.3], "wait"),
        ("all", None, LUCKY, [0.0], "turn_down"),
        ("primary", None, LEVEL, [0.05, -0.5], "go_live"),
        ("primary", None, WORSE, [0.5], "turn_down"),
        ("primary", None, LUCKY, [0.0, 0.5], "turn_down"),
        ("primary", None, LEVEL, [None], "wait"),
        ("primary", None, WORSE, [None], "turn_down"),
        ("primary", None, BETTER, [], "wait"),
        ("primary", None, WORSE, [], "turn_down"),
        ("k_of_n", 2, BETTER, [0.0, 0.1], "go_live"),
        ("k_of_n", 2, LEVEL, [0.1, 0.1], "go_live"),
        ("k_of_n", 2, WORSE, [0.1, 0.1], "turn_down"),
        ("k_of_n", 2, LUCKY, [0.0, None], "wait"),
        ("k_of_n", 2, LEVEL, [0.0, None], "turn_down"),
        ("weighted", None, LEVEL, [0.0, 0.1], "go_live"),
        ("weighted", None, LEVEL, [0.0, 0.09], "turn_down"),
        ("weighted", None, WORSE, [0.9], "turn_down"),
        ("weighted", None, BETTER, [None], "wait"),
        ("weighted", None, LUCKY, [-0.1], "turn_down"),
        ("weighted", None, TOO_SMALL, [0.0], "wait"),
        ("manual", None, BETTER, [], "wait"),
        ("manual", None, WORSE, [], "wait"),
    ],
)
def test_rulings(policy, k, test, changes, action):
    ruling = apply(policy, k, test, benchmarks(*changes))
    assert ruling.action == action
    assert ruling.met == (action == "go_live" or (policy == "manual" and test is BETTER))


def test_the_weights_are_one_over_the_priority():
    assert apply("weighted", None, BETTER, benchmarks(0.1, -0.1)).weighted_change == pytest.approx(0.25 / 2.5)


@pytest.mark.parametrize("policy", POLICIES)
def test_nothing_goes_live_without_scores(policy):
    assert apply(policy, 1, UNTESTED, benchmarks(0.9)).action == "wait"
    assert apply_to_rebuild(policy, UNTESTED).action == "wait"


@pytest.mark.parametrize(
    ("policy", "test", "action"),
    [
        ("holdout", LEVEL, "go_live"),
        ("all", decide(rows(wins=16, losses=20, both_right=64)), "go_live"),
        ("holdout", decide(rows(wins=15, losses=20, both_right=65)), "wait"),
        ("holdout", decide(scored([(0.87, 0.9)] * 50)), "wait"),
        ("holdout", TOO_SMALL, "wait"),
        ("manual", BETTER, "wait"),
    ],
)
def test_a_rebuild_need_not_be_better(policy, test, action):
    assert apply_to_rebuild(policy, test).action == action


@pytest.mark.parametrize(
    ("change", "wins", "losses", "outcome", "within_chance"),
    [
        (0.72 - 0.7, 1, 0, "better", True),
        (0.25, 5, 0, "better", False),
        (-0.02, 3, 4, "worse", True),
        (-0.3, 0, 6, "worse", False),
        (0.019, 2, 0, "same", False),
        (None, 9, 0, "no_score", False),
    ],
)
def test_a_benchmarks_outcome(change, wins, losses, outcome, within_chance):
    result = BenchmarkResult("b", "Exam", 1, change, wins, losses)
    assert (result.outcome, result.within_chance) == (outcome, within_chance)


@pytest.mark.parametrize(
    ("policy", "k", "count", "code"),
    [
        ("best", None, None, "PROMOTION_POLICY_UNKNOWN"),
        ("k_of_n", None, None, "PROMOTION_K_REQUIRED"),
        ("k_of_n", 0, 2, "PROMOTION_K_REQUIRED"),
        ("k_of_n", 3, 1, "PROMOTION_K_UNREACHABLE"),
        ("primary", None, 0, "PROMOTION_POLICY_NEEDS_BENCHMARK"),
    ],
)
def test_a_policy_that_cannot_be_met_is_refused(policy, k, count, code):
    with pytest.raises(Unprocessable) as refused:
        check(policy, k, count)
    assert refused.value.code == code


def test_a_policy_that_can_be_met_is_taken():
    for choice in [("primary", None, None), ("primary", None, 1), ("k_of_n", 9, None), ("k_of_n", 2, 1)]:
        assert check(*choice) is None


def test_the_policies_that_let_luck_through_carry_a_warning():
    live = simulate(Setting(0.0, 100, benchmarks=(20, 20)), trials=400)
    for policy, k in [("holdout", None), ("all", None), ("primary", None), ("k_of_n", 2), ("weighted", None)]:
        assert bool(warning(policy, k)) == (live[f"{policy}_{k}" if k else policy] > 0.07)
