"""Waits for files to reach the disk, so that they outlast a power cut."""

import os
from pathlib import Path


def sync(path: Path) -> None:
    """Flushes a file, or a folder's list of names: a file that was made, renamed or removed then stays so."""
    handle = os.open(path, os.O_RDONLY)
    try:
        os.fsync(handle)
    finally:
        os.close(handle)


def sync_files_in(folder: Path) -> None:
    for path in folder.glob("[!.]*"):  # File managers leave hidden files about.
        sync(path)
    sync(folder)
