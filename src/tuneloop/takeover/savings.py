"""What a takeover has saved, in all and by day."""

from collections import Counter, defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from datetime import date

from tuneloop.base.settings import Prices
from tuneloop.base.wording import HOW_TO_PRICE, counted
from tuneloop.costs.prices import compute_cents, has_price
from tuneloop.takeover import audits, avoided, guards
from tuneloop.takeover.audits import Audit
from tuneloop.takeover.daily_totals import DailyTotal


@dataclass(frozen=True)
class Day:
    day: date
    calls: int
    kept: int
    audits: int
    audited_error: float | None  # Of the day's audits that are in the window, and that the live version would keep.
    saved_cents: float | None


@dataclass(frozen=True)
class Savings:
    avoided_cents: float | None
    spent_cents: float
    saved_cents: float | None
    savings_note: str | None
    days: list[Day]


def of(
    prices: Prices,
    model: str,
    totals: Sequence[DailyTotal],
    spending: Mapping[date, float],
    unpriced_judge_calls: int,
    kept: Sequence[Audit],
) -> Savings:
    """A day with costs and no calls is among the days, so that their savings add up to the whole."""
    by_day: dict[date, list[DailyTotal]] = defaultdict(list)
    audited: dict[date, list[Audit]] = defaultdict(list)
    avoided_on: dict[date, list[float | None]] = defaultdict(list)
    for total in totals:
        by_day[total.day].append(total)
    for audit in kept:
        audited[audit.called_at.date()].append(audit)
    for one in (bills := list(avoided.by_day(prices, totals))):
        avoided_on[one.day].append(one.cents)
    unpriced = {one.model for one in bills if one.cents is None} | (set() if has_price(prices, model) else {model})

    days, all_spent = [], 0.0
    for day in sorted({*by_day, *(day for day, spent in spending.items() if spent)}):
        calls, error = by_route(by_day[day]), guards.error_rate(audits.results(audited[day]))
        spent = compute_cents(prices, sum(total.seconds for total in by_day[day])) + spending.get(day, 0)
        all_spent += spent
        saved = None if model in unpriced else _sum([*avoided_on[day], -spent])
        days.append(Day(day, calls.total(), calls["kept"], calls["audit"], error, saved))
    all_avoided = None if unpriced else _sum([one.cents for one in bills])
    note = _note(unpriced, bills, unpriced_judge_calls)
    return Savings(all_avoided, round(all_spent, 4), _sum([all_avoided, -all_spent]), note, days)


def _sum(cents: Sequence[float | None]) -> float | None:
    return None if None in cents else round(sum(filter(None, cents)), 4)


def _note(unpriced: set[str], bills: Sequence[avoided.Avoided], unpriced_judge_calls: int) -> str | None:
    if unpriced:
        return f"The savings are unknown, since no price is known for {', '.join(sorted(unpriced))}. {HOW_TO_PRICE}"
    notes = []
    if bills and bills[-1].is_rough:
        notes.append(
            f"No usage of {bills[-1].model} has been recorded, so the version's count of tokens is priced, with none "
            "cached. For Chat Completions streams, set stream_options.include_usage."
        )
    if unpriced_judge_calls:
        calls = counted(unpriced_judge_calls, "call")
        notes.append(f"What was spent leaves out {calls} to a judge with no known price. {HOW_TO_PRICE}")
    return " ".join(notes) or None


def by_route(totals: Sequence[DailyTotal]) -> Counter[str]:
    calls: Counter[str] = Counter()
    for total in totals:
        calls[total.route] += total.calls
    return calls
