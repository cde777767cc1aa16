"""The default database: one file, which one server keeps and any workers on its machine share."""

import os
import sqlite3
import time
from collections.abc import Iterable, Iterator, Sequence
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path
from typing import Any

import sqlalchemy as sa

from tuneloop.base.errors import Unavailable
from tuneloop.store.database import Connection, Database
from tuneloop.store.page_scrubber import MAX_PAGES, Remnants
from tuneloop.store.queries import batches

STORAGE_ERRORS = {
    sqlite3.SQLITE_BUSY,
    sqlite3.SQLITE_FULL,
    sqlite3.SQLITE_IOERR,
    sqlite3.SQLITE_READONLY,
    sqlite3.SQLITE_CANTOPEN,
}
DAMAGE = {sqlite3.SQLITE_CORRUPT, sqlite3.SQLITE_NOTADB}
_LOG_BYTES = 4 * 2**20
# Wiping holds up the gateway's writes, so it works, and waits for readers, in short turns.
_PAGES_A_TURN = 4000
_SECONDS_A_TURN = 0.05


def code_of(error: object) -> int:
    """SQLite's primary code, without the detail in its upper bits."""
    return getattr(error, "sqlite_errorcode", 0) & 0xFF


def advice_for(cause: object) -> str:
    if code_of(cause) == sqlite3.SQLITE_CANTOPEN:
        return "Check the folder and this server's limit on open files, and try again."
    if code_of(cause) == sqlite3.SQLITE_BUSY:
        return "Another program is writing to it. Wait for that to end, or close it, and try again."
    return "Check the disk and try again."


def _configure(connection: sqlite3.Connection, _: object) -> None:
    connection.isolation_level = None  # Transactions are begun by hand, so that reads get a snapshot too.
    for pragma in (
        "journal_mode=WAL",
        "fullfsync=ON",  # On macOS a plain fsync leaves the data in the drive's cache.
        "foreign_keys=ON",
        "secure_delete=ON",
        "temp_store=MEMORY",
        # `Sqlite` makes the checkpoints, so that no changed page escapes `Remnants`.
        "wal_autocheckpoint=0",
        f"journal_size_limit={_LOG_BYTES}",
        f"max_page_count={MAX_PAGES}",
    ):
        connection.execute(f"PRAGMA {pragma}")


class Sqlite(Database):
    """Only the process that is its `keeper` makes checkpoints and wipes."""

    def __init__(self, path: Path, *, checkpoints: bool = True) -> None:
        super().__init__(sa.URL.create("sqlite", database=str(path)), str(path))
        self.path, self._checkpoints = path, checkpoints
        sa.event.listen(self.engine, "connect", _configure)
        self._log = path.with_name(f"{path.name}-wal")
        with ExitStack() as stack, self._translate_errors():
            # Closed last: closing any handle on a file drops the locks that the process holds on it.
            file = os.open(path, os.O_RDWR | os.O_CREAT, 0o600)
            stack.callback(os.close, file)
            stack.callback(self.engine.dispose)
            self._writer = stack.enter_context(self.engine.connect())
            if self._pragma("auto_vacuum")[0]:  # Its pointer maps would be taken for b-tree pages.
                raise Unavailable(f"{path} has auto_vacuum on. Run `PRAGMA auto_vacuum=NONE; VACUUM` on it.")
            self._remnants = Remnants(file, self._log, self._pragma("page_size")[0])
            self._opened = stack.pop_all()

    @contextmanager
    def reading(self) -> Iterator[Connection]:
        with self._translate_errors(), self.engine.connect() as conn:
            conn.exec_driver_sql("BEGIN")
            yield conn

    def read_ahead(self) -> None:
        """A file that is locked or full can still be read."""

    def wipe_deleted(self, timeout: float = 10) -> bool:
        """Empties the write-ahead log, and clears the gaps in the pages that it changed. A long read holds it up."""
        if not self._checkpoints:
            return False
        deadline = time.monotonic() + timeout
        page: int | None = 0
        while page is not None:
            with self._turn(30) as seconds_left, self._writer_within(seconds_left):
                if emptied := self._empty_log():
                    page = self._remnants.clear(page, _PAGES_A_TURN)
                    self._pragma("shrink_memory")  # Or the writer's cached pages would bring the remnants back.
                    deadline = time.monotonic() + timeout
            if not emptied and time.monotonic() > deadline:
                return False
            if page is not None:
                time.sleep(_SECONDS_A_TURN / 10 if emptied else _SECONDS_A_TURN)
        return True

    def load(self, conn: Connection, table: str, columns: Sequence[str], rows: Iterable[Sequence[Any]]) -> None:
        names = ", ".join(f'"{name}"' for name in columns)
        statement = f'INSERT INTO "{table}" ({names}) VALUES ({", ".join("?" * len(columns))})'
        for batch in batches(map(tuple, rows), 100):
            conn.exec_driver_sql(statement, batch)

    def allow_pauses(self, conn: Connection) -> None:
        """SQLite ends no transaction by itself."""

    def copy_to(self, path: Path) -> None:
        """Compacted, so that the copy has no remnants."""
        with self._translate_errors(), self.engine.connect() as conn:
            conn.exec_driver_sql("VACUUM INTO ?", (str(path),))

    def close(self) -> None:
        with self._write_lock:
            self._opened.close()

    @contextmanager
    def _transaction(self, timeout: float, durable: bool) -> Iterator[Connection]:
        with self._writer_within(timeout) as conn:
            self._pragma(f"synchronous={'FULL' if durable else 'NORMAL'}")
            conn.exec_driver_sql("BEGIN IMMEDIATE")
            yield conn
            with suppress(OSError, sa.exc.OperationalError):  # The write stands, and the next one tries again.
                if self._checkpoints and self._log.stat().st_size > _LOG_BYTES:
                    with self._watching_others():
                        self._checkpoint()

    def _unavailable(self, cause: object) -> Unavailable:
        message = f"The database cannot be used ({cause}). {advice_for(cause)}"
        return Unavailable(message, "DATABASE_UNAVAILABLE")

    @contextmanager
    def _translate_errors(self) -> Iterator[None]:
        try:
            yield
        except sa.exc.DatabaseError as error:
            code = code_of(error.orig)
            if code in DAMAGE:
                advice = "Move it away, then restore a backup or start empty."
                raise Unavailable(f"{self.path} is damaged ({error.orig}). {advice}", "DATABASE_DAMAGED") from None
            if code in STORAGE_ERRORS:
                raise self._unavailable(error.orig) from None
            raise

    def _pragma(self, text: str) -> tuple[int, ...]:
        result = self._writer.exec_driver_sql(f"PRAGMA {text}")
        return tuple(result.one()) if result.returns_rows else ()

    def _checkpoint(self) -> None:
        _, frames, _ = self._pragma("wal_checkpoint(PASSIVE)")
        self._remnants.note(frames)

    def _empty_log(self) -> bool:
        """If true, the database file holds everything, and no other process can change it before a rollback."""
        with self._watching_others():
            self._checkpoint()
            self._pragma(f"busy_timeout={int(_SECONDS_A_TURN * 1000)}")
            if self._pragma("wal_checkpoint(TRUNCATE)")[0]:
                return False
        try:
            self._writer.exec_driver_sql("BEGIN IMMEDIATE")
        except sa.exc.OperationalError:
            return False
        return self._log.stat().st_size == 0

    @contextmanager
    def _watching_others(self) -> Iterator[None]:
        """What another process writes during a checkpoint can leave the log before it has been noted."""
        before = self._pragma("data_version")
        yield
        if self._pragma("data_version") != before:
            self._remnants.lose_track()

    @contextmanager
    def _writer_within(self, timeout: float) -> Iterator[Connection]:
        try:
            with self._translate_errors():
                self._pragma(f"busy_timeout={int(timeout * 1000)}")
                yield self._writer
        finally:
            self._writer.rollback()
