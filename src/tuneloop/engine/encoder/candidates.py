"""Model selection: cross-validating a training's candidates, and choosing one. These rules are pure."""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace

import numpy as np

from tuneloop.engine.encoder import linear
from tuneloop.models.encoder.runtime.forms import Forms
from tuneloop.models.encoder.runtime.hashing import Array
from tuneloop.models.interface import Trial

_FOLDS = 5
_MAX_VALIDATION_ROWS = 1000
NO_TIME = "It would not fit in engine.encoder_seconds."  # Why a candidate was skipped.

_MIN_GAIN = 0.01  # The share by which a costlier candidate's loss must be lower.
_CLEAR_GAIN = 0.05


@dataclass(frozen=True)
class Folds:
    """Cross-validation folds, over row indexes."""

    rows: int  # They are in a random order.
    total: int  # With those that are always learned, which come last.
    halved: bool = False  # Each fold learns only half of the other rows.

    @property
    def size(self) -> int:
        return min(self.rows // _FOLDS, _MAX_VALIDATION_ROWS)

    @property
    def count(self) -> int:
        """How many folds it takes to score enough rows."""
        return min(_FOLDS, math.ceil(_MAX_VALIDATION_ROWS / self.size)) if self.size else 0

    def split(self, fold: int) -> tuple[Array, Array]:
        """The training rows and the validation rows of a fold."""
        validation_rows = np.arange(fold * self.size, (fold + 1) * self.size)
        others = np.setdiff1d(np.arange(self.rows), validation_rows)
        learned = others[len(others) // 2 :] if self.halved else others
        return np.concatenate([learned, np.arange(self.rows, self.total)]), validation_rows

    def scores(self, score: Callable[[Array, Array], Array]) -> Array:
        """Out-of-fold scores."""
        return np.concatenate([score(*self.split(fold)) for fold in range(self.count)])


@dataclass(frozen=True)
class Candidate:
    """A model that was tried, with its validation scores and calibration weights."""

    trial: Trial
    encoder_scores: Array | None
    ngram_scores: Array | None
    weights: Array  # For each of those that it has, the weight of every choice.
    right: Array  # These two are by row.
    losses: Array


def scored(trial: Trial, forms: Forms, targets: Array, encoder: Array | None, ngrams: Array | None) -> Candidate:
    """Calibrates and evaluates a candidate. `encoder` and `ngrams` are scores for the first rows of `targets`."""
    models = [scores for scores in (encoder, ngrams) if scores is not None]
    count = min(map(len, models))
    stacked, targets = np.stack([scores[:count] for scores in models]), targets[:count]
    weights = linear.calibrate(list(stacked), targets, forms.head_sizes)
    right, losses = linear.evaluate(
        (stacked * weights[:, None]).sum(0), targets, forms.head_sizes, counted_heads(forms)
    )
    trial = replace(trial, score=float(right.mean()), loss=float(losses.mean()), rows=count)
    return Candidate(trial, encoder, ngrams, weights, right, losses)


def counted_heads(forms: Forms) -> list[int]:
    """The heads that count toward an answer being right."""
    slots = [slot for form in forms.forms for slot in form.slots if slot.counts and slot.values]
    return [
        0,
        *(slot.head + offset for slot in slots for offset in range(len(slot.values) if slot.kind == "choices" else 1)),
    ]


def best(cheapest_first: Sequence[Candidate]) -> Candidate:
    """Chooses by loss, which needs fewer rows than accuracy to tell candidates apart, and rewards calibration."""
    chosen = cheapest_first[0]
    for candidate in cheapest_first[1:]:
        if candidate.losses.mean() < (1 - _MIN_GAIN) * chosen.losses.mean():
            chosen = candidate
    return chosen


def is_clearly_worse(tuned: Candidate, other: Candidate) -> bool:
    """Whether its loss on their common validation rows is higher by over a standard error, as it has yet to improve."""
    differences = tuned.losses - other.losses[: len(tuned.losses)]
    return bool(differences.mean() > differences.std() / np.sqrt(len(differences)))


def is_clearly_better(candidate: Candidate, other: Candidate) -> bool:
    """Whether its loss on the same validation rows is lower by enough to matter, and by over two standard errors."""
    gains = other.losses - candidate.losses
    return bool(gains.mean() > max(_CLEAR_GAIN * other.losses.mean(), 2 * gains.std() / np.sqrt(len(gains))))
