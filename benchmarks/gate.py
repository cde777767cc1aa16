"""How often each policy puts a model live, simulated through the real verdict and policy code. It needs no data."""

import random
from collections import Counter
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from tuneloop.evaluation import policies, verdict
from tuneloop.evaluation.judges.interface import winner_of

TRIALS = 2000
OPPONENT_RIGHT = 0.7
# The share of questions on which, were the two models equal, their luck is their own. On the rest they agree.
INDEPENDENT = 0.5
CHOICES: list[tuple[policies.Policy, int | None]] = [
    ("holdout", None),
    ("all", None),
    ("primary", None),
    ("k_of_n", 1),
    ("k_of_n", 2),
    ("k_of_n", 3),
    ("weighted", None),
]


@dataclass(frozen=True)
class Setting:
    gain: float  # How much more often than its opponent the new model is right.
    questions: int = 200
    turns: int = 1  # Of a conversation. They all go the same way, which is the worst case.
    benchmarks: tuple[int, ...] = ()  # The size of each.


def run(data: Path) -> dict[str, Any]:
    gains = (0.0, 0.05, 0.10)
    tests = [Setting(gain, questions) for gain in gains for questions in (100, 200, 400, 1500)]
    tests += [Setting(gain, 400, turns) for gain in gains for turns in (4, 10)]
    with_benchmarks = [
        Setting(gain, benchmarks=(size,) * count) for gain in gains for count in (1, 2) for size in (20, 50, 200)
    ]
    return {"trials": TRIALS, "settings": [vars(one) | {"live": simulate(one)} for one in tests + with_benchmarks]}


def simulate(setting: Setting, trials: int = TRIALS) -> dict[str, float]:
    """The share of trainings that go live by themselves, by policy, and by a rule of "higher mean" for comparison."""
    draw = random.Random(repr(setting))
    choices = [(policy, k) for policy, k in CHOICES if (k or 0) <= len(setting.benchmarks) + 1]
    live: Counter[str] = Counter()
    for _ in range(trials):
        conversations = _rows(setting.gain, setting.questions // setting.turns, draw)
        test = verdict.decide(conversations * setting.turns)
        results = [
            _benchmark(priority, _rows(setting.gain, size, draw)) for priority, size in enumerate(setting.benchmarks, 1)
        ]
        for policy, k in choices if results else choices[:1]:
            live[f"{policy}_{k}" if k else policy] += policies.apply(policy, k, test, results).action == "go_live"
        live["higher_mean"] += test.wins > test.losses
    return {name: round(count / trials, 3) for name, count in live.items()}


def _rows(gain: float, count: int, draw: random.Random) -> list[verdict.PairedScores]:
    differ = INDEPENDENT * OPPONENT_RIGHT * (1 - OPPONENT_RIGHT)
    won, lost = differ + gain / 2, differ - gain / 2
    chances = {(1, 0): won, (0, 1): lost, (1, 1): OPPONENT_RIGHT - lost, (0, 0): 1 - OPPONENT_RIGHT - won}
    drawn = draw.choices(list(chances), list(chances.values()), k=count)
    return [verdict.PairedScores(str(index), *scores, winner_of(*scores)) for index, scores in enumerate(drawn)]


def _benchmark(priority: int, rows: list[verdict.PairedScores]) -> policies.BenchmarkResult:
    winners = Counter(row.winner for row in rows)
    wins, losses = winners["candidate"], winners["opponent"]
    return policies.BenchmarkResult(str(priority), "simulated", priority, (wins - losses) / len(rows), wins, losses)
