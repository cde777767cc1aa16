"""Transactions. On every database a read sees one snapshot, and writes take turns across all processes."""

import json
import math
import threading
import time
from abc import ABC, abstractmethod
from collections.abc import Callable, Hashable, Iterable, Iterator, Sequence
from contextlib import AbstractContextManager, contextmanager
from typing import Any, NamedTuple, TypeVar

import sqlalchemy as sa

from tuneloop.base import strict_json
from tuneloop.base.errors import Unavailable
from tuneloop.store import tables

Connection = sa.Connection
T = TypeVar("T")

# How soon a write by another process shows in what `cached` returns.
REMEMBER_SECONDS = 1.0
_DOUBT_SECONDS = 0.25


class _Known(NamedTuple):
    changes: int
    at: float
    value: Any


class Database(ABC):
    def __init__(self, url: sa.URL, name: str, **options: Any) -> None:
        self.name = name  # For messages, and so without a password.
        self.engine = sa.create_engine(
            url,
            json_serializer=strict_json.dump,
            json_deserializer=json.loads,
            hide_parameters=True,  # An error in the log must not quote a sample.
            max_overflow=-1,
            **options,
        )
        self._write_lock = threading.Lock()
        self._remembered: dict[Hashable, _Known] = {}
        self._loads_ahead: dict[Hashable, Callable[[Connection], Any]] = {}
        self._remembering = threading.Lock()
        self._local_changes = 0
        self._took_a_write_at = self._doubted_at = -math.inf

    @abstractmethod
    def reading(self) -> AbstractContextManager[Connection]: ...

    @contextmanager
    def writing(self, *, quiet: bool = False, durable: bool = True, timeout: float = 30) -> Iterator[Connection]:
        """The one write transaction. A `quiet` one promises to change no plan, key, source or route.

        A `durable` one is on the disk when it ends, with all before it. Any other can be undone by a power cut.
        """
        with self._turn(timeout) as seconds_left, self._transaction(seconds_left, durable) as conn:
            yield conn
            if not quiet:
                conn.execute(tables.changes.update().values(count=tables.changes.c.count + 1))
            conn.commit()
            self._local_changes += not quiet
        if not quiet:
            self.read_ahead()

    def takes_writes(self, timeout: float) -> bool:
        """Tries a real one, since a full disk and a standby still answer reads.

        A success stands for a second, so that whoever keeps asking cannot keep the other writers waiting.
        """
        if time.monotonic() - self._took_a_write_at > REMEMBER_SECONDS:
            try:
                with self.writing(quiet=True, durable=False, timeout=timeout) as conn:
                    for step in (1, -1):  # SQLite skips writing a row that is set to itself.
                        conn.execute(tables.changes.update().values(count=tables.changes.c.count + step))
            except Unavailable:
                return False
            self._took_a_write_at = time.monotonic()
        return True

    def cached(self, key: Hashable, load: Callable[[Connection], T], *, ahead: bool = False) -> T:
        """`load`'s result, read again after any change. While the database is away, the last one serves.

        With `ahead` it is also read again before anyone asks, so that an outage undoes no change.
        """
        if ahead:
            self._loads_ahead[key] = load
        known = self._remembered.get(key)
        if known is None or known.changes != self._local_changes or time.monotonic() - known.at > REMEMBER_SECONDS:
            try:
                self._read_again(key, load)
            except Unavailable:
                if known is None:
                    raise
        value: T = self._remembered[key].value
        return value

    def doubt(self) -> None:
        """For a caller that misses what another process may just have written: `cached` reads all again.

        It does so only a few times a second, since a caller can go on asking for what does not exist.
        """
        if time.monotonic() - self._doubted_at > _DOUBT_SECONDS:
            self._doubted_at = time.monotonic()
            self._local_changes += 1

    @abstractmethod
    def read_ahead(self) -> None:
        """Reads again what is cached with `ahead`."""

    @abstractmethod
    def wipe_log(self, timeout: float = 10) -> bool:
        """Removes deleted text from where it lingers under the home folder. False if that has to wait."""

    @abstractmethod
    def load(self, conn: Connection, table: str, columns: Sequence[str], rows: Iterable[Sequence[Any]]) -> None:
        """Inserts a snapshot's rows, in which JSON is text."""

    @abstractmethod
    def allow_pauses(self, conn: Connection) -> None:
        """For a write that does long work elsewhere, and must not be taken for frozen."""

    @abstractmethod
    def close(self) -> None: ...

    @abstractmethod
    def _transaction(self, timeout: float, durable: bool) -> AbstractContextManager[Connection]:
        """Begun, and holding the lock that keeps other processes from writing."""

    @abstractmethod
    def _unavailable(self, cause: object) -> Unavailable: ...

    def _read_again(self, key: Hashable, load: Callable[[Connection], Any]) -> None:
        changes, now = self._local_changes, time.monotonic()
        try:
            with self.reading() as conn:
                known = _Known(changes, now, load(conn))
        except sa.exc.OperationalError as error:
            raise self._unavailable(error.orig) from None
        with self._remembering:
            if self._remembered.get(key, known).at <= now:  # A reading that began later may have ended sooner.
                self._remembered[key] = known

    @contextmanager
    def _turn(self, timeout: float) -> Iterator[float]:
        """Among this process's threads. Gives what is left of `timeout`."""
        deadline = time.monotonic() + timeout
        if not self._write_lock.acquire(timeout=timeout):
            raise self._unavailable("another write is taking long")
        try:
            yield max(0, deadline - time.monotonic())
        finally:
            self._write_lock.release()
