"""A private folder for files in the making, which does not outlast its process, however that ends."""

import secrets
import shutil
import subprocess
import sys
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path

from filelock import FileLock

_FOLDERS = f"tuneloop-*-{'[0-9a-f]' * 16}.unfinished"
# Its input closes when its parent ends, even by SIGKILL.
_CLEANER = """
import contextlib, os, shutil, signal, sys
signal.signal(signal.SIGTERM, signal.SIG_IGN)
sys.stdin.read()
shutil.rmtree(sys.argv[1], ignore_errors=True)
with contextlib.suppress(OSError):
    os.unlink(sys.argv[2])
"""


@contextmanager
def folder(parent: Path, purpose: str) -> Iterator[Path]:
    """If this process is killed, a second one removes it. After a power cut, the next use of `parent` does."""
    parent.stat()  # Or the lock would make a folder that is missing.
    _sweep(parent)
    path = parent.absolute() / f"tuneloop-{purpose}-{secrets.token_hex(8)}.unfinished"
    with ExitStack() as stack:
        cleaner = [sys.executable, "-I", "-S", "-c", _CLEANER, str(path), str(_lock_of(path))]
        stack.enter_context(subprocess.Popen(cleaner, stdin=subprocess.PIPE, start_new_session=True))
        stack.callback(_lock_of(path).unlink, missing_ok=True)
        stack.enter_context(FileLock(_lock_of(path), thread_local=False))
        path.mkdir(mode=0o700)
        stack.callback(shutil.rmtree, path, ignore_errors=True)
        yield path


def is_one(entry: Path) -> bool:
    """Whether it is such a folder, or the lock of one."""
    return entry.match(_FOLDERS) or entry.match(f"{_FOLDERS}.lock")


def _sweep(parent: Path) -> None:
    for path in parent.glob(_FOLDERS):
        with suppress(OSError):  # It is in use, or another user's.
            with FileLock(_lock_of(path), blocking=False):
                shutil.rmtree(path)
            _lock_of(path).unlink(missing_ok=True)


def _lock_of(path: Path) -> Path:
    return path.with_name(f"{path.name}.lock")
