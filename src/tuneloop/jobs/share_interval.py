"""How far the share of later calls may be from the measured one. These rules are pure."""

from collections import Counter
from collections.abc import Hashable, Sequence
from itertools import pairwise
from statistics import fmean, variance

_TAIL = 0.05
_PERIODS = 5
_FEW_PERIODS = 2  # A variance from so few is often too low. Student's t would widen it about this much.


def interval(kept: Sequence[bool], bursts: Sequence[Hashable]) -> tuple[float, float]:
    """A 90% interval. `kept` is of all the unseen calls, oldest first, and `bursts` is of the latest, the measured.

    Calls that are one burst, such as the askings of a new question, are together only one piece of evidence.
    """
    from scipy.special import betaincinv  # Loaded late, as in `takeover.threshold`.

    latest = kept[-len(bursts) :]
    share, effective = fmean(latest), len(bursts) ** 2 / sum(size**2 for size in Counter(bursts).values())
    smoothed = (share * effective + 1) / (effective + 2)
    # The measured period and a later one each stray from the usual share.
    effective = 1 / (1 / effective + 2 * _variance_over_time(kept) / (smoothed * (1 - smoothed)))
    # Jeffreys' interval, for as many independent calls as would vary that much.
    low, high = betaincinv(share * effective + 0.5, (1 - share) * effective + 0.5, [_TAIL, 1 - _TAIL])
    return min(float(low), share), max(float(high), share)


def _variance_over_time(kept: Sequence[bool]) -> float:
    """Of the share between periods, beyond what chance explains."""
    edges = [len(kept) * period // _PERIODS for period in range(_PERIODS + 1)]
    shares = [fmean(kept[start:end]) for start, end in pairwise(edges)]
    by_chance = fmean(share * (1 - share) for share in shares) / (len(kept) / _PERIODS - 1)
    return _FEW_PERIODS * max(0.0, variance(shares) - by_chance)
