import pytest
from hypothesis import given
from hypothesis import strategies as st
from pydantic import TypeAdapter
from scipy.stats import binomtest

from benchmarks.gate import Setting, simulate
from tests.support.judging import rows, scored
from tuneloop.evaluation.judges.interface import winner_of
from tuneloop.evaluation.verdict import PairedScores, Verdict, decide, sign_test

scores = st.sampled_from([0.0, 0.3, 0.7, 0.71, 1.0])
pairs = st.lists(st.tuples(scores, scores), max_size=25).map(lambda some: some * 4)


@pytest.mark.parametrize(
    ("test", "outcome", "missed"),
    [
        (rows(wins=5, both_wrong=25), "better", None),
        (rows(wins=29), "inconclusive", "rows_scored"),
        (rows(), "inconclusive", "rows_scored"),
        (rows(wins=90, failed=10), "better", None),
        (rows(wins=89, failed=10), "inconclusive", "failures"),
        (rows(both_right=50), "not_better", "mean_change"),
        (rows(wins=20, both_wrong=980), "better", None),
        (rows(wins=19, both_wrong=981), "not_better", "mean_change"),
        (rows(wins=5, both_right=995), "better", None),
        (rows(wins=550, losses=450), "better", None),
        (rows(wins=549, losses=451), "not_better", "win_rate"),
        (rows(wins=4, both_wrong=26), "inconclusive", "beyond_chance"),
    ],
)
def test_each_bar_at_its_edge(test, outcome, missed):
    verdict = decide(test)
    assert (verdict.outcome, verdict.first_missed and verdict.first_missed.key) == (outcome, missed)
    assert verdict.reason.endswith(".") and "None" not in verdict.reason


def test_the_bars_show_what_was_needed_and_got():
    verdict = decide(rows(wins=6, losses=2, both_right=32, failed=3), has_rubric=False)
    assert [(bar.key, bar.needed, bar.got, bar.met) for bar in verdict.bars] == [
        ("rows_scored", 30, 40, True),
        ("failures", 4, 3, True),
        ("rubric", None, None, False),
        ("mean_change", 1 / 40, pytest.approx(0.1), True),
        ("win_rate", 0.55, 0.75, True),
        ("beyond_chance", 0.05, 37 / 256, False),
    ]
    assert (verdict.outcome, verdict.candidate_passed, verdict.opponent_passed) == ("inconclusive", 38, 34)


def test_a_conversation_has_one_vote():
    turns = [PairedScores(f"talk {n % 3}", 1.0, 0.0, "candidate") for n in range(60)]
    verdict = decide([*turns, PairedScores("even", 1.0, 0.0, "candidate"), PairedScores("even", 0.0, 1.0, "opponent")])
    assert (verdict.outcome, verdict.wins, verdict.bars[-1].got) == ("inconclusive", 61, 1 / 8)


@given(pairs)
def test_worse_is_better_with_the_sides_swapped(pairs):
    verdict, swapped = decide(scored(pairs)), decide(scored([pair[::-1] for pair in pairs]))
    assert verdict.worse == (swapped.outcome == "better")
    assert not (verdict.worse and verdict.outcome != "not_better")


@given(pairs)
def test_a_verdict_survives_json(pairs):
    verdict, adapter = decide(scored(pairs)), TypeAdapter(Verdict)
    assert adapter.validate_json(adapter.dump_json(verdict)) == verdict


@given(st.integers(1, 1500), st.integers(0, 1500))
def test_the_sign_test_agrees_with_scipy(wins, losses):
    assert sign_test(wins, losses) == pytest.approx(binomtest(wins, wins + losses, alternative="greater").pvalue)


def test_the_tie_band_ignores_float_rounding():
    for low in range(99):
        assert winner_of((low + 2) / 100, low / 100) == "candidate"
        assert winner_of(low / 100, (low + 2) / 100) == "opponent"
        assert winner_of((low + 1.99) / 100, low / 100) == "tie"


@pytest.mark.parametrize("setting", [Setting(0.0, 100), Setting(0.0, 200, turns=5)])
def test_by_default_a_model_that_is_no_better_seldom_goes_live(setting):
    live = simulate(setting, trials=1000)
    assert live["holdout"] <= 0.05 < 0.35 < live["higher_mean"]


def test_by_default_a_better_model_usually_goes_live():
    assert simulate(Setting(0.1, 200), trials=200)["holdout"] > 0.85
