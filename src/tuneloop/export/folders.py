"""The two exports in Hugging Face's layouts: the adapter alone, and merged into its base."""

import json
import math
import shutil
from pathlib import Path
from typing import Any

from safetensors.numpy import save_file

from tuneloop.export.inputs import ExportInput
from tuneloop.export.manifest import ADAPTER_CONFIG, ADAPTER_WEIGHTS

# A shard is held in memory while it is written.
SHARD_BYTES = 2**30
_GBNF_ESCAPES = {code: f"\\x{code:02x}" for code in (*range(0x20), *b'"\\')}


def write_adapter(inputs: ExportInput, folder: Path) -> None:
    shutil.copyfile(inputs.adapter_file, folder / ADAPTER_WEIGHTS)
    write_json(folder / ADAPTER_CONFIG, inputs.manifest.adapter_config)
    _write_chat_files(inputs, folder)


def write_merged(inputs: ExportInput, folder: Path) -> None:
    write_json(folder / "config.json", _portable(inputs.config) | {"dtype": "float32", "torch_dtype": "float32"})
    sizes = {name: 4 * math.prod(shape) for name, shape in inputs.shapes.items()}
    shards = _shards(sizes)
    locations: dict[str, str] = {}
    for number, names in enumerate(shards, 1):
        file = "model.safetensors" if len(shards) == 1 else f"model-{number:05}-of-{len(shards):05}.safetensors"
        save_file({name: inputs.merged(name) for name in names}, folder / file, {"format": "pt"})
        # safetensors leaves it readable by its owner alone, and a runtime often runs as another user.
        shutil.copymode(folder / "config.json", folder / file)
        locations |= dict.fromkeys(names, file)
    if len(shards) > 1:
        index = {"metadata": {"total_size": sum(sizes.values())}, "weight_map": locations}
        write_json(folder / "model.safetensors.index.json", index)
    _write_chat_files(inputs, folder)


def write_closed_set(inputs: ExportInput, folder: Path) -> None:
    """As a list, and as a GBNF grammar, which llama.cpp and vLLM take."""
    if inputs.closed_set:
        (folder / "answers.json").write_text(json.dumps(inputs.closed_set, indent=2) + "\n", "utf-8")
        choices = " | ".join(f'"{answer.translate(_GBNF_ESCAPES)}"' for answer in inputs.closed_set)
        (folder / "answers.gbnf").write_bytes(f"root ::= {choices}\n".encode())


def write_json(path: Path, content: dict[str, Any]) -> None:
    path.write_text(json.dumps(content, indent=2) + "\n", "utf-8")


def _write_chat_files(inputs: ExportInput, folder: Path) -> None:
    renderer = inputs.renderer
    (folder / "tokenizer.json").write_bytes(renderer.tokenizer.to_str().encode())
    (folder / "chat_template.jinja").write_bytes(inputs.chat_template.encode())
    # A model's own class builds a tokenizer afresh, which for SmolLM2 splits text differently. This one reads the file.
    tokenizer_config = _portable(renderer.tokenizer_config) | {"tokenizer_class": "PreTrainedTokenizerFast"}
    write_json(folder / "tokenizer_config.json", tokenizer_config)
    generation = {
        "do_sample": False,
        "repetition_penalty": 1.0,
        "eos_token_id": sorted(renderer.end_tokens),
        "pad_token_id": renderer.end_token,
        "max_length": inputs.architecture.context_length,
    }
    write_json(folder / "generation_config.json", generation)
    write_closed_set(inputs, folder)


def _portable(config: dict[str, Any]) -> dict[str, Any]:
    """Without the base's template, and what points at files that are not exported."""
    return {
        key: value
        for key, value in config.items()
        if key not in ("chat_template", "auto_map") and not key.endswith(("_path", "_file", "_dir"))
    }


def _shards(sizes: dict[str, int]) -> list[list[str]]:
    shards: list[list[str]] = []
    free = 0
    for name, size in sizes.items():
        if size > free:
            shards.append([])
            free = SHARD_BYTES
        shards[-1].append(name)
        free -= size
    return shards
