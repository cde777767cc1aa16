"""What a training's steps share: its lease, retries, and the reporting of progress."""

import logging
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from typing import TypeVar

from tuneloop.base.errors import Unavailable
from tuneloop.costs import limits
from tuneloop.costs.meter import Meter
from tuneloop.installation import Installation
from tuneloop.models.interface import Interrupted
from tuneloop.store.database import Connection
from tuneloop.store.queries import to_json
from tuneloop.trainings import records, transitions
from tuneloop.trainings.records import Progress, Training

T = TypeVar("T")

# A training waits for these to pass. Any other error ends it.
_TRANSIENT_ERRORS = {"DATABASE_UNAVAILABLE", "STORAGE_UNAVAILABLE", "DISK_FULL", "ENGINE_UNREACHABLE"}
FIRST_PAUSE_SECONDS = 0.5
_MAX_PAUSE_SECONDS = 15

log = logging.getLogger(__name__)


@dataclass(frozen=True)
class RunContext:
    """One worker's run of a training, which a person, a deletion, the monthly limit or a shutdown can interrupt."""

    installation: Installation
    training: Training
    stopping: threading.Event

    def keep_going(self) -> bool:
        running = self.installation.db.cached("running trainings", _running)
        if (self.training.id, self.training.lease) not in running:  # Another process may have started it just now.
            with suppress(Unavailable), self.installation.db.reading() as conn:
                running = _running(conn)
        return not self.stopping.is_set() and (self.training.id, self.training.lease) in running

    @contextmanager
    def writing(self) -> Iterator[tuple[Connection, Training]]:
        """A transaction that raises `Interrupted` unless the training is still running under this worker's lease."""
        with self.installation.db.writing() as conn:
            training = records.by_id(conn, self.training.id)
            if not training.running or training.lease != self.training.lease:
                raise Interrupted
            yield conn, training

    def retrying(self, work: Callable[[], T]) -> T:
        """Retries `work` through transient errors, with backoff. Meanwhile the training says what it waits for."""
        pause = FIRST_PAUSE_SECONDS
        while True:
            try:
                return work()
            except Unavailable as error:
                if error.code not in _TRANSIENT_ERRORS:
                    raise
                if pause == FIRST_PAUSE_SECONDS:
                    log.warning("Training %s waits. %s", self.training.id, error.message)
                with suppress(Unavailable), self.writing() as (conn, training):
                    if training.error_code != error.code and error.code != "DATABASE_UNAVAILABLE":
                        reason = f"It is held up, and will go on by itself. {error.message}"
                        records.move(conn, training, training.state, reason, error_code=error.code)
            if self.stopping.wait(pause) or not self.keep_going():
                raise Interrupted
            pause = min(2 * pause, _MAX_PAUSE_SECONDS)

    def report_progress(self, progress: Progress, *meters: Meter) -> None:
        """Saves progress and costs, and stops the training if the monthly limit is reached."""
        with self.writing() as (conn, training):
            records.update(conn, training, progress=to_json(progress))
            for meter in meters:
                meter.save(conn)
            over_limit = limits.reached(conn, self.installation.settings.prices)
        if over_limit:
            with self.writing() as (conn, training):
                reason = f"The monthly limit was reached. Work resumes on {limits.next_month():%Y-%m-%d}."
                transitions.fail(self.installation, conn, training, reason, "MONTHLY_LIMIT_REACHED", "over_limit")
            raise Interrupted


def mark_resumed(conn: Connection, training: Training) -> None:
    if training.held_up:
        records.move(conn, training, training.state, "What held it up has passed, and it goes on.")


def _running(conn: Connection) -> set[tuple[str, int]]:
    return {(training.id, training.lease) for training in records.in_states(conn, *records.RUNNING)}
