"""How often a training goes live, by the real verdict, when its opponent passed on some of the held-back calls."""

import math
import random
from dataclasses import dataclass, replace
from functools import cache
from statistics import fmean

from tuneloop.evaluation import policies, verdict
from tuneloop.evaluation.judges.interface import winner_of
from tuneloop.evaluation.verdict import PairedScores

_CALLS = 20_000
# Log-odds of a right answer: their mean, and how they vary by question and by model. With these, two equal models are
# right on 83% of the calls and differ on 14%, as two encoders did that had learned Banking77 from different samples.
_MEAN, _BY_QUESTION, _BY_MODEL = 3.2, 2.5, 1.4
_SHARED_LUCK = 0.85
BETTER = 0.39  # In log-odds, which comes to 3 points.


@dataclass(frozen=True)
class HeldBack:
    """The questions of a test."""

    fair: int
    passed_on: int = 0
    kept_share: float = 0  # Of the opponent, when it passed those on.


TESTS = {
    "100 drawn from all calls": HeldBack(100),
    "600 drawn from all calls": HeldBack(600),
    "250 and 350 passed on, with 50% kept": HeldBack(250, 350, 0.5),
    "200 and 400 passed on, with 70% kept": HeldBack(200, 400, 0.7),
    "100 and 500 passed on, with 90% kept": HeldBack(100, 500, 0.9),
    "600 passed on, with 80% kept": HeldBack(0, 600, 0.8),
}


def table(runs: int) -> dict[str, dict[str, float]]:
    return {
        name: {"no_better": goes_live(test, 0, runs), "3_points_better": goes_live(test, BETTER, runs // 4)}
        for name, test in TESTS.items()
    }


def goes_live(test: HeldBack, advantage: float, runs: int) -> float:
    draw, calls = random.Random(repr(test)), _calls(advantage)
    unsure = [replace(call, was_passed_on=True) for call in calls[: round((1 - test.kept_share) * len(calls))]]
    tests = (draw.sample(calls, test.fair) + draw.sample(unsure, test.passed_on) for _ in range(runs))
    return round(
        fmean(policies.apply("holdout", None, verdict.decide(rows), []).action == "go_live" for rows in tests), 3
    )


@cache
def _calls(advantage: float) -> list[PairedScores]:
    """Those that the opponent is least sure of come first."""
    draw, calls = random.Random(0), list[PairedScores]()
    for _ in range(_CALLS // 2):
        ease, shared = draw.gauss(_MEAN, _BY_QUESTION), draw.random()
        one, other = (
            (draw.gauss(ease, _BY_MODEL), shared if draw.random() < _SHARED_LUCK else draw.random()) for _ in range(2)
        )
        # Both ways round, so that with no advantage the two are exactly as good.
        for (odds, luck), (their_odds, their_luck) in ((one, other), (other, one)):
            scores = float(luck < _chance(odds + advantage)), float(their_luck < _chance(their_odds))
            calls.append(PairedScores(str(len(calls)), *scores, winner_of(*scores), opponent_confidence=their_odds))
    return sorted(calls, key=lambda call: call.opponent_confidence or 0)


def _chance(log_odds: float) -> float:
    return 1 / (1 + math.exp(-log_odds))
