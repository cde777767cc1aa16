"""A server's own SQLite file, for what it can work out again from the database. It never holds a sample's text."""

import json
import sqlite3
import threading
import zlib
from collections.abc import Iterable, Iterator
from contextlib import ExitStack, closing, contextmanager, suppress
from pathlib import Path
from typing import Any

from tuneloop.base.errors import Unavailable
from tuneloop.store.sqlite import DAMAGE, STORAGE_ERRORS, advice_for, code_of, delete_files

# The cache is emptied after each use. With a single connection, no checkpoint can overlap a write.
_PRAGMAS = """
PRAGMA journal_mode=WAL; PRAGMA synchronous=NORMAL; PRAGMA journal_size_limit=1048576; PRAGMA cache_size=-16000;
"""
# Each takes three files. The first so many stay open between uses, and any other is opened each time.
KEPT_OPEN = 32
_open_slots = threading.Semaphore(KEPT_OPEN)


class ScratchDatabase:
    """One connection to a disposable SQLite file. One thread at a time uses it, within `held`."""

    def __init__(self, path: Path, schema: str) -> None:
        self._path, self._schema = path, schema
        self._lock = threading.RLock()
        self._opened: sqlite3.Connection | None = None
        self._has_slot = False

    @contextmanager
    def held(self) -> Iterator[None]:
        with self._lock:
            try:
                self._opened = self._connection  # Now, since opening may find that it has to recreate the file.
                yield
            except sqlite3.DatabaseError as error:
                if (code := code_of(error)) in DAMAGE:
                    self.delete()
                elif code not in STORAGE_ERRORS:
                    raise
                message = f"{self._path} cannot be used ({error}). {advice_for(error)}"
                raise Unavailable(message, "DATABASE_UNAVAILABLE") from None
            finally:
                self._release()

    def run(self, statement: str, *values: Any) -> sqlite3.Cursor:
        """A list or a set is passed as JSON, for `json_each`. The first write begins a transaction."""
        passed = [json.dumps(list(value)) if isinstance(value, list | set) else value for value in values]
        return self._connection.execute(statement, passed)

    def run_each(self, statement: str, rows: Iterable[Any]) -> None:
        self._connection.executemany(statement, rows)

    def column(self, query: str, *values: Any) -> list[Any]:
        return [row[0] for row in self.run(query, *values)]

    def value(self, query: str, *values: Any) -> Any:
        return next(iter(self.column(query, *values)), None)

    def commit(self) -> None:
        self._connection.commit()

    def close(self) -> None:
        with self._lock:
            if self._opened:
                self._opened.close()
            if self._has_slot:
                _open_slots.release()
            self._opened, self._has_slot = None, False

    def delete(self) -> None:
        """The next use finds it empty."""
        with self._lock:
            self.close()
            delete_files(self._path)

    def _release(self) -> None:
        if self._opened:
            self._opened.rollback()
            self._opened.execute("PRAGMA shrink_memory")
            self._has_slot = self._has_slot or _open_slots.acquire(blocking=False)
            if not self._has_slot:
                self.close()

    @property
    def _connection(self) -> sqlite3.Connection:
        self._opened = self._opened or self._open()
        return self._opened

    def _open(self) -> sqlite3.Connection:
        """A file that is damaged, or has another schema, is recreated."""
        version = zlib.crc32(self._schema.encode()) // 2
        if self._path.exists():
            try:
                if connection := self._connect("", version):
                    return connection
            except sqlite3.DatabaseError as error:
                if code_of(error) not in DAMAGE:
                    raise
        with suppress(OSError):  # SQLite reports it next.
            self._path.parent.mkdir(mode=0o700, exist_ok=True)
            self.delete()
            self._path.touch(mode=0o600)
        connection = self._connect(f"BEGIN; {self._schema} PRAGMA user_version={version}; COMMIT;", version)
        assert connection
        return connection

    def _connect(self, script: str, version: int) -> sqlite3.Connection | None:
        """None if the file, after `script`, is of another version."""
        with ExitStack() as unless_usable:
            connection = unless_usable.enter_context(closing(sqlite3.connect(self._path, check_same_thread=False)))
            connection.executescript(_PRAGMAS + script)
            if connection.execute("PRAGMA user_version").fetchone() != (version,):
                return None
            unless_usable.pop_all()
        return connection
