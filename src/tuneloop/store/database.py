"""Transactions on the installation's SQLite database."""

import json
import os
import sqlite3
import threading
import time
from collections.abc import Callable, Hashable, Iterator
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path
from typing import Any, TypeVar

import sqlalchemy as sa

from tuneloop import jsontext
from tuneloop.errors import Unavailable
from tuneloop.store import tables
from tuneloop.store.remnants import MAX_PAGES, Remnants

Connection = sa.Connection
T = TypeVar("T")

# How soon a write by another process shows in what `remembered` returns.
REMEMBER_SECONDS = 1.0
_STORAGE_FAULTS = {sqlite3.SQLITE_BUSY, sqlite3.SQLITE_FULL, sqlite3.SQLITE_IOERR, sqlite3.SQLITE_READONLY}
_DAMAGE = {sqlite3.SQLITE_CORRUPT, sqlite3.SQLITE_NOTADB}
_LOG_BYTES = 4 * 2**20
# Wiping holds up the gateway's writes, so it works, and waits for readers, in short turns.
_PAGES_A_TURN = 4000
_SECONDS_A_TURN = 0.05


def _unavailable(cause: object) -> Unavailable:
    return Unavailable(f"The database cannot be used ({cause}). Check the disk and try again.", "DATABASE_UNAVAILABLE")


@contextmanager
def _faults_refused(path: Path) -> Iterator[None]:
    try:
        yield
    except sa.exc.DatabaseError as error:
        code = getattr(error.orig, "sqlite_errorcode", 0) & 0xFF
        if code in _DAMAGE:
            advice = "Restore it from a backup, or move it away to start empty."
            raise Unavailable(f"{path} is damaged ({error.orig}). {advice}", "DATABASE_DAMAGED") from None
        if code in _STORAGE_FAULTS:
            raise _unavailable(error.orig) from None
        raise


def _configure(connection: sqlite3.Connection, _: object) -> None:
    connection.isolation_level = None  # Transactions are begun by hand, so that reads get a snapshot too.
    for pragma in (
        "journal_mode=WAL",
        "synchronous=NORMAL",
        "foreign_keys=ON",
        "secure_delete=ON",
        "temp_store=MEMORY",
        # `Database` makes the checkpoints, so that no changed page escapes `Remnants`.
        "wal_autocheckpoint=0",
        f"journal_size_limit={_LOG_BYTES}",
        f"max_page_count={MAX_PAGES}",
    ):
        connection.execute(f"PRAGMA {pragma}")


class Database:
    def __init__(self, path: Path) -> None:
        self.path = path
        self.engine = sa.create_engine(
            sa.URL.create("sqlite", database=str(path)),
            json_serializer=jsontext.dump,
            json_deserializer=json.loads,
            hide_parameters=True,  # An error in the log must not quote a sample.
            max_overflow=-1,
        )
        sa.event.listen(self.engine, "connect", _configure)
        self._write_lock = threading.Lock()
        self._log = path.with_name(f"{path.name}-wal")
        with ExitStack() as stack, _faults_refused(path):
            # Closed last: closing any handle on a file drops the locks that the process holds on it.
            file = os.open(path, os.O_RDWR | os.O_CREAT, 0o600)
            stack.callback(os.close, file)
            stack.callback(self.engine.dispose)
            self._writer = stack.enter_context(self.engine.connect())
            if self._pragma("auto_vacuum")[0]:  # Its pointer maps would be taken for b-tree pages.
                raise Unavailable(f"{path} has auto_vacuum on. Run `PRAGMA auto_vacuum=NONE; VACUUM` on it.")
            self._remnants = Remnants(file, self._log, self._pragma("page_size")[0])
            self._opened = stack.pop_all()
        self._remembered: dict[Hashable, tuple[int, float, Any]] = {}
        self._local_changes = 0

    @contextmanager
    def reading(self) -> Iterator[Connection]:
        with _faults_refused(self.path), self.engine.connect() as conn:
            conn.exec_driver_sql("BEGIN")
            yield conn

    @contextmanager
    def writing(self, *, quiet: bool = False, timeout: float = 30) -> Iterator[Connection]:
        """The one write transaction. A `quiet` one promises to change no plan, key, source or route."""
        with self._writer_within(timeout) as conn:
            conn.exec_driver_sql("BEGIN IMMEDIATE")
            yield conn
            if not quiet:
                conn.execute(tables.changes.update().values(count=tables.changes.c.count + 1))
            conn.commit()
            self._local_changes += not quiet
            with suppress(OSError, sa.exc.OperationalError):  # The write stands, and the next one tries again.
                if self._log.stat().st_size > _LOG_BYTES:
                    self._checkpoint()

    def remembered(self, key: Hashable, load: Callable[[Connection], T]) -> T:
        """`load`'s result, read again after any change. While the database is away, the last one serves."""
        changes, now = self._local_changes, time.monotonic()
        known = self._remembered.get(key)
        if known is None or known[0] != changes or now - known[1] > REMEMBER_SECONDS:
            try:
                with self.reading() as conn:
                    known = self._remembered[key] = (changes, now, load(conn))
            except (Unavailable, sa.exc.OperationalError) as error:
                if known is None:
                    raise error if isinstance(error, Unavailable) else _unavailable(error.orig) from None
        value: T = known[2]
        return value

    def wipe_log(self, timeout: float = 10) -> bool:
        """Removes deleted text from where it lingers: the write-ahead log, and the gaps in the pages that it changed.

        False if a long read kept it from finishing.
        """
        deadline = time.monotonic() + timeout
        page: int | None = 0
        while page is not None:
            with self._writer_within(30):
                if emptied := self._empty_log():
                    page = self._remnants.clear(page, _PAGES_A_TURN)
                    self._pragma("shrink_memory")  # Or the writer's cached pages would bring the remnants back.
                    deadline = time.monotonic() + timeout
            if not emptied and time.monotonic() > deadline:
                return False
            if page is not None:
                time.sleep(_SECONDS_A_TURN / 10 if emptied else _SECONDS_A_TURN)
        return True

    def close(self) -> None:
        with self._write_lock:
            self._opened.close()

    def _pragma(self, text: str) -> tuple[int, ...]:
        result = self._writer.exec_driver_sql(f"PRAGMA {text}")
        return tuple(result.one()) if result.returns_rows else ()

    def _checkpoint(self) -> None:
        _, frames, _ = self._pragma("wal_checkpoint(PASSIVE)")
        self._remnants.note(frames)

    def _empty_log(self) -> bool:
        """If true, the database file holds everything, and no other process can change it before a rollback."""
        self._checkpoint()
        self._pragma(f"busy_timeout={int(_SECONDS_A_TURN * 1000)}")
        if self._pragma("wal_checkpoint(TRUNCATE)")[0]:
            return False
        self._writer.exec_driver_sql("BEGIN IMMEDIATE")
        return self._log.stat().st_size == 0

    @contextmanager
    def _writer_within(self, timeout: float) -> Iterator[Connection]:
        deadline = time.monotonic() + timeout
        if not self._write_lock.acquire(timeout=timeout):
            raise _unavailable("another write is taking long")
        try:
            with _faults_refused(self.path):
                self._pragma(f"busy_timeout={max(0, int((deadline - time.monotonic()) * 1000))}")
                yield self._writer
        finally:
            try:
                self._writer.rollback()
            finally:
                self._write_lock.release()
