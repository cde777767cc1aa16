"""Trainings' weights and checkpoints, in a folder of this machine."""

import errno
import shutil
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path

from tuneloop.base import open_files
from tuneloop.base.errors import Unavailable
from tuneloop.store import checksums
from tuneloop.store.fsync import sync


@dataclass(frozen=True)
class StagedAdapter:
    """A finished adapter, stored and checksummed, that `adopt` has yet to put in place."""

    folder: Path
    digest: str
    size: int


class Artifacts:
    """The engine reads and writes the folders that this names. Here they are the only copy; see also `Bucket`."""

    def __init__(self, root: Path) -> None:
        self.root = root
        # Why some weights could not be used when they were last checked, by training.
        self.errors: dict[str, Unavailable] = {}
        self._verified: dict[str, object] = {}

    def adapter(self, training_id: str) -> Path:
        return self.root / training_id / "adapter"

    def checkpoints(self, training_id: str) -> Path:
        return self.root / training_id / "checkpoints"

    def draft(self, training_id: str, lease: int) -> Path:
        """The output folder of one lease, so that a worker that was presumed dead cannot write over its successor."""
        return self.checkpoints(training_id) / f"round-{lease}"

    def stage(self, training_id: str, folder: Path) -> StagedAdapter:
        """Checksums a finished adapter, and stores it durably."""
        with translate_disk_errors():
            size = sum(file.stat().st_size for file in folder.iterdir() if file.name != checksums.FILE)
            return StagedAdapter(folder, checksums.write(folder), size)

    def adopt(self, training_id: str, staged: StagedAdapter) -> None:
        """Puts the adapter in place. Quick enough for the transaction that records the digest, and safe to repeat."""
        if staged.folder.exists():
            with translate_disk_errors():
                shutil.rmtree(self.adapter(training_id), ignore_errors=True)
                staged.folder.rename(self.adapter(training_id))
                for folder in (self.root / training_id, self.root, self.root.parent):
                    sync(folder)

    def check(self, training_id: str, digest: str) -> None:
        """Refuses unless the adapter is here and intact. Files that have not changed are not read again."""
        try:
            self._make_ready(training_id, digest)
        except Unavailable as error:
            self.errors[training_id] = error
            raise
        self.errors.pop(training_id, None)

    def holds(self, training_id: str, digest: str) -> bool:
        """Whether the durable copy is intact."""
        with suppress(Unavailable):
            self._verify(training_id, digest)
            return True
        return False

    def share_checkpoints(self, training_id: str) -> None:
        """Lets a worker on another machine resume."""

    def fetch_checkpoints(self, training_id: str) -> None:
        """Downloads what another worker shared."""

    def delete_checkpoints(self, training_id: str) -> None:
        shutil.rmtree(self.checkpoints(training_id), ignore_errors=True)

    def training_ids(self) -> list[str]:
        """The trainings that have anything stored."""
        return self.local_ids()

    def local_ids(self) -> list[str]:
        """The trainings that have a folder on this machine."""
        return [folder.name for folder in self.root.glob("*") if folder.is_dir()]

    def drop_copy(self, training_id: str) -> None:
        """Removes whatever is not the durable copy."""
        self._verified.pop(training_id, None)
        self.errors.pop(training_id, None)

    def delete(self, training_id: str) -> None:
        """Refuses if anything is left. That is still listed, and so is tried again."""
        shutil.rmtree(folder := self.root / training_id, ignore_errors=True)
        if folder.exists():
            raise Unavailable(f"{folder} cannot be deleted. Check the disk and its permissions.", "STORAGE_UNAVAILABLE")

    def _make_ready(self, training_id: str, digest: str) -> None:
        self._verify(training_id, digest)

    def _verify(self, training_id: str, digest: str) -> None:
        folder = self.adapter(training_id)
        try:
            files = digest, [(file.name, file.stat().st_ctime_ns, file.stat().st_size) for file in folder.iterdir()]
        except OSError as error:
            raise (open_files.limit_error() if open_files.ran_out(error) else checksums.damaged(folder)) from None
        if self._verified.get(training_id) != files:
            checksums.verify(folder, digest)
            self._verified[training_id] = files


def is_full(error: BaseException) -> bool:
    return isinstance(error, OSError) and error.errno in (errno.ENOSPC, errno.EDQUOT, errno.EFBIG)


@contextmanager
def translate_disk_errors() -> Iterator[None]:
    """Turns an `OSError` into an `Unavailable` that says what to do."""
    try:
        yield
    except OSError as error:
        if open_files.ran_out(error):
            raise open_files.limit_error() from None
        if is_full(error):
            raise Unavailable("The disk is full. Free some space.", "DISK_FULL") from None
        message = f"{error.filename or 'A file'} cannot be used ({error.strerror}). Check the disk and its permissions."
        raise Unavailable(message, "STORAGE_UNAVAILABLE") from None
