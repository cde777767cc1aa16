"""Recognises a traced call that is saved already: by the gateway, or from a second instrumentation.

Such copies share no ID, so they are known by their messages, their answer and their time.
"""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import replace
from datetime import datetime, timedelta
from typing import NamedTuple

import sqlalchemy as sa

from tuneloop.samples.capture import SampleRows
from tuneloop.store.database import Connection
from tuneloop.store.queries import batches
from tuneloop.store.tables import sample_texts, samples

# The gateway's clock is not the app's, and an exporter sends its spans some time after they end.
_GATEWAY_SLACK = timedelta(minutes=5)
_TRACE_SLACK = timedelta(seconds=1)
_MAX_COMPARED = 100

_Key = tuple[str, str, str]  # A workspace's ID, and the keys of the messages and of the answer.


class _Saved(NamedTuple):
    id: str
    source: str
    created_at: datetime
    traced_by: str | None
    logged_time: str | None
    latency_ms: int | None

    @property
    def period(self) -> tuple[datetime, datetime] | None:
        began = datetime.fromisoformat(self.logged_time) if self.logged_time else None
        return (began, began + timedelta(milliseconds=self.latency_ms or 0)) if began else None


def is_traced(rows: SampleRows | None) -> bool:
    return rows is not None and "traced_by" in rows.text["content"]


def link(conn: Connection, arriving: Sequence[SampleRows]) -> Sequence[SampleRows]:
    """Marks each copy as a repeat of the earlier sample, so that its own ID becomes an alias of that one."""
    keys = {_key(rows) for rows in arriving if is_traced(rows)}
    if not keys:
        return arriving
    earlier: dict[_Key, list[_Saved]] = defaultdict(list, _stored(conn, keys))
    linked = []
    for rows in arriving:
        content, alike = rows.text["content"], earlier[_key(rows)]
        logged = content.get("traced_by"), content.get("logged_time"), content.get("latency_ms")
        new = _Saved(rows.id, rows.sample["source"], rows.sample["created_at"], *logged)
        first = next((old for old in alike[-_MAX_COMPARED:] if _is_copy(new, old)), None)
        linked.append(replace(rows, repeatable=True, repeat_id=first.id) if first else rows)
        if not first:
            alike.append(new)
    return linked


def _is_copy(new: _Saved, old: _Saved) -> bool:
    mine, theirs = new.period, old.period
    if not new.traced_by:
        return False
    if not old.traced_by:
        return any(abs(old.created_at - at) <= _GATEWAY_SLACK for at in (new.created_at, *(mine or ())))
    if old.source != new.source or old.traced_by == new.traced_by or not (mine and theirs):
        return False
    return mine[0] <= theirs[1] + _TRACE_SLACK and theirs[0] <= mine[1] + _TRACE_SLACK


def _stored(conn: Connection, keys: set[_Key]) -> Iterator[tuple[_Key, list[_Saved]]]:
    """The newest samples with each key, oldest first. Most prompts are new, and one query rules those out."""
    known: set[str] = set()
    for batch in batches({turn for _, turn, _ in keys}):
        known.update(conn.scalars(sa.select(samples.c.turn_key).where(samples.c.turn_key.in_(batch)).distinct()))
    content = sample_texts.c.content
    logged = content["traced_by"].as_string(), content["logged_time"].as_string(), content["latency_ms"].as_float()
    query = sa.select(*samples.c["id", "source", "created_at"], *logged).join_from(samples, sample_texts)
    query = query.where(samples.c.origin == "captured").order_by(samples.c.seq.desc()).limit(_MAX_COMPARED)
    for key in keys:
        if key[1] in known:
            same = (a == b for a, b in zip(samples.c["workspace_id", "turn_key", "given_key"], key, strict=True))
            yield key, [_Saved._make(row) for row in conn.execute(query.where(*same))][::-1]


def _key(rows: SampleRows) -> _Key:
    return rows.sample["workspace_id"], rows.sample["turn_key"], rows.sample["given_key"]
