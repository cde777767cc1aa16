"""The confidence above which a version's error rate is within its bound. These rules are pure."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import accumulate, count, takewhile

RISK = 0.1  # The bound holds with 90% confidence.
FIRST_TRY_SHARE = 0.4


@dataclass(frozen=True)
class Outcome:
    confidence: float
    wrong: bool


def fit(audits: Sequence[Outcome], max_error: float) -> float | None:
    """Tests in an order that is fixed beforehand and stops at the first failure, so many tests cost the risk of one."""
    ranked = sorted(audits, key=lambda audit: audit.confidence, reverse=True)
    errors = [0, *accumulate(audit.wrong for audit in ranked)]
    sizes = list(takewhile(lambda size: size <= len(ranked), _sizes(max_error)))
    first = max(0, sum(size <= FIRST_TRY_SHARE * len(ranked) for size in sizes) - 1)
    threshold = None
    for size in sizes[first:]:
        confidence = ranked[size - 1].confidence
        # A threshold cannot tell equal confidences apart, so all of them are tested together.
        while size < len(ranked) and ranked[size].confidence == confidence:
            size += 1
        if not _passes(errors[size], size, max_error):
            break
        threshold = confidence
    return threshold


def min_audits(max_error: float) -> int:
    return next(_sizes(max_error))


def _sizes(max_error: float) -> Iterator[int]:
    """The sizes at which no error, one error, two errors and so on first pass."""
    allowed = 0
    for size in count(1):
        if _passes(allowed, size, max_error):
            yield size
            allowed += 1


def _passes(errors: int, size: int, max_error: float) -> bool:
    """The exact binomial test: would so few errors be unlikely if the true rate were at the bound?"""
    from scipy.special import bdtr  # Loaded late: an installation without a takeover never needs SciPy.

    return bool(bdtr(errors, size, max_error) <= RISK)
