"""Small runs of what `python -m benchmarks takeover-bound` simulates."""

from dataclasses import replace

import pytest

from benchmarks import simulated_lives, simulated_verdicts
from benchmarks.simulated_verdicts import HeldBack
from tuneloop.evaluation import verdict
from tuneloop.evaluation.verdict import PairedScores
from tuneloop.takeover import guards
from tuneloop.takeover.guards import Fit, Result


@pytest.mark.slow
@pytest.mark.parametrize("career", ["learns from a noisy teacher", "just past the bound everywhere, six versions"])
def test_the_pooled_error_is_within_the_bound_in_nine_lives_of_ten(career):
    assert simulated_lives.lives(simulated_lives.CAREERS[career], 40)["within_bound"] >= 0.9


def test_drift_raises_the_alarm_just_before_and_after_a_refit():
    found = simulated_lives.drifts(replace(simulated_lives.CHANGES["to 50% wrong"], offsets=range(735, 755)))
    assert found["alarms"] == found["offsets"]
    assert found["audits_before_alarm"]["most"] < 100


@pytest.mark.slow
def test_calls_that_were_passed_on_do_not_put_an_equal_model_live():
    test = HeldBack(200, 400, kept_share=0.7)
    assert simulated_verdicts.goes_live(test, 0, 300) <= 0.05
    assert simulated_verdicts.goes_live(test, simulated_verdicts.BETTER, 100) >= 0.4


def _questions(name, wins, losses, ties, confidence, passed_on=False):
    outcomes = [(1, 0, "candidate")] * wins + [(0, 1, "opponent")] * losses + [(1, 1, "tie")] * ties
    return [PairedScores(f"{name}{n}", *one, passed_on, confidence) for n, one in enumerate(outcomes)]


@pytest.mark.parametrize(("lost_where_sure", "outcome"), [(0, "better"), (6, "inconclusive")])
def test_a_few_losses_where_the_opponent_is_sure_outweigh_many_wins_where_it_is_not(lost_where_sure, outcome):
    sure = _questions("sure", 0, lost_where_sure, 80 - lost_where_sure, -0.1)
    unsure = _questions("unsure", 8, 1, 11, -2) + _questions("passed", 160, 20, 220, -2, passed_on=True)
    assert verdict.decide(sure + unsure).outcome == outcome


@pytest.mark.parametrize(("wins", "outcome"), [(75, "inconclusive"), (85, "better")])
def test_on_passed_on_calls_alone_it_must_win_more_than_an_equal_model_would(wins, outcome):
    assert verdict.decide(_questions("passed", wins, 100 - wins, 100, -2, passed_on=True)).outcome == outcome


@pytest.mark.parametrize(
    ("threshold", "max_error", "shares"),
    [(None, 0.05, [0.4, 0.4, 0.05, 0.05]), (-1, 0.05, [0.25, 0, 0, 0]), (-1, 0.01, [0.25, 0.25, 0.25, 0])],
)
def test_audits_fall_off_once_they_are_ample_for_the_bound(threshold, max_error, shares):
    assert [guards.audit_share([Fit(threshold)], audits, max_error) for audits in (499, 500, 750, 1500)] == shares


@pytest.mark.parametrize(("every", "share"), [(28, 0.4), (10, 0.05)])
def test_audits_go_on_without_a_threshold_only_while_they_could_give_one(every, share):
    results = [Result(seq, -seq, seq % every == every // 2) for seq in range(800)]
    fit = guards.refit(Fit(), results, 0.05, first=True)
    assert (fit.threshold, guards.audit_share([fit], 800, 0.05)) == (None, share)
    assert guards.audit_share([fit], guards.WINDOW, 0.05) == 0.05


def test_the_tightest_bound_can_have_a_threshold():
    results = [Result(seq, -0.1, False) for seq in range(guards.WINDOW)]
    assert guards.refit(Fit(), results, 0.002, first=True).threshold == -0.1
