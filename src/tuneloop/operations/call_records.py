"""What one call leaves behind: its form in the spool, and how it is saved exactly once."""

import json
import logging
import secrets
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, fields, replace
from datetime import datetime
from itertools import groupby
from typing import Any

import sqlalchemy as sa

from tuneloop.base import metrics
from tuneloop.base.errors import Unavailable
from tuneloop.samples import capture, duplicate_calls, missed_calls
from tuneloop.samples.capture import SampleRows
from tuneloop.store.database import Connection, Database
from tuneloop.store.queries import from_json
from tuneloop.store.tables import pipelines, saved_calls, workspaces
from tuneloop.takeover import daily_totals
from tuneloop.takeover.daily_totals import RoutedCall

Miss = tuple[str, str, str]  # A workspace's ID, a slug and a reason.

_BYTES_BESIDE_THE_TEXT = 2000
_NOTE_SAVED = sa.text(
    "INSERT INTO saved_calls (run, up_to) VALUES (:run, :up_to) ON CONFLICT (run) DO UPDATE SET up_to = excluded.up_to"
)

_log = logging.getLogger(__name__)


@dataclass(frozen=True, slots=True)
class CallRecord:
    number: int  # In its server's run. Entries are saved in this order.
    at: datetime
    sample: SampleRows | None
    routing: RoutedCall | None
    misses: list[tuple[Miss, int]]

    @property
    def size(self) -> int:
        """Roughly, in bytes. A sample's text is kept twice: as it is, and folded for searching."""
        row = self.sample.sample if self.sample else {"prompt_bytes": 0, "answer_bytes": 0}
        return _BYTES_BESIDE_THE_TEXT + 2 * int(row["prompt_bytes"] + row["answer_bytes"])


def encode(entry: CallRecord) -> bytes:
    """A mark, then JSON in which a time is `{mark: text}`. The mark is random, so no sample's own JSON has it."""
    mark = secrets.token_hex(8)

    def plain(value: Any) -> Any:
        if isinstance(value, datetime):
            return {mark: value.isoformat()}
        return {field.name: getattr(value, field.name) for field in fields(value)}

    return f"{mark} {json.dumps(entry, default=plain, separators=(',', ':'))}".encode()


def decode(record: bytes) -> CallRecord:
    mark, _, text = record.decode().partition(" ")
    value = json.loads(text, object_hook=lambda found: datetime.fromisoformat(found[mark]) if mark in found else found)
    return from_json(CallRecord, value)


def save(db: Database, run: str, entries: Sequence[CallRecord], timeout: float) -> None:
    """For entries that have never been tried."""
    with db.writing(durable=False, timeout=timeout) as conn:
        saved = _insert(conn, entries)
        conn.execute(_NOTE_SAVED, {"run": run, "up_to": entries[-1].number})
    metrics.calls_saved.inc(saved)


def save_late(db: Database, run: str, entries: Sequence[CallRecord], timeout: float) -> None:
    """For entries that may have been saved already. One that the database will never take holds up no other."""
    try:
        _save_those_left(db, run, entries, timeout)
    except (Unavailable, sa.exc.OperationalError, OSError, MemoryError):
        raise
    except Exception as error:
        if len(entries) > 1:
            for entry in entries:
                save_late(db, run, [entry], timeout)
            return
        _log.error("A sample could not be saved: %s", type(error).__name__)  # Its words might quote the text.
        _save_those_left(db, run, [_as_miss(entries[0])], timeout)
        metrics.calls_not_saved.labels("incomplete").inc()


def _save_those_left(db: Database, run: str, entries: Sequence[CallRecord], timeout: float) -> None:
    # Durable, since the spool's copy is removed next.
    with db.writing(timeout=timeout) as conn:
        up_to = conn.execute(sa.select(saved_calls.c.up_to).where(saved_calls.c.run == run)).scalar() or 0
        left = []
        for entry in entries:
            if entry.number > up_to:
                left.append(entry)
                up_to = entry.number
        there = set(conn.execute(sa.union_all(sa.select(workspaces.c.id), sa.select(pipelines.c.id))).scalars())
        saved = _insert(conn, _still_wanted(conn, left, there))
        conn.execute(_NOTE_SAVED, {"run": run, "up_to": up_to})
    metrics.calls_saved.inc(saved)
    if dropped := sum(one.sample.sample["workspace_id"] not in there for one in left if one.sample):
        metrics.calls_not_saved.labels("no_pipeline").inc(dropped)
        _log.warning("Waiting calls were dropped, since their workspace is not in this database: %d", dropped)


def _still_wanted(conn: Connection, entries: list[CallRecord], there: set[str]) -> list[CallRecord]:
    """A deletion since the call holds. A restore since then may have brought its sample, or taken its pipeline."""
    ids = [one.sample.id for one in entries if one.sample]
    known = duplicate_calls.stored(conn, ids).keys() | duplicate_calls.deleted(conn, ids)
    wanted = []
    for one in entries:
        new = one.sample and one.sample.id not in known and one.sample.sample["workspace_id"] in there
        routed = one.routing and one.routing.pipeline_id in there
        wanted.append(replace(one, sample=one.sample if new else None, routing=one.routing if routed else None))
    return wanted


def _insert(conn: Connection, entries: Sequence[CallRecord]) -> int:
    """Returns how many samples were new."""
    saved = 0
    for _, of_a_day in groupby(entries, lambda entry: entry.at.date()):
        some = list(of_a_day)
        new_ids = capture.insert(conn, [one.sample for one in some if one.sample])
        routed = [(one.routing, one.sample.id if one.sample else None) for one in some if one.routing]
        daily_totals.record(conn, routed, new_ids, some[-1].at)
        misses: Counter[Miss] = Counter()
        for one in some:
            misses.update(dict(one.misses))
        missed_calls.count(conn, misses, some[-1].at)
        saved += len(new_ids)
    return saved


def _as_miss(entry: CallRecord) -> CallRecord:
    if entry.sample is None:
        return replace(entry, routing=None, misses=[])
    miss = (entry.sample.sample["workspace_id"], entry.sample.sample["source"], "incomplete")
    return replace(entry, sample=None, misses=list((Counter(dict(entry.misses)) + Counter([miss])).items()))
