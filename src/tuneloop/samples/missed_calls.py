"""Counts of the gateway's calls that were meant to be saved and were not."""

from collections.abc import Mapping
from dataclasses import dataclass
from datetime import datetime, timedelta

import sqlalchemy as sa

from tuneloop.base import clock
from tuneloop.store.database import Connection
from tuneloop.store.queries import upsert
from tuneloop.store.tables import missed_calls

DAYS = 7
MAX_LISTED = 100


@dataclass(frozen=True)
class Missed:
    """How many calls to one pipeline went unsaved for one reason."""

    slug: str
    reason: str
    calls: int
    last_at: datetime


def count(conn: Connection, misses: Mapping[tuple[str, str, str], int], at: datetime) -> None:
    """Adds calls, given by workspace ID, slug and reason."""
    for (workspace_id, slug, reason), calls in misses.items():
        row = {"workspace_id": workspace_id, "slug": slug, "reason": reason, "day": _midnight(at)}
        upsert(
            conn, missed_calls, row | {"calls": calls, "last_at": at}, calls=missed_calls.c.calls + calls, last_at=at
        )


def recent(conn: Connection, workspace_id: str) -> list[Missed]:
    names, calls = (missed_calls.c.slug, missed_calls.c.reason), sa.func.sum(missed_calls.c.calls).cast(sa.BigInteger)
    query = (
        sa.select(*names, calls, sa.func.max(missed_calls.c.last_at))
        .where(missed_calls.c.workspace_id == workspace_id, missed_calls.c.day >= _first_day())
        .group_by(*names)
        .order_by(calls.desc(), *names)
        .limit(MAX_LISTED)
    )
    return [Missed(*row) for row in conn.execute(query)]


def prune(conn: Connection) -> None:
    conn.execute(missed_calls.delete().where(missed_calls.c.day < _first_day()))


def _first_day() -> datetime:
    return _midnight(clock.now()) - timedelta(days=DAYS - 1)


def _midnight(moment: datetime) -> datetime:
    return moment.replace(hour=0, minute=0, second=0, microsecond=0)
