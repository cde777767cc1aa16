"""Finds what a version is made of, so that it can be exported on any machine."""

import json
from pathlib import Path
from typing import Any

from tuneloop.base.errors import Conflict, NotFound
from tuneloop.export.manifest import ADAPTER_CONFIG, ADAPTER_WEIGHTS, BASE_FOLDER, Manifest
from tuneloop.installation import Installation
from tuneloop.models import closed_set, files, kinds
from tuneloop.models.interface import Base
from tuneloop.pipelines import records as pipelines
from tuneloop.store import checksums
from tuneloop.trainings import history, weights
from tuneloop.trainings.history import History
from tuneloop.trainings.records import Training


def describe(
    installation: Installation, workspace_id: str, pipeline: str, version: int | None
) -> tuple[Manifest, dict[str, Path]]:
    """The manifest of `version` or of the live one, and where each file that it lists is."""
    with installation.db.reading() as conn:
        past = history.load(conn, pipelines.get(conn, workspace_id, pipeline))
    training = _with_weights(past, version)
    weights.check(installation, training)
    base, folder = training.plan.base, installation.artifacts.adapter(training.id)
    formats = kinds.of(base).export_formats
    try:
        paths, config = _adapter_parts(base, folder) if "adapter" in formats else (_whole_model(folder), {})
        sizes = {name: path.stat().st_size for name, path in paths.items()}
    except (OSError, ValueError):
        raise checksums.damaged(folder) from None
    manifest = Manifest(
        pipeline=past.pipeline.slug,
        version=training.version or 0,
        base_model=base.id,
        base_revision=base.revision,
        base_is_local=base.path is not None,
        rendering=training.plan.rendering,
        formats=list(formats),
        adapter_config=config,
        files=sizes,
        warnings=_warnings(past, training),
    )
    return manifest, paths


def file_of(installation: Installation, workspace_id: str, pipeline: str, version: int | None, name: str) -> Path:
    _, paths = describe(installation, workspace_id, pipeline, version)
    if name not in paths:
        raise NotFound("The version has no such file. Its export's manifest lists them.")
    return paths[name]


def _with_weights(past: History, version: int | None) -> Training:
    slug, live = past.pipeline.slug, past.live
    if live is None:
        raise Conflict(f"{slug} has no live version yet. Export it once a training has gone live.", "NO_LIVE_VERSION")
    training = next((known for known in past.versions if known.version == (version or live.version)), None)
    if training and training.has_weights:
        return training
    choice = "Export one of: " + ", ".join(f"v{known.version}" for known in past.versions if known.has_weights) + "."
    if training is None:
        raise NotFound(f"{slug} has no v{version}. {choice}", "VERSION_NOT_FOUND")
    why = "it learned a deleted sample" if training.id in past.deleted else "it could no longer go live"
    raise Conflict(f"The weights of v{training.version} were deleted because {why}. {choice}", "WEIGHTS_DELETED")


def _adapter_parts(base: Base, folder: Path) -> tuple[dict[str, Path], dict[str, Any]]:
    """An adapter's files, with those of a local base, and its configuration."""
    paths = {ADAPTER_WEIGHTS: folder / ADAPTER_WEIGHTS}
    if base.path is not None:
        paths |= {f"{BASE_FOLDER}/{path.name}": path for path in files.model_files(files.full_folder(base))}
    if (folder / closed_set.FILE).exists():
        paths[closed_set.FILE] = folder / closed_set.FILE
    return paths, json.loads((folder / ADAPTER_CONFIG).read_bytes()) | {"base_model_name_or_path": base.id}


def _whole_model(folder: Path) -> dict[str, Path]:
    return {path.name: path for path in sorted(folder.glob("[!.]*")) if path.name != checksums.FILE}


def _warnings(past: History, training: Training) -> list[str]:
    if not (count := len(past.deleted.get(training.id, ()))):
        return []
    learned = "a sample that has" if count == 1 else f"{count:,} samples that have"
    return [
        f"v{training.version} learned {learned} since been deleted, and may repeat what it learned. "
        "Once a rebuilt version is live, export that and delete this copy."
    ]
