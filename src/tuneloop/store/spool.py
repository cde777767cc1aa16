"""A queue of records in files, for calls that the database cannot take yet.

Each run of a server appends to files of its own, and holds a lock on them. The files of a run that has ended are
adopted by whichever server of the same home folder gets that lock. A record is one line with a checksum.
"""

import logging
import os
import re
import threading
import zlib
from collections.abc import Iterable, Sequence
from contextlib import suppress
from dataclasses import dataclass
from functools import partial
from pathlib import Path

from filelock import BaseFileLock, FileLock

from tuneloop.base import metrics
from tuneloop.base.ids import new_id
from tuneloop.store.fsync import sync

# A file is closed once it has this much, and is later saved in one write.
FILE_BYTES = 2**20

_NAME = re.compile(r"(?P<run>run_[0-9a-f]+)-\d{12}")

_log = logging.getLogger(__name__)


@dataclass(eq=False)
class SpoolFile:
    """One file of the spool."""

    path: Path
    run: str
    size: int = 0
    records: int = 0


class Spool:
    """Safe across threads. Its counts are read without a lock, so a disk that hangs holds up nobody who asks."""

    def __init__(self, folder: Path, max_bytes: int) -> None:
        self.run = new_id("run")
        self.files: tuple[SpoolFile, ...] = ()  # Oldest first.
        self.size = self.records = 0
        self._folder, self._max_bytes = folder, max_bytes
        self._growing: SpoolFile | None = None
        self._files_made = 0
        self._run_locks: dict[str, BaseFileLock] = {}
        self._lock = threading.Lock()

    @property
    def full(self) -> bool:
        """The caller stops accepting records. Those that it has accepted are still appended."""
        return self.size >= self._max_bytes

    def append(self, records: Sequence[bytes]) -> None:
        """Records hold no line break. They are on the disk afterwards; after an `OSError`, some may be."""
        # A break on both sides, so that a torn or damaged neighbour cannot run into it.
        lines = b"".join(b"\n%08x %b\n" % (zlib.crc32(record), record) for record in records)
        with self._lock:
            growing, self._growing = self._growing, None
            file = growing or self._new_file()
            try:
                with open(file.path, "ab", opener=partial(os.open, mode=0o600)) as output:
                    output.write(lines)
                    output.flush()
                    os.fsync(output.fileno())
                if not growing:
                    sync(self._folder)
            except OSError:
                if not growing:
                    file.path.unlink(missing_ok=True)
                raise
            file.size, file.records = file.size + len(lines), file.records + len(records)
            self._list(self.files if growing else (*self.files, file))
            self._growing = file if file.size < FILE_BYTES else None

    def read(self, file: SpoolFile) -> tuple[list[bytes], int]:
        """Its whole records, and how many others it has. Nothing is appended to it afterwards."""
        with self._lock:
            if file is self._growing:
                self._growing = None
        try:
            lines = _lines(file.path)
        except FileNotFoundError:
            return [], file.records
        whole = [line[9:] for line in lines if line[:9] == b"%08x " % zlib.crc32(line[9:])]
        return whole, len(lines) - len(whole)

    def remove(self, file: SpoolFile, damaged: int = 0) -> None:
        with self._lock:
            file.path.unlink(missing_ok=True)
            self._list(other for other in self.files if other is not file)
            if file.run != self.run and all(other.run != file.run for other in self.files):
                self._unlock(file.run)
            sync(self._folder)  # Or a power cut could bring back the text of a sample that is deleted next.
        if damaged:
            metrics.spool_damaged.inc(damaged)
            _log.warning("Torn or damaged records in the spool were passed over: %d", damaged)

    def adopt(self) -> None:
        """Takes on the files of runs that have ended."""
        with self._lock:
            for run in sorted({file.run for file in self._on_disk()} - self._run_locks.keys()):
                # Its server is running, or the disk fails. Either way, the next call tries again.
                with suppress(OSError):
                    lock = self._lock_of(run).acquire(blocking=False).lock
                    try:
                        adopted = [_measured(file) for file in self._on_disk() if file.run == run]
                    except OSError:
                        lock.release()
                        raise
                    self._run_locks[run] = lock
                    self._list((*self.files, *adopted))

    def close(self) -> None:
        for run in list(self._run_locks):
            self._unlock(run)

    def _new_file(self) -> SpoolFile:
        self._folder.mkdir(mode=0o700, exist_ok=True)
        if self.run not in self._run_locks:
            self._run_locks[self.run] = self._lock_of(self.run).acquire(blocking=False).lock
        self._files_made += 1
        return SpoolFile(self._folder / f"{self.run}-{self._files_made:012}", self.run)

    def _list(self, files: Iterable[SpoolFile]) -> None:
        self.files = tuple(sorted(files, key=lambda file: file.path.name))  # A run's ID starts with its time.
        self.size, self.records = sum(file.size for file in self.files), sum(file.records for file in self.files)

    def _on_disk(self) -> list[SpoolFile]:
        named = ((path, _NAME.fullmatch(path.name)) for path in self._folder.glob("run_*"))
        return [SpoolFile(path, name["run"]) for path, name in named if name]

    def _lock_of(self, run: str) -> BaseFileLock:
        return FileLock(self._folder / f"{run}.lock", mode=0o600, thread_local=False)

    def _unlock(self, run: str) -> None:
        lock = self._run_locks.pop(run)
        lock.release()
        if all(file.run != run for file in self.files):
            with suppress(OSError):
                Path(lock.lock_file).unlink()


def _lines(path: Path) -> list[bytes]:
    return [line for line in path.read_bytes().split(b"\n") if line]


def _measured(file: SpoolFile) -> SpoolFile:
    return SpoolFile(file.path, file.run, file.path.stat().st_size, len(_lines(file.path)))
