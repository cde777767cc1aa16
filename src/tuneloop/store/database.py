"""Transactions on the installation's SQLite database."""

import json
import sqlite3
import threading
import time
from collections.abc import Callable, Hashable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any, TypeVar

import sqlalchemy as sa

from tuneloop import jsontext
from tuneloop.errors import Unavailable
from tuneloop.store import tables

Connection = sa.Connection
T = TypeVar("T")

# How soon a write by another process shows in what `remembered` returns.
REMEMBER_SECONDS = 1.0
_STORAGE_FAULTS = {sqlite3.SQLITE_BUSY, sqlite3.SQLITE_FULL, sqlite3.SQLITE_IOERR, sqlite3.SQLITE_READONLY}


def _unavailable(cause: object) -> Unavailable:
    return Unavailable(
        f"The database cannot be written ({cause}). Check the disk and try again.", "DATABASE_UNAVAILABLE"
    )


def _configure(connection: sqlite3.Connection, _: object) -> None:
    connection.isolation_level = None  # Transactions are begun by hand, so that reads get a snapshot too.
    for pragma in (
        "journal_mode=WAL",
        "synchronous=NORMAL",
        "foreign_keys=ON",
        "secure_delete=ON",
        "temp_store=MEMORY",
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
        self._writer = self.engine.connect()
        self._remembered: dict[Hashable, tuple[int, float, Any]] = {}
        self._local_changes = 0

    @contextmanager
    def reading(self) -> Iterator[Connection]:
        with self.engine.connect() as conn:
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

    def remembered(self, key: Hashable, load: Callable[[Connection], T]) -> T:
        """`load`'s result, read again after any change. While the database is away, the last one serves."""
        changes, now = self._local_changes, time.monotonic()
        known = self._remembered.get(key)
        if known is None or known[0] != changes or now - known[1] > REMEMBER_SECONDS:
            try:
                with self.reading() as conn:
                    known = self._remembered[key] = (changes, now, load(conn))
            except sa.exc.OperationalError as error:
                if known is None:
                    raise _unavailable(error.orig) from None
        value: T = known[2]
        return value

    def wipe_log(self, timeout: float = 10) -> bool:
        """Empties the write-ahead log, where deleted text lingers. False if a long read kept it from doing so."""
        deadline = time.monotonic() + timeout
        while True:
            # Short tries, so that waiting for a reader does not hold up the gateway's writes.
            with self._writer_within(30) as conn:
                conn.exec_driver_sql("PRAGMA busy_timeout=50")
                blocked = conn.exec_driver_sql("PRAGMA wal_checkpoint(TRUNCATE)").one()[0]
            if not blocked or time.monotonic() > deadline:
                return not blocked
            time.sleep(0.05)

    def close(self) -> None:
        self._writer.close()
        self.engine.dispose()

    @contextmanager
    def _writer_within(self, timeout: float) -> Iterator[Connection]:
        deadline = time.monotonic() + timeout
        if not self._write_lock.acquire(timeout=timeout):
            raise _unavailable("another write is taking long")
        try:
            self._writer.exec_driver_sql(f"PRAGMA busy_timeout={max(0, int((deadline - time.monotonic()) * 1000))}")
            yield self._writer
        except sa.exc.OperationalError as error:
            if getattr(error.orig, "sqlite_errorcode", 0) & 0xFF in _STORAGE_FAULTS:
                raise _unavailable(error.orig) from None
            raise
        finally:
            try:
                self._writer.rollback()
            finally:
                self._write_lock.release()
