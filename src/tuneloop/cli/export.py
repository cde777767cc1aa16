"""`tuneloop export`."""

import shutil
import signal
import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from enum import StrEnum
from functools import partial
from http.client import HTTPException
from pathlib import Path
from typing import TYPE_CHECKING, Annotated
from urllib.parse import quote

import typer

from tuneloop.base import temp_folders
from tuneloop.base.errors import Conflict, Invalid, Unavailable, Unprocessable
from tuneloop.cli.connection import ServerConnection
from tuneloop.cli.options import Slug
from tuneloop.cli.output import plain
from tuneloop.cli.session import Session

if TYPE_CHECKING:
    from tuneloop.export.manifest import Manifest


class Format(StrEnum):
    adapter = "adapter"
    merged = "merged"
    gguf = "gguf"
    onnx = "onnx"


def export(
    session: Session,
    slug: Slug,
    form: Annotated[
        Format | None,
        typer.Option(
            "--format",
            help="For an encoder, onnx. For a decoder, adapter (PEFT), merged (transformers and vLLM) "
            "or gguf (llama.cpp and Ollama).",
            show_default="onnx or adapter",
        ),
    ] = None,
    version: Annotated[int | None, typer.Option(min=1, metavar="N", show_default="the live one")] = None,
    out: Annotated[Path | None, typer.Option(help="A new or empty folder.", show_default="SLUG-vN-FORMAT")] = None,
) -> None:
    """Write a version as files that run without tuneloop."""
    # Like Ctrl-C, so that the unfinished files are removed.
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    target, form = export_version(session.api.connection, slug, version, form, out)
    session.output.json({"folder": str(target), "format": form})
    session.output.say(f"Wrote {typer.format_filename(target)}.")


def export_version(
    connection: ServerConnection, slug: str, version: int | None, form: Format | None, out: Path | None
) -> tuple[Path, Format]:
    """Returns the folder, and the format that was written."""
    from tuneloop.export.folders import write_json

    route = f"/api/loop/pipelines/{quote(slug, safe='', errors='replace')}/export"
    manifest = _manifest(connection, route + (f"?version={version}" if version else ""))
    form = form or Format(manifest.formats[0])
    if form not in manifest.formats:
        raise Unprocessable(
            f"{manifest.name} cannot be written as {form}; use --format {' or '.join(manifest.formats)}.",
            "FORMAT_UNSUPPORTED",
        )
    for warning in manifest.warnings:
        print(f"Warning: {plain(warning)}", file=sys.stderr)
    target = out or Path(f"{manifest.name}-{form}")
    download = partial(_download, connection, route, manifest)
    with _staged(target) as (draft, scratch):
        if form == Format.onnx:
            from tuneloop.export.encoder_folder import write_onnx

            write_onnx(manifest, draft, partial(download, draft))
        else:
            _write_decoder(form, manifest, draft, scratch, partial(download, scratch))
        write_json(draft / "tuneloop.json", manifest.model_dump(exclude={"files", "formats", "adapter_config"}))
    return target, form


def _write_decoder(
    form: Format, manifest: "Manifest", draft: Path, scratch: Path, download: Callable[[str], None]
) -> None:
    from safetensors import SafetensorError

    from tuneloop.export.folders import write_adapter, write_merged
    from tuneloop.export.gguf import write_gguf
    from tuneloop.export.inputs import ExportInput

    write = {Format.adapter: write_adapter, Format.merged: write_merged, Format.gguf: write_gguf}[form]
    try:
        write(ExportInput(manifest, scratch, download), draft)
    except SafetensorError as error:
        message = f"The weights cannot be read or written ({error}). Check them, and the free disk space."
        raise Unavailable(message) from None


def _manifest(connection: ServerConnection, route: str) -> "Manifest":
    from tuneloop.export.manifest import Manifest

    try:
        manifest = Manifest.model_validate(connection.call("GET", route)["export"])
        return manifest.model_copy(update={"formats": [Format(name) for name in manifest.formats]})
    except (ValueError, KeyError, TypeError):
        raise Unavailable(
            f"{connection.url} describes its export in another way. Use the same release as it."
        ) from None


def _download(connection: ServerConnection, route: str, manifest: "Manifest", folder: Path, name: str) -> None:
    path = folder / name
    path.parent.mkdir(exist_ok=True)
    with (
        # By number, since another version may have gone live meanwhile.
        connection.open("GET", f"{route}/{quote(name)}?version={manifest.version}") as reply,
        path.open("wb") as file,
        suppress(HTTPException, ConnectionError, TimeoutError),
    ):
        shutil.copyfileobj(reply, file)
    if path.stat().st_size != manifest.files[name]:
        raise Unavailable(f"The download from {connection.url} was cut short. Run the command again.")


@contextmanager
def _staged(target: Path) -> Iterator[tuple[Path, Path]]:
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
