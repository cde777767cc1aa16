"""How a takeover is going: what the version keeps, how often it errs, what that saves, and what it waits for."""

from collections import Counter, defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from datetime import date

from tuneloop.base.errors import Conflict
from tuneloop.base.settings import Prices
from tuneloop.costs.prices import token_cents
from tuneloop.installation import Installation
from tuneloop.pipelines.records import Pipeline
from tuneloop.store.database import Connection
from tuneloop.takeover import audits, contexts, daily_totals, guards, routing
from tuneloop.takeover.audits import Audit
from tuneloop.takeover.daily_totals import DailyTotal
from tuneloop.takeover.routing import ActiveTakeover

# The newest audits say which context the app sends now.
_RECENT = 15
_ROUTE_WARNINGS = {
    "changed_context": (0, "their system prompt, tool list or schema is new, and has too few audits of its own."),
    "unsupported": (
        0.05,
        "they are outside the version's task, or because of an image, their length or a parameter. "
        "Send one to a base model to be told which of those three.",
    ),
    "engine": (0.02, "the engine was busy, broken or slow. Check the machine's load and memory."),
}


@dataclass(frozen=True)
class Day:
    day: date
    calls: int
    kept: int
    audits: int
    audited_error: float | None  # Of the day's audits that are in the window, and that the live version would keep.
    saved_cents: float


@dataclass(frozen=True)
class Status:
    model: str
    mode: str
    max_error: float
    reason: str
    warnings: list[str]
    audits: int
    audits_missing: int
    threshold: float | None
    expected_share: float | None
    audited_error: float | None  # Of the audits that the version would keep.
    error_on_all_audits: float | None
    share: float | None
    calls: dict[str, int]  # By route.
    avoided_cents: float
    spent_cents: float
    saved_cents: float
    days: list[Day]


def require_takeover(installation: Installation, conn: Connection, pipeline: Pipeline) -> ActiveTakeover:
    if active := routing.load(installation, conn, pipeline):
        return active
    raise Conflict("This pipeline has no takeover. Set takeover, with the model that it is to replace.", "NO_TAKEOVER")


def of(installation: Installation, conn: Connection, active: ActiveTakeover) -> Status:
    guard, takeover = active.guard, active.takeover
    everything = audits.window(conn, active.audit_scope)
    recent = Counter(contexts.narrowed(audit.context, guard.shared) for audit in everything[-_RECENT:])
    context = next((context for context, _ in recent.most_common(1)), "")
    current = guards.by_context(everything, guard.shared).get(context, [])
    scored = [audit for audit in current if audit.basis == guard.basis]
    kept = [audit for audit in scored if guard.keeps(audit.context, audit.confidence)]
    fit = guard.fits.get(context)
    threshold = fit.threshold if fit else None
    missing = guards.missing(fit, current, takeover.max_error) if threshold is None else 0

    totals = daily_totals.totals(conn, active.pipeline.id)
    calls = _by_route(totals)
    spending = daily_totals.spent_by_day(conn, active.pipeline.id)
    avoided, serving = _money(installation.settings.prices, totals)
    spent = serving + sum(spending.values())
    expected_share = _ratio(0 if active.source.saves_nothing else len(kept), len(scored))
    return Status(
        model=takeover.model,
        mode=takeover.mode,
        max_error=takeover.max_error,
        reason=_reason(active, threshold, missing, expected_share, behind=len(current) - len(scored)),
        warnings=warnings(active, totals),
        audits=audits.count(conn, active.audit_scope),
        audits_missing=missing,
        threshold=threshold,
        expected_share=expected_share,
        audited_error=_error_rate(kept),
        error_on_all_audits=_error_rate(scored),
        share=_ratio(calls["kept"], calls.total() - calls["audit"]) or 0.0,
        calls=dict(calls),
        avoided_cents=round(avoided, 4),
        spent_cents=round(spent, 4),
        saved_cents=round(avoided - spent, 4),
        days=_days(installation.settings.prices, totals, spending, audits.by_day(conn, kept)),
    )


def _reason(
    active: ActiveTakeover, threshold: float | None, missing: int, expected_share: float | None, behind: int
) -> str:
    model, bound = active.takeover.model, f"{active.takeover.max_error * 100:g}%"
    if active.source.saves_nothing:
        return (
            f"The source {active.source.name} saves no calls, so there are no new audits. The takeover keeps no calls, "
            f"and {model} answers them all, until the source is on with a sample rate above 0."
        )
    if active.version is None:
        return f"There is no version yet, so {model} answers every call."
    version = active.version.label
    if active.takeover.mode == "full":
        return f"{version} answers every call that it can, audits aside, with no bound on its errors."
    if threshold is None:
        waits = f"{missing:,} more audits are needed" if missing else f"It is still answering {behind:,} audits"
        return f"{version} keeps no call until audits show that it errs on at most {bound} of them. {waits}."
    keeps = f"the {expected_share or 0:.0%} of calls that it is surest of, and errs on at most {bound} of those"
    if active.takeover.mode == "shadow":
        return f"{model} answers every call. In guarded mode, {version} takes {keeps}."
    return f"{version} answers {keeps}; {model} answers the rest."


def warnings(active: ActiveTakeover, totals: Sequence[DailyTotal]) -> list[str]:
    found = [active.guard.alarm] if active.guard.alarm and active.takeover.mode == "shadow" else []
    latest: Counter[str] = Counter()
    for total in totals:
        latest[total.route] += total.calls if total.day == totals[-1].day else 0
    for route, (min_share, cause) in _ROUTE_WARNINGS.items():
        if latest[route] > min_share * latest.total():
            found.append(f"{latest[route]:,} of the latest day's calls went to {active.takeover.model} because {cause}")
    return found


def _money(prices: Prices, totals: Sequence[DailyTotal]) -> tuple[float, float]:
    """What the model would have charged for the kept calls, and what the engine cost."""
    avoided = sum(token_cents(prices, one.model, one.prompt_tokens, one.completion_tokens) for one in totals)
    return avoided, sum(one.seconds for one in totals) / 3600 * prices.compute_cents_per_hour


def _days(
    prices: Prices, totals: Sequence[DailyTotal], spending: Mapping[date, float], kept: Mapping[date, list[Audit]]
) -> list[Day]:
    """A day with costs and no calls is among them, so that the savings add up to the whole."""
    by_day: dict[date, list[DailyTotal]] = defaultdict(list)
    for total in totals:
        by_day[total.day].append(total)
    days = []
    for day in sorted({*by_day, *(day for day, cents in spending.items() if cents)}):
        calls, (avoided, serving) = _by_route(by_day[day]), _money(prices, by_day[day])
        saved = round(avoided - serving - spending.get(day, 0), 4)
        days.append(Day(day, calls.total(), calls["kept"], calls["audit"], _error_rate(kept.get(day, [])), saved))
    return days


def _by_route(totals: Sequence[DailyTotal]) -> Counter[str]:
    calls: Counter[str] = Counter()
    for total in totals:
        calls[total.route] += total.calls
    return calls


def _error_rate(among: Sequence[Audit]) -> float | None:
    return _ratio(sum(audit.wrong is True for audit in among), sum(audit.wrong is not None for audit in among))


def _ratio(part: int, whole: int) -> float | None:
    return part / whole if whole else None
