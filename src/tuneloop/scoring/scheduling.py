"""Gives each run a thread of its own, so that one whose model hangs holds up no other."""

from collections.abc import Callable
from concurrent.futures import Future, ThreadPoolExecutor, wait
from contextlib import suppress

from tuneloop.errors import Unavailable
from tuneloop.installation import Installation
from tuneloop.scoring import runs
from tuneloop.scoring.runs import Run

MAX_RUNS_AT_ONCE = 32
_LOOK_SECONDS = 1


def work_on_all(site: Installation, work_some: Callable[[Run], object], keep_going: Callable[[], bool]) -> None:
    """Returns once no run has anything to do. One that opens meanwhile joins in."""

    def work(run: Run) -> None:
        while keep_going() and work_some(run):
            pass

    busy: dict[str, Future[None]] = {}
    with ThreadPoolExecutor(MAX_RUNS_AT_ONCE, "run") as threads:
        while keep_going():
            # Leaving at an outage would wait here for the slowest run, and start no other.
            with suppress(Unavailable), site.db.reading() as conn:
                busy |= {run.id: threads.submit(work, run) for run in runs.running(conn) if run.id not in busy}
            unfinished = wait(busy.values(), _LOOK_SECONDS).not_done
            if not (busy := {run_id: future for run_id, future in busy.items() if future in unfinished}):
                return
