"""Notices that a version's error rate has changed, and finds when. These rules are pure.

Each takes whether the version was wrong on each audit, oldest first.
"""

import math
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from itertools import accumulate

# Each is a log-likelihood ratio.
ALARM_EVIDENCE = 9.0
SUSPECT_EVIDENCE = 3.0
CHANGE_EVIDENCE = 13.0  # Higher, since it is the best of all places and sizes of a change.
LOST_THRESHOLD_EVIDENCE = 7.0  # The same, once a refit has taken the threshold away, which is evidence too.
# A change for the better retires the audits with the most errors, so a false one would loosen the threshold unseen.
IMPROVEMENT_EVIDENCE = 25.0


@dataclass(frozen=True)
class Change:
    """The likeliest change in the error rate."""

    evidence: float
    start: int  # The place of the first audit after it.
    is_worse: bool = True


def cusum(wrong: Iterable[bool], max_error: float) -> Iterator[float]:
    """After each audit, the evidence that the version now errs at twice its bound, and not at the bound."""
    if_wrong, if_right = math.log(2), math.log((1 - 2 * max_error) / (1 - max_error))
    evidence = 0.0
    for is_wrong in wrong:
        evidence = max(0.0, evidence + (if_wrong if is_wrong else if_right))
        yield evidence


def against_bound(wrong: Sequence[bool], max_error: float) -> Change:
    """The change began when there was last no evidence of it."""
    evidence = [0.0, *cusum(wrong, max_error)]
    return Change(evidence[-1], len(wrong) - evidence[::-1].index(0))


def against_itself(wrong: Sequence[bool], min_evidence: float) -> Change | None:
    """A clear change of any size and in either direction, for a version that has no threshold."""
    errors, total = [0, *accumulate(wrong)], len(wrong)
    likeliest = max(
        (
            (_log_likelihood(errors[start], start) + _log_likelihood(errors[-1] - errors[start], total - start), start)
            for start in range(1, total)
        ),
        default=None,
    )
    if likeliest is None or (evidence := likeliest[0] - _log_likelihood(errors[-1], total)) < min_evidence:
        return None
    start = likeliest[1]
    is_worse = errors[start] / start < errors[-1] / total
    return Change(evidence, start, is_worse) if is_worse or evidence >= IMPROVEMENT_EVIDENCE else None


def _log_likelihood(errors: int, size: int) -> float:
    return sum(count * math.log(count / size) for count in (errors, size - errors) if count)
