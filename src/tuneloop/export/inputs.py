"""What an export is made from: a base model's files and an adapter, read without torch."""

import json
from collections.abc import Callable
from fnmatch import fnmatchcase
from functools import cached_property
from pathlib import Path

import ml_dtypes  # noqa: F401  Importing it lets numpy, and so safetensors, read bfloat16.
import numpy as np
from numpy.typing import NDArray
from safetensors import safe_open

from tuneloop.base.errors import Unprocessable
from tuneloop.export.manifest import ADAPTER_WEIGHTS, BASE_FOLDER, Manifest
from tuneloop.models import closed_set, files
from tuneloop.models.interface import RENDERING, Base
from tuneloop.models.renderer import Renderer

Matrix = NDArray[np.float32]


def not_exportable(model_id: str, why: str) -> Unprocessable:
    return Unprocessable(
        f"{model_id} cannot be written as GGUF: {why}; use --format merged or adapter.", "FORMAT_UNSUPPORTED"
    )


class ExportInput:
    """A version's adapter with its base model's files."""

    def __init__(self, manifest: Manifest, downloads: Path, download: Callable[[str], None]) -> None:
        """`download` puts one of the manifest's files into `downloads`. The base's weights wait until they are read."""
        if manifest.rendering != RENDERING:
            message = "This release does not write prompts as the version's server does; use the same release as it."
            raise Unprocessable(message, "RENDERING_UNKNOWN")
        self.manifest, self.adapter_file, self._download = manifest, downloads / ADAPTER_WEIGHTS, download
        self._base = Base(manifest.base_model, manifest.base_revision)
        self._base_weights = [name for name in manifest.files if fnmatchcase(name, f"{BASE_FOLDER}/*.safetensors")]
        for name in manifest.files.keys() - self._base_weights:
            download(name)
        self._folder = downloads / BASE_FOLDER if manifest.base_is_local else files.text_folder(self._base)
        self.renderer = Renderer(self._folder, manifest.base_model)
        self.architecture = self.renderer.architecture
        self.closed_set = [
            self.renderer.tokenizer.decode(list(tokens[:-1])) for tokens in closed_set.read(downloads) or []
        ]
        self.config = json.loads((self._folder / "config.json").read_bytes())

    @cached_property
    def chat_template(self) -> str:
        """The server's, made to ignore what runtimes supply differently: special tokens' names, and today's date."""
        template = self.renderer.chat_template.replace("strftime_now", "never_defined")
        values = {key: json.dumps(text, ensure_ascii=False) for key, text in self.renderer.special_tokens.items()}
        return "".join(f"{{%- set {key} = {value} -%}}" for key, value in values.items() if key in template) + template

    @cached_property
    def shapes(self) -> dict[str, tuple[int, ...]]:
        """Of the tensors that the engine computes with."""
        unused = ("inv_freq", "lm_head.weight") if self.architecture.tied_embeddings else ("inv_freq",)
        return {name: shape for name, (_, shape) in self._tensor_files.items() if not name.endswith(unused)}

    def merged(self, name: str) -> Matrix:
        """A tensor with its LoRA update added, in fp32: bf16 would round most of the update away."""
        with safe_open(self._tensor_files[name][0], "np") as base:
            tensor: Matrix = base.get_tensor(name).astype(np.float32)
        down, up = (f"base_model.model.{name.removesuffix('.weight')}.lora_{factor}.weight" for factor in "AB")
        with safe_open(self.adapter_file, "np") as adapter:
            if down in adapter.keys():  # noqa: SIM118
                scale = self.manifest.adapter_config["lora_alpha"] / self.manifest.adapter_config["r"]
                tensor += (scale * adapter.get_tensor(up)) @ adapter.get_tensor(down)
        return tensor

    @cached_property
    def _tensor_files(self) -> dict[str, tuple[Path, tuple[int, ...]]]:
        for name in self._base_weights:
            self._download(name)
        locations: dict[str, tuple[Path, tuple[int, ...]]] = {}
        for path in files.weight_files(self._folder if self.manifest.base_is_local else files.full_folder(self._base)):
            with safe_open(path, "np") as file:
                locations |= {name: (path, tuple(file.get_slice(name).get_shape())) for name in file.keys()}  # noqa: SIM118
        return locations
