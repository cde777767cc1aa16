"""One stretch of work on a training, which anything may cut short: a person, a deletion, the limit, a shutdown."""

import threading
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass

from tuneloop.installation import Installation
from tuneloop.models.interface import Interrupted
from tuneloop.store.database import Connection
from tuneloop.store.rows import to_json
from tuneloop.trainings import costs, records, transitions
from tuneloop.trainings.costs import Meter
from tuneloop.trainings.records import Progress, Training


@dataclass(frozen=True)
class Shift:
    site: Installation
    training: Training
    stopping: threading.Event

    def keep_going(self) -> bool:
        running = self.site.db.remembered("running trainings", _running)
        return not self.stopping.is_set() and (self.training.id, self.training.round) in running

    @contextmanager
    def writing(self, *, quiet: bool = False) -> Iterator[tuple[Connection, Training]]:
        """A transaction that happens only while the training is still this shift's to work on."""
        with self.site.db.writing(quiet=quiet) as conn:
            training = records.by_id(conn, self.training.id)
            if not training.running or training.round != self.training.round:
                raise Interrupted
            yield conn, training

    def report(self, progress: Progress, *meters: Meter) -> None:
        with self.writing(quiet=True) as (conn, training):
            records.update(conn, training, progress=to_json(progress))
            for meter in meters:
                meter.save(conn)
            over_limit = costs.limit_reached(conn, self.site.settings.prices)
        if over_limit:
            with self.writing() as (conn, training):
                reason = f"The monthly limit was reached. Work resumes on {costs.next_month():%Y-%m-%d}."
                transitions.fail(self.site, conn, training, reason, "MONTHLY_LIMIT_REACHED", "over_limit")
            raise Interrupted


def _running(conn: Connection) -> set[tuple[str, int]]:
    return {(training.id, training.round) for training in records.in_states(conn, *records.RUNNING)}
