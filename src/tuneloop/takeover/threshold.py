"""The confidence above which a version's error rate is within its bound. These rules are pure.

The surest audits are tested in growing sets, in an order that is fixed beforehand, until one fails. Such a fixed
sequence of tests costs the risk of a single one.
"""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import lru_cache
from itertools import accumulate, takewhile

RISK = 0.1  # The bound holds with 90% confidence.
# Until a takeover has had a threshold, every fit is another chance for a model that is not good enough.
FIRST_PASS_RISK_SHARE = 0.2
# So many audits follow many such chances, and get half of that. It is their number times the bound.
_LATE_PASS_ERRORS = 40
# The main sequence starts at 40% of the audits. An earlier one finds a model that is right only where it is surest.
_MAIN_START, _EARLY_START = 0.4, 0.15
_EARLY_RISK = 0.03


@dataclass(frozen=True)
class Outcome:
    """How a version did on one audit."""

    confidence: float
    wrong: bool


def fit(outcomes: Sequence[Outcome], max_error: float, *, first: bool = False) -> float | None:
    """The lowest confidence that may be kept, if any. `first` is for a takeover that has never had a threshold."""
    ranked = sorted(outcomes, key=lambda outcome: outcome.confidence, reverse=True)
    errors = [0, *accumulate(outcome.wrong for outcome in ranked)]
    is_late = len(ranked) * max_error > _LATE_PASS_ERRORS
    entry_share = FIRST_PASS_RISK_SHARE / (2 if is_late else 1) if first else 1

    def largest_set(start: float, risk: float) -> int:
        entries = _sizes_up_to(len(ranked), max_error, entry_share * risk)
        if not entries:
            return 0
        entry = max((size for size in entries if size <= start * len(ranked)), default=entries[0])
        passed = 0
        for size in [entry, *(size for size in _sizes_up_to(len(ranked), max_error, risk) if size > entry)]:
            # A threshold cannot tell equal confidences apart, so all of them are tested together.
            while size < len(ranked) and ranked[size].confidence == ranked[size - 1].confidence:
                size += 1
            if _chance(errors[size], size, max_error) > (risk if passed else entry_share * risk):
                break
            passed = size
        return passed

    main_start = _MAIN_START * len(ranked)
    if main_start <= next(_sizes(max_error, entry_share * _EARLY_RISK)):
        size = largest_set(_MAIN_START, RISK)
    else:
        # If the early sequence gets as far as the main one, it hands its risk on.
        early = largest_set(_EARLY_START, _EARLY_RISK)
        size = max(early, largest_set(_MAIN_START, RISK if early >= main_start else RISK - _EARLY_RISK))
    return ranked[size - 1].confidence if size else None


def min_audits(max_error: float, *, first: bool = False) -> int:
    """The fewest that can give a threshold, if none of them is wrong."""
    return next(_sizes(max_error, RISK * (FIRST_PASS_RISK_SHARE if first else 1)))


def _sizes_up_to(limit: int, max_error: float, risk: float) -> list[int]:
    return list(takewhile(lambda size: size <= limit, _sizes(max_error, risk)))


def _sizes(max_error: float, risk: float) -> Iterator[int]:
    """The sizes at which no error, one error, two errors and so on first pass."""
    size = errors = 0
    while True:
        size = _first_passing_size(errors, size + 1, max_error, risk)
        errors += 1
        yield size


@lru_cache(maxsize=10_000)
def _first_passing_size(errors: int, size: int, max_error: float, risk: float) -> int:
    while _chance(errors, size, max_error) > risk:
        size += 1
    return size


def _chance(errors: int, size: int, max_error: float) -> float:
    """The exact binomial test: how likely so few errors would be if the true rate were at the bound."""
    from scipy.special import bdtr  # Loaded late: an installation without a takeover never needs SciPy.

    return float(bdtr(errors, size, max_error))
