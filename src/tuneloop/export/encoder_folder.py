"""An encoder's export: its ONNX files, with the code that the server runs them by."""

import json
import shutil
from collections.abc import Callable
from importlib import metadata
from pathlib import Path
from string import Template

from tuneloop.base.errors import Unavailable, Unprocessable
from tuneloop.export.manifest import Manifest
from tuneloop.models.encoder import runtime
from tuneloop.models.encoder.runtime import model, scope

PACKAGE = "tuneloop_encoder"


def write_onnx(manifest: Manifest, folder: Path, download: Callable[[str], None]) -> None:
    """`download` puts one of the manifest's files into `folder`."""
    for name in manifest.files:
        download(name)
    try:
        stored = json.loads((folder / model.MANIFEST).read_bytes())
        if stored["format"] != model.FORMAT:
            message = "This release does not run encoders as the version's server does; use the same release as it."
            raise Unprocessable(message, "RENDERING_UNKNOWN")
        form = model.Encoder(folder).forms.forms[0]
    except Unprocessable:
        raise
    except Exception as error:  # ONNX Runtime's and the tokenizer's errors have no common class.
        raise Unavailable("The downloaded encoder cannot be loaded. Run the command again.") from error

    shutil.copytree(
        Path(runtime.__file__).parent,
        folder / PACKAGE,
        ignore=shutil.ignore_patterns("__pycache__"),
        copy_function=shutil.copyfile,
    )
    values = {
        "name": manifest.name,
        "package": PACKAGE,
        "answer": "`tool` and `arguments`" if form.tool else "`fields`" if form.label is None else "`label`",
        "origin": f"from {stored['model']['id']}" if stored["model"] else "on n-grams, from no pretrained model",
        "max_characters": f"{scope.MAX_CHARACTERS:,}",
        "max_turns": f"{scope.MAX_TURNS:,}",
        **{library: metadata.version(library) for library in ("onnxruntime", "tokenizers")},
    }
    for template in Path(__file__).with_name("encoder_templates").glob("*.in"):
        (folder / template.stem).write_text(Template(template.read_text("utf-8")).substitute(values), "utf-8")
