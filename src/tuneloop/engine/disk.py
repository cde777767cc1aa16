"""Writing to a disk that may be full."""

import os
import tempfile
from collections.abc import Iterator, Mapping
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path

from tuneloop.base.errors import Unavailable
from tuneloop.store.artifacts import is_full


def write_atomically(folder: Path, contents: Mapping[str, bytes]) -> None:
    """After a crash each file is the old one or the new one. If one does not fit, none has changed."""
    partials = {name: folder / f".{name}.partial" for name in contents}
    try:
        with reporting_disk_full(folder):
            folder.mkdir(parents=True, exist_ok=True)
            for name, partial in partials.items():
                with partial.open("wb") as file:
                    file.write(contents[name])
                    file.flush()
                    os.fsync(file.fileno())
            for name, partial in partials.items():
                partial.replace(folder / name)
    finally:
        for partial in partials.values():
            with suppress(OSError):
                partial.unlink()


@contextmanager
def reserved_space(folder: Path, size: int) -> Iterator[None]:
    """Takes up `size` bytes of the folder's disk meanwhile. The file has no name, so it goes with the process."""
    with ExitStack() as stack:
        with reporting_disk_full(folder):
            folder.mkdir(parents=True, exist_ok=True)
            file = stack.enter_context(tempfile.TemporaryFile(buffering=0, dir=folder))
            piece = os.urandom(2**20)  # A disk that compresses would keep no room for zeros.
            while size > 0:
                size -= file.write(piece[:size])
        yield


@contextmanager
def reporting_disk_full(folder: Path) -> Iterator[None]:
    try:
        yield
    except OSError as error:
        if not is_full(error):
            raise
        message = f"There is no room for the weights in {folder} ({error.strerror}); free some space."
        raise Unavailable(message, "DISK_FULL") from None
