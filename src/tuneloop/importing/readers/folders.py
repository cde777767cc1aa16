"""Finds the data files among some paths, and in the folders among them."""

import os
import re
from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress
from pathlib import Path

from tuneloop.base.errors import Invalid
from tuneloop.importing.readers import files
from tuneloop.importing.shapes.columns import listed

# Bedrock saves each large body beside its logs. By itself, a body is no call.
_BEDROCK_BODY = re.compile(r"[0-9a-f-]{36}_(input|output)\b.*")


def find_files(paths: Sequence[Path], note: Callable[[str], None]) -> list[Path]:
    """In the order given, and a folder's by name. A file that is named twice comes once."""
    found: dict[str, Path] = {}
    for path in paths:
        try:
            path.stat()
        except OSError as error:
            raise Invalid(f"{path} cannot be read: {error.strerror}.", "UNREADABLE_FILE") from None
        for file in _data_files(path, note) if path.is_dir() else [path]:
            found.setdefault(os.path.realpath(file), file)
    return list(found.values())


def _data_files(folder: Path, note: Callable[[str], None]) -> list[Path]:
    data: list[Path] = []
    skipped: list[str] = []
    for path in sorted(_walk(folder)):
        if _may_hold_rows(path):
            data.append(path)
        else:
            skipped.append(path.name)
    if skipped:
        note(f"Skipped in {folder}, as no data files: {listed(skipped)}.")
    return data


def _walk(folder: Path) -> Iterator[Path]:
    """Without hidden files and Excel's lock files. A folder that cannot be listed comes as itself."""
    unlisted: list[OSError] = []
    for parent, folders, names in os.walk(folder, onerror=unlisted.append):
        folders[:] = [name for name in folders if not name.startswith(".") and name != "__MACOSX"]
        yield from (Path(parent, name) for name in names if not name.startswith((".", "~$")))
    yield from (Path(error.filename) for error in unlisted)


def _may_hold_rows(path: Path) -> bool:
    if path.parent.name == "data" and _BEDROCK_BODY.fullmatch(path.name):
        return False
    with suppress(OSError, Invalid):  # What cannot be read is reported when its turn comes.
        return path.is_dir() or (path.is_file() and files.type_to_read(path) is not None)
    return True
