"""What the paid model would have billed for the calls that a version kept, going by those that it did answer."""

from bisect import bisect_right
from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from datetime import UTC, date, datetime, time
from itertools import chain
from typing import Any

from tuneloop.base.settings import Prices
from tuneloop.costs.prices import call_cents
from tuneloop.providers.formats.usage import Usage
from tuneloop.takeover.daily_totals import DailyTotal, Metered

_ENOUGH_CALLS = 30
# Calls that were passed on whatever they asked, and so are a fair draw of the job's.
_FAIR_ROUTES = ("audit", "no_version", "shadow", "no_threshold", "source_off")
_HARD_ROUTES = ("unsure", "unfamiliar")


@dataclass(frozen=True)
class Avoided:
    """The kept calls of one day and one paid model."""

    day: date
    model: str
    cents: float | None
    is_rough: bool  # There was no usage of the paid model to go by, so the version's count of tokens was used.


def by_day(prices: Prices, totals: Sequence[DailyTotal]) -> Iterator[Avoided]:
    """`totals` are oldest first."""
    fair: dict[str, list[DailyTotal]] = defaultdict(list)
    hard: dict[str, list[DailyTotal]] = defaultdict(list)
    for total in totals:
        if total.metered.calls and total.route in _FAIR_ROUTES + _HARD_ROUTES:
            (fair if total.route in _FAIR_ROUTES else hard)[total.model].append(total)
    for kept in (total for total in totals if total.route == "kept"):
        # Days from before usage was metered keep the figure that they had.
        paid = _nearest(fair[kept.model] or hard[kept.model], kept.day) if kept.metered.calls else []
        if paid:
            usage = _mean_usage(paid, kept.metered.bytes / kept.metered.calls)
        else:
            usage = _usage(max(1, kept.prompt_tokens / kept.calls), kept.completion_tokens / kept.calls)
        # One mean call is priced, since a day's tokens together would count as a very long prompt.
        cents = call_cents(prices, kept.model, usage, datetime.combine(kept.day, time(12), UTC))
        yield Avoided(kept.day, kept.model, None if cents is None else cents * kept.calls, not paid)


def _nearest(paid: Sequence[DailyTotal], day: date) -> list[DailyTotal]:
    """All of that day's, and more until there are enough calls: first from earlier days, and then from later ones."""
    end = bisect_right(paid, day, key=lambda total: total.day)
    found, calls = [], 0
    for index in chain(reversed(range(end)), range(end, len(paid))):
        if calls >= _ENOUGH_CALLS and paid[index].day != day:
            break
        found.append(paid[index])
        calls += paid[index].metered.calls
    return found


def _mean_usage(paid: Sequence[DailyTotal], request_bytes: float) -> Usage:
    """The paid calls' mean, with the prompt's tokens read off their least-squares line at `request_bytes`.

    A version tends to keep the shorter calls. What is cached is their common start, whatever their length.
    """
    sums = sum((total.metered for total in paid), Metered())
    calls = sums.calls
    spread = calls * sums.bytes_squared - sums.bytes**2
    slope = (calls * sums.bytes_times_tokens - sums.bytes * sums.prompt_tokens) / spread if spread > 0 else 0
    tokens_a_byte = min(max(slope, 0), 1)
    prompt = max(1, sums.prompt_tokens / calls + tokens_a_byte * (request_bytes - sums.bytes / calls))
    cached = min(sums.cache_read_tokens / calls, prompt)
    written = min(sums.cache_write_tokens / calls, prompt - cached)
    reasoning, tier = sums.reasoning_tokens / calls, paid[0].service_tier
    return _usage(prompt, sums.completion_tokens / calls, cached, written, reasoning, service_tier=tier)


def _usage(*means: Any, service_tier: str | None = None) -> Usage:
    """Mean counts stay fractions: rounding an answer of 1.4 tokens would misprice it."""
    return replace(Usage(*means), service_tier=service_tier)
