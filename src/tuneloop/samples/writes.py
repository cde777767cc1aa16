"""Every write to the `samples` table goes through here, which keeps the tallies and the journal in step with it.

Samples are of one kind when they agree on all the `TRAITS`, which are what people filter by. An installation has
few kinds, so `counts` adds up their tallies and reads no sample.
"""

import hashlib
from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from datetime import datetime
from functools import lru_cache
from operator import itemgetter
from typing import Any

import sqlalchemy as sa

from tuneloop.samples import journal
from tuneloop.store.database import Connection
from tuneloop.store.queries import adding_to
from tuneloop.store.tables import sample_group_hours, sample_groups, samples

TRAITS = [column.name for column in sample_groups.columns if column.name not in ("id", "samples")]

_traits_of = itemgetter(*TRAITS)
_TALLIED = sa.select(samples.c.seq, samples.c.created_at, *(samples.c[name] for name in TRAITS))
_ADD_TO_KIND, _ADD_TO_HOUR = adding_to(sample_groups, "samples"), adding_to(sample_group_hours, "samples")


def insert(conn: Connection, rows: Sequence[Mapping[str, Any]]) -> None:
    if rows:
        conn.execute(samples.insert(), [{**row, "kind": _id_of(_traits_of(row))} for row in rows])
        _tally(conn, added=rows)
        journal.note_new(conn, rows[0]["id"], rows[-1]["id"])


def update(conn: Connection, sample_id: str, columns: Mapping[str, Any]) -> None:
    """A sample that is gone is passed over."""
    if found := conn.execute(_TALLIED.where(samples.c.id == sample_id).with_for_update()).first():
        before = found._asdict()
        after = {**before, **columns}
        conn.execute(samples.update().where(samples.c.seq == found.seq), {**columns, "kind": _id_of(_traits_of(after))})
        _tally(conn, added=[after], removed=[before])
        journal.note(conn, [found.seq])


def delete(conn: Connection, sample_ids: Sequence[str]) -> None:
    named = samples.c.id.in_(sample_ids)
    gone = [row._asdict() for row in conn.execute(_TALLIED.where(named).with_for_update())]
    conn.execute(samples.delete().where(named))
    _tally(conn, removed=gone)
    journal.note(conn, [row["seq"] for row in gone])


def sources(conn: Connection) -> list[tuple[str, str]]:
    """The workspace and the name of each source that has samples."""
    return [
        (row[0], row[1])
        for row in conn.execute(sa.select(sample_groups.c.workspace_id, sample_groups.c.source).distinct())
    ]


def hour_of(moment: datetime) -> datetime:
    return moment.replace(minute=0, second=0, microsecond=0)


@lru_cache(maxsize=256)
def _id_of(traits: tuple[Any, ...]) -> int:
    """A digest, so that a write needs no look-up."""
    return int.from_bytes(hashlib.blake2b(ascii(traits).encode(), digest_size=8).digest(), signed=True)


def _tally(
    conn: Connection, added: Iterable[Mapping[str, Any]] = (), removed: Iterable[Mapping[str, Any]] = ()
) -> None:
    by_kind: Counter[tuple[Any, ...]] = Counter()
    by_hour: Counter[tuple[int, datetime]] = Counter()
    for change, rows in ((1, added), (-1, removed)):
        for row in rows:
            traits = _traits_of(row)
            by_kind[traits] += change
            by_hour[_id_of(traits), hour_of(row["created_at"])] += change
    of_kinds = [dict(zip(TRAITS, traits, strict=True), id=_id_of(traits), samples=n) for traits, n in by_kind.items()]
    of_hours: list[dict[str, Any]] = [{"kind": kind, "hour": hour, "samples": n} for (kind, hour), n in by_hour.items()]
    for table, add, changes in ((sample_groups, _ADD_TO_KIND, of_kinds), (sample_group_hours, _ADD_TO_HOUR, of_hours)):
        if moved := [one for one in changes if one["samples"]]:
            conn.execute(add, moved)
        # A kind's tags and model go with its last sample.
        if fewer := [one for one in changes if one["samples"] < 0]:
            same_key = [column == sa.bindparam(column.name) for column in table.primary_key]
            conn.execute(table.delete().where(*same_key, table.c.samples == sa.literal_column("0")), fewer)
