"""A folder of weights carries its files' digests, because a flipped bit would load and answer wrongly."""

import hashlib
import json
from pathlib import Path

from tuneloop.base import open_files
from tuneloop.base.errors import Unavailable
from tuneloop.store.fsync import sync_files_in

FILE = "checksums.json"


def damaged(folder: Path) -> Unavailable:
    return Unavailable(
        f"The weights of {folder.parent.name} are missing or damaged. "
        "Put them back with `tuneloop restore FILE --weights-only`, or roll the version back.",
        "WEIGHTS_DAMAGED",
    )


def write(folder: Path) -> str:
    """Writes the list of digests, and returns the digest of that. The folder's files are then on the disk."""
    listing = _listing(folder)
    (folder / FILE).write_bytes(listing)
    sync_files_in(folder)
    return hashlib.sha256(listing).hexdigest()


def verify(folder: Path, digest: str | None = None) -> None:
    """Without `digest`, a folder that has no list of digests passes."""
    if digest is None and not (folder / FILE).exists():
        return
    try:
        listing = (folder / FILE).read_bytes()
        intact = listing == _listing(folder) and digest in (None, hashlib.sha256(listing).hexdigest())
    except OSError as error:
        if open_files.ran_out(error):
            raise open_files.limit_error() from None
        intact = False
    if not intact:
        raise damaged(folder)


def _listing(folder: Path) -> bytes:
    digests = {}
    for path in sorted(folder.glob("[!.]*")):  # File managers leave hidden files about.
        if path.name != FILE:
            with path.open("rb") as file:
                digests[path.name] = hashlib.file_digest(file, "sha256").hexdigest()
    return json.dumps(digests, indent=2).encode()
