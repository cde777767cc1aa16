"""What a takeover has saved, in all and by day."""

from collections import Counter, defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from datetime import date

from tuneloop.base.settings import Prices
from tuneloop.costs.prices import token_cents
from tuneloop.takeover import audits, guards
from tuneloop.takeover.audits import Audit
from tuneloop.takeover.daily_totals import DailyTotal


@dataclass(frozen=True)
class Day:
    day: date
    calls: int
    kept: int
    audits: int
    audited_error: float | None  # Of the day's audits that are in the window, and that the live version would keep.
    saved_cents: float


def cents(prices: Prices, totals: Sequence[DailyTotal]) -> tuple[float, float]:
    """What the paid model would have charged for the kept calls, and what the engine cost."""
    avoided = sum(token_cents(prices, one.model, one.prompt_tokens, one.completion_tokens) for one in totals)
    return avoided, sum(one.seconds for one in totals) / 3600 * prices.compute_cents_per_hour


def days(
    prices: Prices, totals: Sequence[DailyTotal], spending: Mapping[date, float], kept: Sequence[Audit]
) -> list[Day]:
    """A day with costs and no calls is among them, so that the savings add up to the whole."""
    by_day: dict[date, list[DailyTotal]] = defaultdict(list)
    audited: dict[date, list[Audit]] = defaultdict(list)
    for total in totals:
        by_day[total.day].append(total)
    for audit in kept:
        audited[audit.called_at.date()].append(audit)
    found = []
    for day in sorted({*by_day, *(day for day, spent in spending.items() if spent)}):
        calls, (avoided, serving) = by_route(by_day[day]), cents(prices, by_day[day])
        error, saved = guards.error_rate(audits.results(audited[day])), avoided - serving - spending.get(day, 0)
        found.append(Day(day, calls.total(), calls["kept"], calls["audit"], error, round(saved, 4)))
    return found


def by_route(totals: Sequence[DailyTotal]) -> Counter[str]:
    calls: Counter[str] = Counter()
    for total in totals:
        calls[total.route] += total.calls
    return calls
