"""What an installation does by itself, again and again. Each chore is safe to repeat or to skip."""

import logging
import threading
import time
from collections.abc import Callable, Set
from functools import lru_cache, partial

from tuneloop import webhooks
from tuneloop.base.errors import RequestError
from tuneloop.installation import Installation
from tuneloop.models.interface import Interrupted
from tuneloop.operations import erasure, pipeline_deletion, repairs, scheduling
from tuneloop.operations.heartbeat import Heartbeat
from tuneloop.pipelines import records as pipelines
from tuneloop.samples import journal, missed_calls
from tuneloop.scoring import runner, runs
from tuneloop.store import processes
from tuneloop.takeover import audit_scoring
from tuneloop.trainings import actions, history, weights
from tuneloop.trainings.planning import auto_scoring, scheduler
from tuneloop.trainings.sample_index import sync
from tuneloop.trainings.weights import WeightSync

Chore = Callable[[], object]
KeepGoing = Callable[[], bool]

# A chore rests this many times as long as it computed, so that the gateway keeps most of the process.
_REST = 10
_STOP_SECONDS = 5
_WIPE_SECONDS = 10

log = logging.getLogger(__name__)


def start_trainings(installation: Installation) -> None:
    _attempt(partial(repairs.run, installation))  # First, since wrong grades make wrong pairs.
    _for_each_pipeline(installation, scheduler.start_if_due)


def score_samples(installation: Installation, keep_going: KeepGoing = lambda: True) -> None:
    _for_each_pipeline(installation, partial(auto_scoring.score_batch, keep_going=keep_going))


def run_audits(installation: Installation, keep_going: KeepGoing = lambda: True) -> None:
    """A pipeline that is switched off goes on serving, and so is audited too."""

    def find(busy: Set[str]) -> dict[str, Chore]:
        with installation.db.reading() as conn:
            idle = [one.id for one in pipelines.everywhere(conn) if one.settings.takeover and one.id not in busy]
        due = (one for one in idle if _attempt(partial(audit_scoring.is_due, installation, one)))
        return {one: partial(_attempt, partial(audit_scoring.audit_some, installation, one, keep_going)) for one in due}

    scheduling.work_on_all(find, keep_going)


def work_on_runs(installation: Installation, keep_going: KeepGoing = lambda: True) -> None:
    def find(busy: Set[str]) -> dict[str, Chore]:
        with installation.db.reading() as conn:
            due = [run for run in runs.running(conn) if run.id not in busy]
        return {
            run.id: partial(_attempt, partial(runner.run_batch, installation, run.workspace_id, run.id, keep_going))
            for run in due
        }

    scheduling.work_on_all(find, keep_going)


def follow_samples(installation: Installation) -> journal.Position:
    """Every register, since nothing else may look at one before the journal is cut."""
    sync.sweep(installation)
    with installation.db.reading() as conn:
        for pipeline in pipelines.everywhere(conn):
            _attempt(partial(sync.catch_up, installation, conn, history.load(conn, pipeline)))
        return journal.end(conn)


def tidy(installation: Installation) -> None:
    actions.expire_overdue(installation)
    pipeline_deletion.delete_reports(installation)
    weights.sweep(installation)
    erasure.expire(installation)
    read_up_to = follow_samples(installation)
    with installation.db.writing() as conn:
        missed_calls.prune(conn)
    journal.prune(installation.db, read_up_to)
    installation.db.wipe_deleted()


class BackgroundTasks:
    def __init__(self, installation: Installation, heartbeat: Heartbeat, dispatch: Callable[[], None] | None) -> None:
        self._stopping = threading.Event()
        # Apart from tidying, so that no fault or backlog there keeps deleted text in the files.
        self._wipe: Chore = partial(installation.db.wipe_deleted, timeout=0)

        def if_leading(chore: Callable[[Installation], object]) -> Chore:
            return lambda: heartbeat.leads and chore(installation)

        def while_leading(chore: Callable[[Installation, KeepGoing], object]) -> Chore:
            """For one that may wait long for a judge."""
            return if_leading(lambda _: chore(installation, lambda: heartbeat.leads and not self._stopping.is_set()))

        every: list[tuple[float, Chore]] = [
            (processes.BEAT_SECONDS, heartbeat.beat),
            (1, WeightSync(installation, serves=heartbeat.process.serves).follow),
        ]
        # These also run as soon as their event is set.
        woken: list[tuple[float, Chore, threading.Event]] = []
        if dispatch:
            woken.append((0.5, dispatch, installation.training_queued))
        if heartbeat.process.serves:
            woken.append((1, if_leading(start_trainings), installation.import_ended))
            every.append((1, if_leading(webhooks.deliver)))
            every += [(1, while_leading(chore)) for chore in (run_audits, work_on_runs)]
            every.append((60, lambda: tidy(installation) if heartbeat.leads else follow_samples(installation)))
            every += [(1, installation.db.read_ahead), (_WIPE_SECONDS, self._wipe)]
            if installation.settings.judge.model:
                every.append((1, while_leading(score_samples)))
        woken += [(*chore, threading.Event()) for chore in every]
        self._wakes = [wake for _, _, wake in woken]
        self._threads = [threading.Thread(target=self._repeat, args=chore, daemon=True) for chore in woken]
        for thread in self._threads:
            thread.start()

    def close(self) -> None:
        self._stopping.set()
        for wake in self._wakes:
            wake.set()
        deadline = time.monotonic() + _STOP_SECONDS
        for thread in self._threads:
            thread.join(max(0, deadline - time.monotonic()))
        _attempt(self._wipe)

    def _repeat(self, seconds: float, chore: Chore, wake: threading.Event) -> None:
        while not self._stopping.is_set():
            began, cpu_before = time.monotonic(), time.thread_time()
            _attempt(chore)
            computed = time.thread_time() - cpu_before
            waited = time.monotonic() - began - computed  # For the engine, say. That was rest too.
            wake.wait(max(seconds, _REST * computed - waited))
            wake.clear()


def _for_each_pipeline(installation: Installation, chore: Callable[[Installation, str], object]) -> None:
    with installation.db.reading() as conn:
        enabled = [pipeline for pipeline in pipelines.everywhere(conn) if pipeline.settings.enabled]
    for pipeline in enabled:
        _attempt(partial(chore, installation, pipeline.id))


def _attempt(chore: Chore) -> object:
    try:
        return chore()
    except Interrupted:
        pass  # It was stopped, or the engine is closing.
    except RequestError as refusal:
        _warn_once(refusal.message, minute=int(time.monotonic() // 60))
    except Exception:
        log.exception("A background task broke, and will be tried again")
    return None


@lru_cache(maxsize=64)
def _warn_once(message: str, minute: int) -> None:
    """Every chore meets the same outage, every second."""
    log.warning("%s", message)
