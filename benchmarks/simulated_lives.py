"""Simulated takeovers, run by the real rules for audit shares, refits, the change of versions and drift."""

import random
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from itertools import count
from statistics import fmean, median
from typing import Any

from tuneloop.pipelines.declared import Takeover
from tuneloop.takeover import guards
from tuneloop.takeover.guards import Fit, Result

MAX_ERROR = 0.05
CALLS = 9000
_CALLS_AT_A_TIME = 100
_LEAST_AUDIT_SHARE = Takeover(model="paid").audit_percent / 100
_LIVE_AT = (500, 900, 1500, 2500, 4000, 6500)  # The calls before each version.
_SHARED_LUCK = 0.7  # The share of audits on which a version fares as the one before it would have.
_MAX_AUDITS_AFTER_DRIFT = 5000

# A call's place among all calls by confidence is uniform on 0 (surest) to 1. Each model is given as the share of all
# calls that are wrong and at most that far down, so its true error under any threshold is known exactly.
Model = Callable[[float], float]


def _model(error: float, power: float, floor: float = 0) -> Model:
    """It errs on `error` of all calls and on `floor` of its surest. The higher `power`, the better it doubts."""
    return lambda place: floor * place + (error - floor) * place**power


# The versions of a life.
CAREERS: dict[str, list[Model]] = {
    "learns well": [_model(error, 5) for error in (0.3, 0.22, 0.16, 0.12, 0.1, 0.08)],
    "learns from a noisy teacher": [_model(error, 4, 0.015) for error in (0.35, 0.28, 0.22, 0.18, 0.15, 0.13)],
    "creeps past the bound": [_model(0.07, 2, 0.03)] * 6,
    "just past the bound everywhere, one version": [_model(0.0505, 1)],
    "just past the bound everywhere, six versions": [_model(0.0505, 1)] * 6,
}


@dataclass(frozen=True)
class Change:
    """A drift, and the audits after which it may begin."""

    before: Model
    after: Model
    offsets: range
    audits_at_a_time: int = 1
    has_threshold: bool = True  # When it begins.


_GOOD = _model(0.12, 4, 0.01)
# Thresholds are fitted after about 500 and 750 audits.
CHANGES = {
    "to 50% wrong": Change(_GOOD, _model(0.5, 1), range(500, 751)),
    "to 20% wrong": Change(_GOOD, _model(0.2, 1), range(500, 751), 5),
    "to 10% wrong": Change(_GOOD, _model(0.1, 1), range(500, 751, 5), 20),
    "to 20% wrong, while audits are few": Change(_GOOD, _model(0.2, 1), range(300, 500, 2), 5),
    "from 15% to 50% wrong, with no threshold": Change(_model(0.15, 1), _model(0.5, 1), range(500, 751, 10), 10, False),
}


def error_at(model: Model, place: float) -> float:
    return (model(place + 1e-6) - model(place)) / 1e-6


@dataclass
class _Version:
    model: Model
    luck: list[tuple[float, float]]  # On each audit: its place, and the draw that decides whether it errs.
    results: list[Result]
    fit: Fit

    def answer(self, place: float, draw: float) -> None:
        self.luck.append((place, draw))
        self.results.append(Result(len(self.luck), -place, draw < error_at(self.model, place)))


class _SimulatedTakeover:
    """One variant's versions and audits. What is kept is counted at its expected value, so only audits are random."""

    def __init__(self, seed: int) -> None:
        self._random = random.Random(seed)
        self.versions: list[_Version] = []  # The live one first.
        self.audits, self.kept, self.wrong = 0, 0.0, 0.0
        self._has_passed = False

    @property
    def audit_share(self) -> float:
        fits = [version.fit for version in self.versions]
        return max(_LEAST_AUDIT_SHARE, guards.audit_share(fits, min(self.audits, guards.WINDOW), MAX_ERROR))

    def go_live(self, model: Model) -> None:
        new, earlier = _Version(model, [], [], Fit()), self.versions[0].luck if self.versions else []
        for index in range(self.audits):
            new.answer(*(earlier[index] if earlier and self._random.random() < _SHARED_LUCK else self._luck()))
        self.versions = [new, *[version for version in self.versions if version.fit.watched is not None][:1]]

    def call(self, calls: int) -> None:
        share = self.audit_share
        audits = sum(self._random.random() < share for _ in range(calls))
        self.serve(calls - audits)
        self.audit(audits)

    def serve(self, calls: float) -> None:
        for version in self.versions:
            if version.fit.threshold is not None:
                self.kept += calls * -version.fit.threshold
                self.wrong += calls * version.model(-version.fit.threshold)
                return

    def audit(self, audits: int) -> None:
        self.audits += audits
        for _ in range(audits):
            luck = self._luck()
            for version in self.versions:
                version.answer(*luck)

    def has_drifted(self) -> bool:
        found = (guards.find_drift(one.fit, one.results[-guards.WINDOW :], MAX_ERROR) for one in self.versions)
        return any(drift and drift.is_worse for drift in found)

    def refit(self) -> None:
        for one in self.versions:
            one.fit = guards.refit(one.fit, one.results[-guards.WINDOW :], MAX_ERROR, first=not self._has_passed)
        self._has_passed |= any(version.fit.threshold is not None for version in self.versions)
        if self.versions and self.versions[0].fit.threshold is not None:
            del self.versions[1:]

    def _luck(self) -> tuple[float, float]:
        return self._random.random(), self._random.random()


def _live(models: Sequence[Model], seed: int, *, watch: bool = False) -> _SimulatedTakeover | None:
    """None if `watch` is set, and there was an alarm."""
    takeover, due = _SimulatedTakeover(seed), dict(zip(_LIVE_AT, models, strict=False))
    for calls in range(0, CALLS, _CALLS_AT_A_TIME):
        if calls in due:
            takeover.go_live(due[calls])
        if watch and takeover.has_drifted():
            return None
        takeover.refit()
        takeover.call(_CALLS_AT_A_TIME)
    return takeover


def lives(models: Sequence[Model], runs: int) -> dict[str, float]:
    """The share of lives whose true error, pooled over all kept calls, is within the bound. No alarm ends one early."""
    ended = [takeover for seed in range(runs) if (takeover := _live(models, seed))]
    return {
        "within_bound": round(fmean(one.wrong <= MAX_ERROR * one.kept for one in ended), 3),
        "share": round(fmean(one.kept / CALLS for one in ended), 3),
        "audits": round(fmean(one.audits for one in ended)),
    }


def false_alarms(runs: int) -> float:
    """The share of lives with an alarm, where nothing changes but the version."""
    return fmean(_live(CAREERS["learns from a noisy teacher"], seed, watch=True) is None for seed in range(runs))


def drifts(change: Change) -> dict[str, Any]:
    """The rules are the same in every mode. The wrong answers are those of `guarded`, since `shadow` serves none."""
    found = [_until_alarm(change, offset) for offset in change.offsets]
    alarms = [one for one in found if one is not None]
    return {
        "offsets": len(found),
        "alarms": len(alarms),
        "audits_before_alarm": _spread([audits for audits, _ in alarms]),
        "wrong_answers_served": _spread([wrong for _, wrong in alarms]),
    }


def _until_alarm(change: Change, offset: int) -> tuple[int, float] | None:
    """The audits and the wrong answers between a drift that begins after `offset` audits, and the alarm."""
    tries = (_audited(change.before, offset, seed) for seed in count(offset, 1000))
    takeover = next(one for one in tries if (one.versions[0].fit.threshold is not None) == change.has_threshold)
    takeover.versions = [replace(takeover.versions[0], model=change.after)]
    while takeover.audits < offset + _MAX_AUDITS_AFTER_DRIFT:
        takeover.serve(change.audits_at_a_time * (1 / takeover.audit_share - 1))
        takeover.audit(change.audits_at_a_time)
        if takeover.has_drifted():
            return takeover.audits - offset, takeover.wrong
        takeover.refit()
    return None


def _audited(model: Model, audits: int, seed: int) -> _SimulatedTakeover:
    takeover = _SimulatedTakeover(seed)
    takeover.go_live(model)
    while takeover.audits < audits:
        takeover.audit(min(50, audits - takeover.audits))
        takeover.refit()
    return takeover


def _spread(values: Sequence[float]) -> dict[str, int]:
    return {"median": round(median(values)), "most": round(max(values))} if values else {}
