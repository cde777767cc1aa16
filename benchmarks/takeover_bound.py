"""Seeded simulations through the real guard, threshold, drift and verdict code. No data and no model are needed."""

import random
from pathlib import Path
from statistics import fmean, median
from typing import Any

from benchmarks import simulated_lives, simulated_verdicts
from benchmarks.simulated_lives import MAX_ERROR, Model
from tuneloop.takeover import drift, threshold
from tuneloop.takeover.threshold import Outcome

RUNS = 1000
LIVES = 300
AUDITS_SIMULATED = 600_000  # For each setting, so that small ones get more runs.

MODELS: dict[str, Model] = {
    "90% right, doubts well": lambda place: 0.1 * place**5,
    "80% right, doubts poorly": lambda place: 0.2 * place**2,
    "just past the bound everywhere": lambda place: 0.0505 * place,
}


def run(data: Path) -> dict[str, Any]:
    bounds = {
        name: {audits: fits(model, audits, AUDITS_SIMULATED // audits) for audits in (100, 400, 1500)}
        for name, model in MODELS.items()
    }
    doubled = sorted(audits_to_alarm(2 * MAX_ERROR, random.Random(seed), 10**6) or 10**6 for seed in range(RUNS))
    alarms = {"median": median(doubled), "in_9_of_10_runs": doubled[RUNS * 9 // 10]}
    false = {f"{rate:.1%}": false_alarms(rate, 100_000, 50) for rate in (MAX_ERROR, 0.8 * MAX_ERROR)}
    worst = max(found["broken"] for sizes in bounds.values() for found in sizes.values())
    lives = {name: simulated_lives.lives(versions, LIVES) for name, versions in simulated_lives.CAREERS.items()}
    return {
        "bound": bounds,
        "broken": worst,
        "lives": lives,
        "lives_within_bound": min(found["within_bound"] for found in lives.values()),
        "trainings_that_go_live": simulated_verdicts.table(RUNS),
        "drift": {name: simulated_lives.drifts(change) for name, change in simulated_lives.CHANGES.items()},
        "audits_to_alarm": alarms,
        "false_alarm_in_a_life": simulated_lives.false_alarms(LIVES // 4),
        "false_alarm_in_100000_audits": false,
    }


def fits(model: Model, audits: int, runs: int) -> dict[str, float]:
    """The mean share that is kept, and the share of runs in which the true error is past the bound."""
    draw, shares = random.Random(audits), []
    for _ in range(runs):
        places = [draw.random() for _ in range(audits)]
        audited = [Outcome(-place, draw.random() < simulated_lives.error_at(model, place)) for place in places]
        shares.append(-(threshold.fit(audited, MAX_ERROR) or 0))
    broken = sum(model(share) > MAX_ERROR * share for share in shares) / runs
    return {"share": round(fmean(shares), 3), "broken": round(broken, 4)}


def audits_to_alarm(error_rate: float, draw: random.Random, most: int) -> int | None:
    wrong = (draw.random() < error_rate for _ in range(most))
    return next(
        (seen for seen, one in enumerate(drift.cusum(wrong, MAX_ERROR), 1) if one >= drift.ALARM_EVIDENCE), None
    )


def false_alarms(error_rate: float, audits: int, runs: int) -> float:
    return sum(audits_to_alarm(error_rate, random.Random(seed), audits) is not None for seed in range(runs)) / runs
