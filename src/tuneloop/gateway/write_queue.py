"""The gateway's one writer. Calls that end while it commits go into its next commit together.

What the database does not take soon goes to the spool, and is saved from there, oldest first. What neither takes waits
in memory.
"""

import asyncio
import logging
import time
from collections import Counter, deque
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from dataclasses import dataclass
from typing import Any

from tuneloop.base import clock, metrics
from tuneloop.base.errors import Unavailable
from tuneloop.operations import call_records
from tuneloop.operations.call_records import Entry, Miss
from tuneloop.samples.capture import SampleRows
from tuneloop.store.database import Database
from tuneloop.store.pending_calls import PendingCalls
from tuneloop.store.spool import FILE_BYTES, SpoolFile
from tuneloop.takeover.daily_totals import RoutedCall

PATIENCE_SECONDS = 1.0  # A call waits this long for the database,
LONGEST_WAIT_SECONDS = 2.0  # and this long for the database and the spool together.
MAX_BYTES_IN_MEMORY = 64 * 2**20
MAX_UNWRITTEN_SLUGS = 1000
OTHER_SLUGS = "(others)"

_RETRY_SECONDS = 0.25
_CLOSING_SECONDS = 10

_log = logging.getLogger(__name__)


@dataclass(slots=True)
class _Waiting:
    entry: Entry
    since: float
    done: asyncio.Future[None]
    tried: bool = False
    written: bool = False
    held: bool = False  # Its caller has gone on, so only the limit on memory keeps such calls from piling up.

    def release(self) -> None:
        if not self.done.done():
            self.done.set_result(None)


class _Lane:
    """Writes to one place, one at a time, on a thread of its own: a disk or a database can hang."""

    def __init__(self, name: str, woken: asyncio.Event) -> None:
        self.group: list[_Waiting] = []
        self.failing = False
        self._name, self._woken = name, woken
        self._thread = ThreadPoolExecutor(1, name)
        self._write: asyncio.Future[None] | None = None
        self._retry_at = 0.0

    @property
    def busy(self) -> bool:
        return self._write is not None

    @property
    def ready(self) -> bool:
        return not self.busy and time.monotonic() >= self._retry_at

    def start(self, group: list[_Waiting], write: Callable[..., None], *arguments: Any) -> None:
        self.group = group
        for waiting in group:
            waiting.tried = True
        self._write = asyncio.get_running_loop().run_in_executor(self._thread, write, *arguments)
        self._write.add_done_callback(lambda _: self._woken.set())

    def finished(self) -> list[_Waiting] | None:
        """The group of a write that has ended, once. It is empty if the write failed."""
        if self._write is None or not self._write.done():
            return None
        error, group = self._write.exception(), self.group
        self._write, self.group = None, []
        if error and not self.failing:
            _log.warning("Calls are waiting to be saved, since the %s does not take them: %s", self._name, _why(error))
        self.failing = error is not None
        self._retry_at = time.monotonic() + _RETRY_SECONDS if error else 0
        return [] if error else group

    def close(self) -> None:
        self._thread.shutdown(wait=False)


class WriteQueue:
    def __init__(self, db: Database, unsaved: PendingCalls) -> None:
        self._db, self._unsaved, self._spool = db, unsaved, unsaved.spool
        self._waiting: deque[_Waiting] = deque()  # Those in neither the database nor the spool, oldest first.
        self._timed: deque[_Waiting] = deque()  # Those whose callers have not been let go.
        self._bytes_in_memory = 0
        self._misses: Counter[Miss] = Counter()
        self._woken = asyncio.Event()
        self._close_by: float | None = None
        self._loop = asyncio.get_running_loop()
        self._saving, self._spooling = _Lane("database", self._woken), _Lane("spool", self._woken)
        self._spool.adopt()
        self._writer = asyncio.create_task(self._write_until_closed())

    async def record(
        self, misses: Sequence[Miss], sample: SampleRows | None, if_lost: Sequence[Miss], routing: RoutedCall | None
    ) -> bool:
        """Counts `misses` and saves `sample`, now or later. False if there is no room; `if_lost` is then counted."""
        self._count(misses)
        if not self._has_room():
            self._count(if_lost)
            return False
        waiting = self._enqueue(sample, routing)
        try:
            await waiting.done
        except asyncio.CancelledError:
            self._let_go(waiting)
            raise
        return True

    async def close(self) -> None:
        self._close_by = time.monotonic() + _CLOSING_SECONDS
        if self._misses:
            self._enqueue(None, None)
        self._woken.set()
        await self._writer
        self._saving.close()
        self._spooling.close()

    def _has_room(self) -> bool:
        return not self._spool.full and self._bytes_in_memory < MAX_BYTES_IN_MEMORY

    def _count(self, misses: Sequence[Miss]) -> None:
        for miss in misses:
            workspace_id, _, reason = miss
            metrics.calls_not_saved.labels(reason).inc()
            # Only callers make up slugs, and so only these can grow without end.
            crowded = reason == "no_pipeline" and miss not in self._misses and len(self._misses) >= MAX_UNWRITTEN_SLUGS
            self._misses[(workspace_id, OTHER_SLUGS, reason) if crowded else miss] += 1

    def _enqueue(self, sample: SampleRows | None, routing: RoutedCall | None) -> _Waiting:
        self._unsaved.newest += 1
        entry = Entry(self._unsaved.newest, clock.now(), sample, routing, list(self._misses.items()))
        self._misses.clear()
        self._waiting.append(waiting := _Waiting(entry, time.monotonic(), self._loop.create_future()))
        self._timed.append(waiting)
        self._woken.set()
        return waiting

    async def _write_until_closed(self) -> None:
        while True:
            self._woken.clear()
            self._advance()
            # If the database is away, the next start goes on with the spool.
            idle = not (self._waiting or self._saving.busy or self._spooling.busy)
            if self._close_by and (idle or time.monotonic() > self._close_by):
                break
            timer = self._loop.call_later(_RETRY_SECONDS, self._woken.set)
            await self._woken.wait()
            timer.cancel()
        if self._waiting:
            _log.error("Neither the database nor the spool took %d calls before the end.", len(self._waiting))

    def _advance(self) -> None:
        for lane in (self._saving, self._spooling):
            if (written := lane.finished()) is not None:
                self._unsaved.failed_writes += lane is self._saving and lane.failing
                self._remove(written)
        if self._misses and self._has_room():
            self._let_go(self._enqueue(None, None))
        if self._saving.ready:
            self._start_saving()
        if self._waiting and self._spooling.ready and self._should_spool():
            group = self._next_group()
            self._unsaved.let_go = max(self._unsaved.let_go, group[-1].entry.number)
            self._spooling.start(group, self._append, [one.entry for one in group])
        self._release_overdue()
        oldest = [group[0].entry.number for group in (self._waiting, self._spooling.group) if group]
        self._unsaved.stored = min(oldest, default=self._unsaved.newest + 1) - 1

    def _start_saving(self) -> None:
        # Someone who waits to read learns soon that the database is still locked.
        timeout = _RETRY_SECONDS if self._saving.failing else max(_RETRY_SECONDS, PATIENCE_SECONDS)
        if self._spool.files:
            self._saving.start([], self._drain, self._spool.files[0], timeout)
        elif self._waiting:
            group = self._next_group()
            save = call_records.save_late if group[0].tried else call_records.save
            self._saving.start(group, save, self._db, self._spool.run, [one.entry for one in group], timeout)

    def _should_spool(self) -> bool:
        """Behind the spool's last file, calls wait: or steady traffic would keep it from ever being empty."""
        overdue = time.monotonic() - self._waiting[0].since >= PATIENCE_SECONDS
        return overdue or self._saving.failing or len(self._spool.files) > 1

    def _next_group(self) -> list[_Waiting]:
        group, size = [], 0
        for waiting in self._waiting:
            group.append(waiting)
            if (size := size + waiting.entry.size) >= FILE_BYTES:
                break
        return group

    def _remove(self, written: list[_Waiting]) -> None:
        while written and self._waiting and self._waiting[0].entry.number <= written[-1].entry.number:
            waiting = self._waiting.popleft()
            waiting.written = True
            waiting.release()
            if waiting.held:
                self._bytes_in_memory -= waiting.entry.size
                self._unsaved.in_memory -= 1
        if not self._waiting:
            self._spooling.failing = False  # In the next outage, calls give the spool its chance.

    def _release_overdue(self) -> None:
        nowhere = self._saving.failing and self._spooling.failing
        overdue = time.monotonic() - (0 if nowhere else LONGEST_WAIT_SECONDS - _RETRY_SECONDS)
        while self._timed and (self._timed[0].written or self._timed[0].since <= overdue):
            self._let_go(self._timed.popleft())

    def _let_go(self, waiting: _Waiting) -> None:
        if not (waiting.written or waiting.held):
            waiting.held = True
            self._bytes_in_memory += waiting.entry.size
            self._unsaved.in_memory += 1
            self._unsaved.let_go = max(self._unsaved.let_go, waiting.entry.number)
            waiting.release()

    def _append(self, some: list[Entry]) -> None:
        self._spool.append([call_records.encode(entry) for entry in some])

    def _drain(self, file: SpoolFile, timeout: float) -> None:
        records, damaged = self._spool.read(file)
        whole = []
        for record in records:
            with suppress(ValueError):
                whole.append(call_records.decode(record))
        if whole:
            call_records.save_late(self._db, file.run, whole, timeout)
        self._spool.remove(file, damaged + len(records) - len(whole))


def _why(error: BaseException) -> str:
    """Another error's words might quote a sample."""
    if isinstance(error, Unavailable):
        return error.message
    return error.strerror if isinstance(error, OSError) and error.strerror else type(error).__name__
