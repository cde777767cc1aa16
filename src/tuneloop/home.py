"""The home folder's lock, and the note by which the command line finds the server that holds it."""

import json
import os
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import asdict, dataclass
from pathlib import Path

from filelock import FileLock, Timeout

from tuneloop.errors import Conflict, Invalid

_NOTE = "server.json"


@dataclass(frozen=True)
class Address:
    url: str
    key: str


@contextmanager
def occupy(home: Path) -> Iterator[None]:
    lock = FileLock(home / "server.lock", thread_local=False)
    try:
        home.mkdir(mode=0o700, parents=True, exist_ok=True)
        lock.acquire(blocking=False)
    except Timeout:
        raise Conflict(f"Another tuneloop is serving {home}. Stop it, or choose another --home.") from None
    except OSError as error:
        raise Invalid(f"{home} cannot be used as the home folder ({error.strerror}). Choose another --home.") from None
    try:
        yield
    finally:
        (home / _NOTE).unlink(missing_ok=True)
        lock.release()


def leave_note(home: Path, address: Address) -> None:
    with os.fdopen(os.open(home / _NOTE, os.O_WRONLY | os.O_CREAT | os.O_TRUNC, 0o600), "w") as note:
        json.dump(asdict(address), note)


def read_note(home: Path) -> Address | None:
    try:
        return Address(**json.loads((home / _NOTE).read_bytes()))
    except (OSError, ValueError):
        return None
