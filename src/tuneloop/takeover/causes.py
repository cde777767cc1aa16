"""Why calls were `unsupported`, and what near misses lacked, counted by day. None of it is a call's text."""

from collections import Counter
from collections.abc import Mapping
from dataclasses import dataclass
from datetime import datetime
from typing import Literal

import sqlalchemy as sa

from tuneloop.store.database import Connection
from tuneloop.store.queries import upsert
from tuneloop.store.tables import route_causes

Counted = Literal["unsupported", "near_miss"]

OTHERS = "others"
ANY = ""  # Every near miss is counted under this, and under each passage that it lacked.
MAX_UNSUPPORTED = 20  # Causes a day. Callers name their own parameters, and so could make up any number.


@dataclass(frozen=True)
class Tally:
    calls: Counter[str]  # By cause.
    last_at: datetime | None


def add(conn: Connection, pipeline_id: str, route: Counted, calls: Mapping[str, int], at: datetime) -> None:
    key = {"pipeline_id": pipeline_id, "day": midnight(at), "route": route}
    known = set(conn.execute(sa.select(route_causes.c.cause).filter_by(**key)).scalars())
    for cause, amount in calls.items():
        crowded = route == "unsupported" and cause not in known and len(known) >= MAX_UNSUPPORTED
        known.add(stored_as := OTHERS if crowded else cause)
        row = key | {"cause": stored_as, "calls": amount, "last_at": at}
        upsert(conn, route_causes, row, calls=route_causes.c.calls + amount, last_at=at)


def tally(conn: Connection, pipeline_id: str, route: Counted, since: datetime | None = None) -> Tally:
    """From the day of `since` on."""
    columns = route_causes.c
    query = sa.select(columns.cause, sa.func.sum(columns.calls), sa.func.max(columns.last_at))
    query = query.where(columns.pipeline_id == pipeline_id, columns.route == route).group_by(columns.cause)
    rows = conn.execute(query.where(columns.day >= midnight(since)) if since else query).all()
    return Tally(Counter({cause: int(calls) for cause, calls, _ in rows}), max((row[2] for row in rows), default=None))


def commonest(calls: Counter[str]) -> dict[str, int]:
    """The commonest causes first, and the rest together."""
    shown = Counter(dict(calls.most_common(MAX_UNSUPPORTED)))
    return dict(shown + Counter({OTHERS: calls.total() - shown.total()}))


def forget(conn: Connection, pipeline_id: str, route: Counted) -> None:
    conn.execute(route_causes.delete().filter_by(pipeline_id=pipeline_id, route=route))


def midnight(at: datetime) -> datetime:
    return datetime.combine(at, datetime.min.time(), at.tzinfo)
