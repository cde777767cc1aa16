"""The folder that an export goes to. It gets every file or none."""

import shutil
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from tuneloop.base import temp_folders
from tuneloop.base.errors import Conflict, Invalid


@contextmanager
def staged(target: Path) -> Iterator[tuple[Path, Path]]:
    """Gives a folder whose files become `target`'s if the block ends well, and one for scratch."""
    try:
        _refuse_if_taken(target)
        # An empty folder is filled, not replaced: it may be a mount, or somebody's working directory.
        nearest = next(folder for folder in (target, *target.absolute().parents) if folder.exists())
        with temp_folders.folder(nearest, "export") as scratch:
            (draft := scratch / "draft").mkdir()
            yield draft, scratch
            _refuse_if_taken(target)
            if target.exists():
                for file in draft.iterdir():
                    shutil.move(file, target)
            else:
                target.parent.mkdir(parents=True, exist_ok=True)
                draft.rename(target)
    except OSError as error:
        why = error.strerror or "the disk may be full"
        raise Invalid(f"{target} cannot be written ({why}). Make room, or choose another --out.") from None


def _refuse_if_taken(target: Path) -> None:
    if target.exists() and (not target.is_dir() or not all(map(temp_folders.is_one, target.iterdir()))):
        raise Conflict(f"{target} exists and is not an empty folder. Remove it, or choose another --out.")
