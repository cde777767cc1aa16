"""Each process's own folder in the home folder, and the file by which the command line finds a server."""

import hashlib
import json
import os
import secrets
import socket
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from dataclasses import asdict, dataclass
from itertools import count
from pathlib import Path

from filelock import FileLock, Timeout

from tuneloop.base.errors import Conflict, Invalid

_ADDRESS_FILE = "server.json"
_OTHERS = "processes"


@dataclass(frozen=True)
class Address:
    """A running server's URL, and a key that works while it runs."""

    url: str
    key: str


@dataclass(frozen=True)
class ProcessFolder:
    """The folder that one server or worker has locked for itself."""

    folder: Path
    home_id: str

    @property
    def process_id(self) -> str:
        """The same after a restart, and another in a copy of the folder."""
        location = f"{self.home_id} {socket.gethostname()} {self.folder}"
        return hashlib.sha256(os.fsencode(location)).hexdigest()[:24]


@contextmanager
def occupy(home: Path, *, serves: bool = True, beside_others: bool = False) -> Iterator[ProcessFolder]:
    """Locks the first free folder: the home folder itself for its first server, and otherwise a folder in it."""
    with ExitStack() as stack:
        try:
            home.mkdir(mode=0o700, parents=True, exist_ok=True)
            for number in count(1):
                name = f"{'server' if serves else 'worker'}-{number}"
                folder = home if name == "server-1" else home / _OTHERS / name
                with suppress(Timeout):
                    stack.enter_context(FileLock(folder / "server.lock", thread_local=False).acquire(blocking=False))
                    break
                if serves and not beside_others:
                    raise Conflict(f"Another tuneloop is serving {home}. Stop it, or choose another --home.")
            locked = ProcessFolder(folder, id_of(home))
        except OSError as error:
            message = f"{home} cannot be used as the home folder ({error.strerror}). Choose another --home."
            raise Invalid(message) from None
        stack.callback((folder / _ADDRESS_FILE).unlink, missing_ok=True)
        yield locked


def write_address(folder: Path, address: Address) -> None:
    with os.fdopen(os.open(folder / _ADDRESS_FILE, os.O_WRONLY | os.O_CREAT | os.O_TRUNC, 0o600), "w") as file:
        json.dump(asdict(address), file)


def read_address(home: Path) -> Address | None:
    for path in (home / _ADDRESS_FILE, *sorted(home.glob(f"{_OTHERS}/*/{_ADDRESS_FILE}"))):
        with suppress(OSError, ValueError):
            return Address(**json.loads(path.read_bytes()))
    return None


def id_of(home: Path) -> str:
    """The home folder's random ID, which is made at first use."""
    with FileLock(home / "id.lock"), (home / "id").open("a+", encoding="ascii") as file:
        if not file.tell():
            file.write(secrets.token_hex(16))
        file.seek(0)
        return file.read()
