"""Scoring the candidates of a training, and choosing one. These rules are pure."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from tuneloop.engine.encoder import linear
from tuneloop.models.encoder.runtime.forms import Forms
from tuneloop.models.encoder.runtime.hashing import Array
from tuneloop.models.interface import Trial

NO_TIME = "It would not fit in engine.encoder_seconds."  # Why a candidate was skipped.

_MIN_GAIN = 0.01  # The share by which a costlier candidate's loss must be lower.


@dataclass(frozen=True)
class Candidate:
    trial: Trial
    encoder_scores: Array | None
    ngram_scores: Array | None
    weights: Array  # For each of those that it has, the weight of every choice.
    right: Array  # These two are by row.
    losses: Array


def scored(trial: Trial, forms: Forms, targets: Array, encoder: Array | None, ngrams: Array | None) -> Candidate:
    """`encoder` and `ngrams` are scores for the first rows of `targets`."""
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
    slots = [slot for form in forms.forms for slot in form.slots if slot.counts and slot.values]
    return [
        0,
        *(slot.head + offset for slot in slots for offset in range(len(slot.values) if slot.kind == "choices" else 1)),
    ]


def best(cheapest_first: Sequence[Candidate]) -> Candidate:
    """By loss, which tells candidates apart on fewer rows than the score does, and rewards knowing when to doubt."""
    chosen = cheapest_first[0]
    for candidate in cheapest_first[1:]:
        if candidate.losses.mean() < (1 - _MIN_GAIN) * chosen.losses.mean():
            chosen = candidate
    return chosen


def is_clearly_worse(tuned: Candidate, other: Candidate) -> bool:
    """On the rows that both were asked, by more than a standard error. A tuned encoder still has rows to learn."""
    differences = tuned.losses - other.losses[: len(tuned.losses)]
    return bool(differences.mean() > differences.std() / np.sqrt(len(differences)))
