"""Tells the other processes that this one is alive, removes those that are not, and picks the leader."""

import logging
import time
from contextlib import suppress

from tuneloop.access import keys
from tuneloop.base.errors import Conflict, Unavailable
from tuneloop.base.settings import Settings
from tuneloop.store import processes
from tuneloop.store.database import Connection, Database
from tuneloop.store.processes import Process

log = logging.getLogger(__name__)


class Heartbeat:
    """This process's row in the `processes` table."""

    def __init__(self, db: Database, process: Process) -> None:
        self._db, self.process = db, process
        self.secret = keys.new_secret()  # With which the command line reaches this run of a server.
        self.leads = False  # The longest-running server does the background work that needs doing only once.
        self._detector = processes.FailureDetector()
        refuse_other_stores(db, process.store)
        with db.writing() as conn:
            self._join(conn)
            self._check_others(conn)

    def beat(self) -> None:
        with self._db.writing(durable=False) as conn:
            if not processes.beat(conn, self.process.id):
                log.warning("This process was taken for dead, and has joined again.")
                self._join(conn)
            self._check_others(conn)

    def close(self) -> None:
        with suppress(Unavailable), self._db.writing(timeout=2) as conn:  # Or the others notice.
            processes.remove(conn, self.process.id)

    def _join(self, conn: Connection) -> None:
        processes.join(conn, self.process)
        if self.process.serves:
            keys.add_for_process(conn, self.process.id, self.secret)

    def _check_others(self, conn: Connection) -> None:
        seen = processes.running(conn)
        silent = self._detector.silent(seen)
        processes.remove(conn, *silent)
        for other in seen:
            if other.id in silent:
                log.warning("The %s on %s has stopped answering.", "server" if other.serves else "worker", other.host)
        self.leads = next((other for other in seen if other.serves and other.id not in silent), None) == self.process


def store_of(home_id: str, settings: Settings) -> str:
    """Names where a process with this home folder keeps weights."""
    return (settings.artifacts_url or home_id).rstrip("/")


def refuse_other_stores(db: Database, store: str) -> None:
    """Raises if a live process keeps its weights elsewhere: a server could not reach those of a new version."""

    def elsewhere() -> dict[Process, int]:
        with db.reading() as conn:
            return {other: beats for other, beats in processes.running(conn).items() if other.store != store}

    if not (before := elsewhere()):
        return
    time.sleep(2 * processes.BEAT_SECONDS)
    if alive := [other for other, beats in elsewhere().items() if beats != before.get(other)]:
        raise Conflict(
            f"A tuneloop on {alive[0].host} uses this database and keeps its weights elsewhere. "
            "Use the same TUNELOOP_ARTIFACTS_URL everywhere, or the same --home."
        )
