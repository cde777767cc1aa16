"""The merged model as one GGUF file, for llama.cpp."""

import math
from contextlib import closing
from pathlib import Path
from typing import Any

import gguf
import numpy as np

from tuneloop.export.folders import write_closed_set
from tuneloop.export.inputs import ExportInput, Matrix, not_exportable
from tuneloop.export.ollama import modelfile
from tuneloop.export.vocabulary import add_vocabulary

_ARCHITECTURES = {
    "llama": gguf.MODEL_ARCH.LLAMA,
    "mistral": gguf.MODEL_ARCH.LLAMA,
    "qwen2": gguf.MODEL_ARCH.QWEN2,
    "qwen3": gguf.MODEL_ARCH.QWEN3,
}
# llama.cpp's values, which are transformers' defaults too.
_YARN_FIXED = {"attention_factor": None, "mscale": None, "beta_fast": 32, "beta_slow": 1, "truncate": True}


def write_gguf(source: ExportInput, folder: Path) -> None:
    kind, path = _ARCHITECTURES[source.architecture.family], folder / f"{source.manifest.name}.gguf"
    with closing(gguf.GGUFWriter(path, gguf.MODEL_ARCH_NAMES[kind])) as writer:
        # Whatever can be refused comes before the base's weights are fetched.
        _add_description(writer, source)
        _add_dimensions(writer, source)
        slowdown = _add_rope(writer, source)
        add_vocabulary(writer, source)

        names = gguf.get_tensor_name_map(kind, source.architecture.layers)
        for name, shape in source.shapes.items():
            if (renamed := names.get_name(name, try_suffixes=(".weight", ".bias"))) is None:
                raise not_exportable(source.manifest.base_model, f"llama.cpp has no place for its tensor {name}")
            writer.add_tensor_info(renamed, shape, np.dtype(np.float32), 4 * math.prod(shape))
        if slowdown is not None:
            writer.add_tensor_info("rope_freqs.weight", slowdown.shape, slowdown.dtype, slowdown.nbytes)
        writer.write_header_to_file()
        writer.write_kv_data_to_file()
        writer.write_ti_data_to_file()
        for name in source.shapes:
            tensor = source.merged(name)
            turned = kind == gguf.MODEL_ARCH.LLAMA and name.split(".")[-2] in ("q_proj", "k_proj")
            writer.write_tensor_data(_interleaved(tensor, source.architecture.head_width) if turned else tensor)
        if slowdown is not None:
            writer.write_tensor_data(slowdown)
    write_closed_set(source, folder)
    (folder / "Modelfile").write_bytes(modelfile(source, path.name).encode())


def _add_description(writer: gguf.GGUFWriter, source: ExportInput) -> None:
    writer.add_name(source.manifest.name)
    writer.add_file_type(gguf.LlamaFileType.ALL_F32)
    writer.add_base_model_count(1)
    writer.add_base_model_name(0, source.manifest.base_model)
    writer.add_base_model_version(0, source.manifest.base_revision)
    writer.add_sampling_temp(0.0)
    writer.add_chat_template(source.chat_template)


def _add_dimensions(writer: gguf.GGUFWriter, source: ExportInput) -> None:
    shape, model_id = source.architecture, source.manifest.base_model
    if shape.family == "qwen2" and shape.heads * shape.head_width != shape.width:
        raise not_exportable(model_id, "llama.cpp needs a Qwen2's heads to add up to its width")
    if shape.family == "qwen3" and source.config.get("attention_bias"):
        raise not_exportable(model_id, "llama.cpp reads no attention biases for Qwen3")
    writer.add_block_count(shape.layers)
    writer.add_context_length(shape.context)
    writer.add_embedding_length(shape.width)
    writer.add_feed_forward_length(shape.inner_width)
    writer.add_head_count(shape.heads)
    writer.add_head_count_kv(shape.key_heads)
    writer.add_key_length(shape.head_width)
    writer.add_value_length(shape.head_width)
    writer.add_layer_norm_rms_eps(shape.norm_epsilon)
    writer.add_vocab_size(shape.vocabulary)


def _add_rope(writer: gguf.GGUFWriter, source: ExportInput) -> Matrix | None:
    """Returns Llama 3's scaling, which GGUF holds as a tensor."""
    shape, model_id = source.architecture, source.manifest.base_model
    writer.add_rope_dimension_count(shape.head_width)
    writer.add_rope_freq_base(shape.rope_theta)
    if shape.rope_type == "default":
        return None
    rope = source.config.get("rope_scaling") or source.config["rope_parameters"]
    longest = source.config["max_position_embeddings"]
    original = rope.get("original_max_position_embeddings", longest)
    if shape.rope_type == "llama3":
        if _ARCHITECTURES[shape.family] != gguf.MODEL_ARCH.LLAMA:
            raise not_exportable(model_id, "llama.cpp scales positions in Llama 3's way only for Llama and Mistral")
        return _llama3_slowdown(rope, original, shape.rope_theta, shape.head_width)
    if shape.rope_type == "yarn":
        if changed := [key for key, usual in _YARN_FIXED.items() if rope.get(key) not in (None, usual)]:
            raise not_exportable(model_id, f"it changes YaRN's {changed[0]}")
        writer.add_rope_scaling_orig_ctx_len(original)
    writer.add_rope_scaling_type(gguf.RopeScalingType(shape.rope_type))
    writer.add_rope_scaling_factor(rope.get("factor") or longest / original)
    return None


def _llama3_slowdown(rope: dict[str, Any], original: int, theta: float, head_width: int) -> Matrix:
    """What each frequency is divided by: `factor` for slow ones, 1 for fast ones, and a blend between."""
    turns = original / (2 * math.pi) * theta ** -(np.arange(0, head_width, 2) / head_width)
    kept = np.interp(turns, [rope["low_freq_factor"], rope["high_freq_factor"]], [1 / rope["factor"], 1])
    return np.asarray(1 / kept, np.float32)


def _interleaved(rows: Matrix, head_width: int) -> Matrix:
    """transformers turns row i of a head with row i + half; llama.cpp's Llama turns neighbours."""
    order = np.arange(len(rows)).reshape(-1, 2, head_width // 2).transpose(0, 2, 1)
    return rows[order.ravel()]
