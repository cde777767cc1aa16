"""Where each call to a takeover went, added up by day."""

from collections import Counter, defaultdict
from collections.abc import Collection, Iterable, Sequence
from dataclasses import dataclass, field, fields
from datetime import date, datetime
from typing import Literal

import sqlalchemy as sa

from tuneloop.providers.formats.usage import Usage
from tuneloop.store.database import Connection
from tuneloop.store.queries import day_number, day_of, upsert
from tuneloop.store.tables import routed_calls, spending
from tuneloop.takeover import adoptions, audits, causes

# `kept` by the version; an `audit`; or the reason that the model answered.
Route = Literal[
    "kept",
    "audit",
    "source_off",
    "no_version",
    "shadow",
    "no_threshold",
    "changed_context",
    "unfamiliar",
    "unsure",
    "unsupported",
    "engine",
    "cut_off",
    "malformed",
]


@dataclass(frozen=True, slots=True)
class RoutedCall:
    """Who answered one call to a takeover, and why."""

    pipeline_id: str
    slug: str
    model: str
    route: Route
    seconds: float = 0  # That the version spent on it.
    prompt_tokens: int = 0  # These two are of a kept call, as the version counts them.
    completion_tokens: int = 0
    cause: str = ""  # Why it was `unsupported`.
    adopted: bool = False
    usage: Usage = field(default_factory=Usage)  # As reported by whichever model answered.
    request_bytes: int = 0


@dataclass(frozen=True, slots=True)
class NearMiss:
    """A call that named no pipeline, and had most of one's template without fitting it. It is not among its calls."""

    pipeline_id: str
    lacks: list[str]  # The IDs of passages.


@dataclass(frozen=True)
class Metered:
    """Sums over the calls whose usage was reported. The last three relate a prompt's tokens to its request's size."""

    calls: int = 0
    prompt_tokens: int = 0
    completion_tokens: int = 0
    cache_read_tokens: int = 0
    cache_write_tokens: int = 0
    reasoning_tokens: int = 0
    bytes: int = 0
    bytes_squared: int = 0
    bytes_times_tokens: int = 0

    @classmethod
    def of(cls, calls: Iterable[RoutedCall]) -> "Metered":
        rows = []
        for call in calls:
            usage, size = call.usage, call.request_bytes
            if (prompt := usage.prompt_tokens) and usage.completion_tokens is not None:
                parts = usage.cache_read_tokens, usage.cache_write_tokens, usage.reasoning_tokens
                rows.append((1, prompt, usage.completion_tokens, *parts, size, size * size, size * prompt))
        return cls(*map(sum, zip(*rows, strict=True)))

    def __add__(self, other: "Metered") -> "Metered":
        return Metered(*(amount + getattr(other, name) for name, amount in vars(self).items()))


@dataclass(frozen=True)
class DailyTotal:
    day: date
    model: str
    route: Route
    calls: int
    seconds: float
    prompt_tokens: int
    completion_tokens: int
    metered: Metered  # Empty for the days before schema 0003.
    service_tier: str | None  # Of the latest of those calls.


def record(
    conn: Connection, routed: Sequence[tuple[RoutedCall, str | None]], new_sample_ids: Collection[str], at: datetime
) -> None:
    """Each call comes with the ID of its sample, if it has one."""
    if not routed:
        return
    new, groups = set(new_sample_ids), defaultdict(list)
    drawn = {
        sample_id: one.pipeline_id
        for one, sample_id in routed
        if one.route == "audit" and sample_id and sample_id in new
    }
    audits.add(conn, drawn)
    for one, _ in routed:
        groups[one.pipeline_id, one.model, one.route].append(one)
    day = causes.midnight(at)
    for (pipeline_id, model, route), calls in groups.items():
        sums = {
            name: sum(getattr(one, name) for one in calls) for name in ("seconds", "prompt_tokens", "completion_tokens")
        }
        sums["calls"] = len(calls)
        metered = Metered.of(calls)
        sums |= {f"metered_{name}": float(amount) for name, amount in vars(metered).items()}
        latest = {"service_tier": calls[-1].usage.service_tier} if metered.calls else {}
        row = {"pipeline_id": pipeline_id, "day": day, "model": model, "route": route, **sums, **latest}
        added = {name: routed_calls.c[name] + amount for name, amount in sums.items()}
        upsert(conn, routed_calls, row, **added, **latest)
        if route == "unsupported":
            causes.add(conn, pipeline_id, "unsupported", Counter(one.cause or causes.OTHERS for one in calls), at)
        if adopted := sum(one.adopted for one in calls):
            adoptions.count_calls(conn, pipeline_id, adopted)


def record_near_misses(conn: Connection, misses: Sequence[NearMiss], at: datetime) -> None:
    lacked: dict[str, Counter[str]] = defaultdict(Counter)
    for miss in misses:
        lacked[miss.pipeline_id].update([causes.ANY, *miss.lacks])
    for pipeline_id, calls in lacked.items():
        causes.add(conn, pipeline_id, "near_miss", calls, at)


def totals(conn: Connection, pipeline_id: str) -> list[DailyTotal]:
    """Oldest first."""
    rows = conn.execute(
        routed_calls.select().where(routed_calls.c.pipeline_id == pipeline_id).order_by(routed_calls.c.day)
    )
    return [
        DailyTotal(
            row.day.date(),
            row.model,
            row.route,
            row.calls,
            row.seconds,
            row.prompt_tokens,
            row.completion_tokens,
            Metered(*(round(getattr(row, f"metered_{one.name}")) for one in fields(Metered))),
            row.service_tier,
        )
        for row in rows
    ]


def spent_by_day(conn: Connection, pipeline_id: str) -> dict[date, float]:
    """The cents that trainings, tests and audits cost."""
    day = day_number(spending.c.at).label("day")
    query = sa.select(day, sa.func.sum(spending.c.cents)).where(spending.c.pipeline_id == pipeline_id).group_by(day)
    return {day_of(number): cents for number, cents in conn.execute(query)}
