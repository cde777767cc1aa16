"""The names that adapters have in vLLM, and their copies in the folder that it shares with tuneloop."""

import hashlib
import os
import re
import shutil
from pathlib import Path, PurePosixPath

from tuneloop.base.errors import Unavailable
from tuneloop.base.settings import VllmServer

_FILES = ("adapter_config.json", "adapter_model.safetensors")


def prefix_of(adapter: str) -> str:
    """How the adapter's name begins. It is the same in every process, and needs no file."""
    return f"tuneloop.{re.sub(r'[^A-Za-z0-9_-]', '_', Path(adapter).parent.name)}."


def name_of(adapter: str) -> str:
    """The adapter's name in vLLM. It includes a digest, because vLLM's cache under a name outlives the weights."""
    digest = hashlib.sha256()
    try:
        for name in _FILES:
            with Path(adapter, name).open("rb") as file:
                digest.update(hashlib.file_digest(file, "sha256").digest())
    except OSError:
        message = f"The adapter in {adapter} cannot be read; restore it from a backup, or train again."
        raise Unavailable(message, "MODEL_UNAVAILABLE") from None
    return prefix_of(adapter) + digest.hexdigest()[:16]


def publish(settings: VllmServer, adapter: str, name: str) -> str:
    """Where vLLM finds the adapter. It reads that path again whenever it has dropped the adapter to make room."""
    if settings.adapters_folder is None:
        return str(Path(adapter).absolute())
    copy = settings.adapters_folder / name
    if not all((copy / file).exists() for file in _FILES):
        copy.mkdir(parents=True, exist_ok=True)
        for file in _FILES:
            # Several processes may do this at once, and vLLM must never see half a file.
            partial = copy / f"{os.urandom(8).hex()}.partial"
            try:
                shutil.copyfile(Path(adapter, file), partial)
                partial.replace(copy / file)
            finally:
                partial.unlink(missing_ok=True)
    return str(PurePosixPath(settings.adapters_folder_in_vllm or settings.adapters_folder) / name)


def remove(settings: VllmServer, adapter: str) -> None:
    if settings.adapters_folder:
        for copy in settings.adapters_folder.glob(f"{prefix_of(adapter)}*"):
            shutil.rmtree(copy, ignore_errors=True)
            if copy.exists():
                raise OSError("The copy is still there.")
