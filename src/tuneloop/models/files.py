"""A base model's files: from its folder, from the hub's cache, or downloaded."""

import hashlib
import json
import logging
import re
from pathlib import Path

from tuneloop.base.errors import Unavailable, Unprocessable
from tuneloop.models.errors import not_trainable
from tuneloop.models.interface import Base

_TEXT_FILES = ["config.json", "generation_config.json", "tokenizer.json", "tokenizer_config.json"]
_TEXT_FILES += ["special_tokens_map.json", "chat_template.jinja"]
_WEIGHTS, _WEIGHTS_INDEX = "model.safetensors", "model.safetensors.index.json"
_FINGERPRINT_BYTES = 2**20


def text_folder(base: Base) -> Path:
    """A folder with the model's configuration, tokenizer and chat template."""
    return _folder(base, _TEXT_FILES, with_weights=False)


def full_folder(base: Base) -> Path:
    """A folder with the weights too."""
    return _folder(base, [*_TEXT_FILES, _WEIGHTS, _WEIGHTS_INDEX, "model-*.safetensors"], with_weights=True)


def weight_files(folder: Path) -> list[Path]:
    index = folder / _WEIGHTS_INDEX
    names = set(json.loads(index.read_bytes())["weight_map"].values()) if index.exists() else {_WEIGHTS}
    return [folder / name for name in sorted(names)]


def model_files(folder: Path) -> list[Path]:
    """Those that make up the model. An operator's folder may hold others."""
    return [*filter(Path.exists, (folder / name for name in [*_TEXT_FILES, _WEIGHTS_INDEX])), *weight_files(folder)]


def missing_file(folder: Path, *, with_weights: bool = True) -> str | None:
    needed = [folder / name for name in ("config.json", "tokenizer.json", "tokenizer_config.json")]
    try:
        needed += weight_files(folder) if with_weights else []
    except (OSError, ValueError, LookupError, TypeError, AttributeError):  # Cut short, or not an index at all.
        return f"readable {_WEIGHTS_INDEX}"
    return next((path.name for path in needed if not path.exists()), None)


def fingerprint(folder: Path) -> str:
    """Stands for a local model's revision. Of each file of weights it reads the size and the two ends."""
    digest = hashlib.sha256()
    for name in _TEXT_FILES:
        if (folder / name).exists():
            digest.update((folder / name).read_bytes())
    for path in weight_files(folder):
        size = path.stat().st_size
        with path.open("rb") as file:
            digest.update(str(size).encode() + file.read(_FINGERPRINT_BYTES))
            file.seek(max(0, size - _FINGERPRINT_BYTES))
            digest.update(file.read())
    return digest.hexdigest()[:40]


def commit_of(model_id: str, revision: str | None) -> str:
    """The commit that a branch or tag of a hub model names now."""
    if revision and re.fullmatch("[0-9a-f]{40}", revision):
        return revision
    if commit := _ask_hub(model_id, revision):
        return commit
    if cached := _cached(model_id, revision, _TEXT_FILES):
        return cached.name
    raise Unprocessable(
        f"The hub did not give a revision of {model_id}; check the name, the network and HF_TOKEN,"
        " or add the model as a local folder under [[models]].",
        "MODEL_REVISION_UNAVAILABLE",
    )


def _folder(base: Base, patterns: list[str], *, with_weights: bool) -> Path:
    if base.path:
        folder = Path(base.path)
        if missing_file(folder) or fingerprint(folder) != base.revision:
            message = f"The files of {base.id} in {folder} are gone or have changed; put the original ones back."
            raise Unavailable(message, "MODEL_UNAVAILABLE")
        return folder
    cached = _cached(base.id, base.revision, patterns)
    if cached and not missing_file(cached, with_weights=with_weights):
        return cached
    folder = _download(base, patterns)
    if name := missing_file(folder, with_weights=with_weights):
        raise not_trainable(base.id, f"it has no {name}; choose a model that has")
    return folder


def _cached(model_id: str, revision: str | None, patterns: list[str]) -> Path | None:
    from huggingface_hub import snapshot_download

    try:
        return Path(snapshot_download(model_id, revision=revision, allow_patterns=patterns, local_files_only=True))
    except (OSError, ValueError):
        return None


def _ask_hub(model_id: str, revision: str | None) -> str | None:
    from huggingface_hub import model_info

    try:
        return model_info(model_id, revision=revision, timeout=10).sha
    except Exception:  # The hub's client lets the errors of its HTTP library through.
        return None


def _download(base: Base, patterns: list[str]) -> Path:
    from huggingface_hub import snapshot_download
    from huggingface_hub.utils import disable_progress_bars  # type: ignore[attr-defined]

    disable_progress_bars()
    logging.getLogger("huggingface_hub").setLevel(logging.ERROR)
    error = Unavailable(
        f"{base.id} could not be downloaded; check the network, the free disk space and HF_TOKEN,"
        " or add the model as a local folder under [[models]].",
        "MODEL_UNAVAILABLE",
    )
    # A download retries for minutes, so one short question comes first.
    if not _ask_hub(base.id, base.revision):
        raise error
    try:
        return Path(snapshot_download(base.id, revision=base.revision, allow_patterns=patterns))
    except Exception:
        raise error from None
