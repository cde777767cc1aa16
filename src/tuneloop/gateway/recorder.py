"""The gateway's one writer. Samples that come while it commits go into its next commit together."""

import asyncio
import logging
import time
from collections import Counter
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from dataclasses import dataclass

from tuneloop import metrics
from tuneloop.errors import Unavailable
from tuneloop.samples import capture, missed
from tuneloop.samples.capture import Prepared
from tuneloop.store.database import Database
from tuneloop.takeover import ledger
from tuneloop.takeover.ledger import Routing

Miss = tuple[str, str, str]  # A workspace's ID, a slug and a reason.

PATIENCE_SECONDS = 2.0
MAX_UNWRITTEN_SLUGS = 1000
OTHER_SLUGS = "(others)"

_GRACE_SECONDS = 0.2
_SHORTEST_TRY_SECONDS = 0.1
_RETRY_SECONDS = 0.5

_log = logging.getLogger(__name__)


@dataclass(slots=True)
class _Waiting:
    sample: Prepared | None
    if_lost: Sequence[Miss]
    routing: Routing | None
    deadline: float
    committed: asyncio.Future[bool]

    def release(self, committed: bool) -> None:
        if not self.committed.done():
            self.committed.set_result(committed)


class Recorder:
    def __init__(self, db: Database) -> None:
        self._db = db
        self._waiting: list[_Waiting] = []
        self._misses: Counter[Miss] = Counter()
        self._woken = asyncio.Event()
        self._closing = False
        self._failing = False
        self._loop = asyncio.get_running_loop()
        self._thread = ThreadPoolExecutor(1, "recorder")
        self._writer = asyncio.create_task(self._write_until_closed())

    async def record(
        self, misses: Sequence[Miss], sample: Prepared | None, if_lost: Sequence[Miss], routing: Routing | None
    ) -> bool:
        """Counts `misses` and saves `sample`. False if that was not committed in time; `if_lost` is then counted."""
        if self._waiting and self._waiting[0].deadline < time.monotonic() - PATIENCE_SECONDS:
            self._count([*misses, *if_lost])  # The writer is stuck, and samples must not pile up behind it.
            return False
        self._count(misses)
        waiting = _Waiting(sample, if_lost, routing, time.monotonic() + PATIENCE_SECONDS, self._loop.create_future())
        self._waiting.append(waiting)
        self._woken.set()
        return await waiting.committed

    async def close(self) -> None:
        self._closing = True
        self._woken.set()
        await self._writer
        self._thread.shutdown()

    def _count(self, misses: Sequence[Miss]) -> None:
        for miss in misses:
            workspace_id, _, reason = miss
            metrics.calls_not_saved.labels(reason).inc()
            # Only callers make up slugs, and so only these can grow without end.
            crowded = reason == "no_pipeline" and miss not in self._misses and len(self._misses) >= MAX_UNWRITTEN_SLUGS
            self._misses[(workspace_id, OTHER_SLUGS, reason) if crowded else miss] += 1

    async def _write_until_closed(self) -> None:
        while self._waiting or not self._closing:
            if self._waiting:
                await self._write_group()
                continue
            self._woken.clear()
            with suppress(TimeoutError):
                async with asyncio.timeout(_RETRY_SECONDS if self._misses else None):
                    await self._woken.wait()
            if self._misses and not self._waiting:
                await self._commit([], timeout=0)
        if self._misses:
            await self._commit([], PATIENCE_SECONDS)

    async def _write_group(self) -> None:
        group = self._waiting.copy()
        deadline = group[0].deadline
        committed = await self._commit(group, max(0, deadline - time.monotonic()))
        if not committed:
            # A lock uses up the time-out, and those who came later can wait on. A full disk fails at once, for all.
            horizon = time.monotonic() + _SHORTEST_TRY_SECONDS
            if deadline < horizon:
                group = [waiting for waiting in group if waiting.deadline < horizon]
            for waiting in group:
                self._count(waiting.if_lost)
            await self._commit([], timeout=0)  # A count may fit where a sample did not.
        for waiting in group:
            waiting.release(committed)
        del self._waiting[: len(group)]

    async def _commit(self, group: list[_Waiting], timeout: float) -> bool:
        misses, self._misses = self._misses, Counter()
        write = self._loop.run_in_executor(self._thread, self._write, group, misses, timeout)
        while not write.done():
            await asyncio.wait([write], timeout=_GRACE_SECONDS)
            if not write.done():
                self._release_overdue()
        if error := write.exception():
            self._misses.update(misses)
            if not self._failing:
                # Another error's words might quote a sample.
                why = error.message if isinstance(error, Unavailable) else type(error).__name__
                _log.warning("Calls are answered but not saved: %s", why)
            self._failing = True
            return False
        self._failing = self._failing and not any(waiting.sample for waiting in group)
        return True

    def _release_overdue(self) -> None:
        """The lock's time-out does not cover a disk that hangs. These samples are still saved or counted, but later."""
        overdue = time.monotonic() - _GRACE_SECONDS
        for waiting in self._waiting:
            if waiting.deadline < overdue:
                waiting.release(False)

    def _write(self, group: list[_Waiting], misses: Counter[Miss], timeout: float) -> None:
        with self._db.writing(quiet=True, timeout=timeout) as conn:
            new_ids = capture.insert(conn, [one.sample for one in group if one.sample])
            ledger.record(
                conn, [(one.routing, one.sample.id if one.sample else None) for one in group if one.routing], new_ids
            )
            missed.count(conn, misses)
        metrics.calls_saved.inc(len(new_ids))
