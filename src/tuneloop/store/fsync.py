"""Waits for files to reach the disk, so that they outlast a power cut."""

import os
import sys
from pathlib import Path


def sync_file(path: Path) -> None:
    with path.open("r+b") as file:  # Windows flushes only what is open for writing.
        os.fsync(file.fileno())


def sync_folder(folder: Path) -> None:
    """Its list of names: a file that was made, renamed or removed stays so."""
    if sys.platform != "win32":  # It cannot open a folder, and journals names by itself.
        handle = os.open(folder, os.O_RDONLY)
        try:
            os.fsync(handle)
        finally:
            os.close(handle)


def sync_files_in(folder: Path) -> None:
    for path in folder.glob("[!.]*"):  # File managers leave hidden files about.
        sync_file(path)
    sync_folder(folder)
