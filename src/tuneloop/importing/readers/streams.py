"""Opens a file for reading, through gzip if its name says so."""

import gzip
import io
import zlib
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path, PurePath
from typing import IO, Any

from tuneloop.base.errors import Invalid
from tuneloop.importing.readers.rows import check_expansion


class _Expanding(gzip.GzipFile):
    """Refuses to expand past the limit."""

    def __init__(self, binary: IO[bytes], name: str, size: int) -> None:
        super().__init__(fileobj=binary)
        self._file_name, self._size = name, size

    def read(self, size: int | None = -1) -> bytes:
        return self._checked(super().read(size))

    def read1(self, size: int = -1) -> bytes:
        return self._checked(super().read1(size))

    def _checked(self, data: bytes) -> bytes:
        check_expansion(self._file_name, self._size, self.tell())
        return data


def is_gzipped(path: Path) -> bool:
    return path.suffix.lower() == ".gz"


def type_of(path: Path) -> str:
    """Its extension, or for gzip the one before that."""
    return (PurePath(path.name[:-3]) if is_gzipped(path) else path).suffix.lower()


@contextmanager
def open_binary(path: Path) -> Iterator[tuple[Any, Callable[[], float]]]:
    """The content, and a function that gives the share of the file that has been read."""
    size = path.stat().st_size
    with path.open("rb") as binary:
        try:
            content = _Expanding(binary, path.name, size) if is_gzipped(path) else binary
            yield content, lambda: min(binary.tell() / size, 1) if size else 1
        except (EOFError, gzip.BadGzipFile, zlib.error):
            raise Invalid(f"{path.name} is cut short or damaged, or is not gzip.", "UNREADABLE_FILE") from None


@contextmanager
def open_text(path: Path, errors: str = "strict") -> Iterator[tuple[io.TextIOWrapper, Callable[[], float]]]:
    with open_binary(path) as (binary, progress), io.TextIOWrapper(binary, "utf-8-sig", errors) as file:
        yield file, progress
