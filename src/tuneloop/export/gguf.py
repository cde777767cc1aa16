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


def write_gguf(inputs: ExportInput, folder: Path) -> None:
    kind, path = _ARCHITECTURES[inputs.architecture.family], folder / f"{inputs.manifest.name}.gguf"
    with closing(gguf.GGUFWriter(path, gguf.MODEL_ARCH_NAMES[kind])) as writer:
        # Whatever can be refused comes before the base's weights are fetched.
        _add_description(writer, inputs)
        _add_dimensions(writer, inputs)
        rope_factors = _add_rope(writer, inputs)
        add_vocabulary(writer, inputs)

        names = gguf.get_tensor_name_map(kind, inputs.architecture.num_layers)
        for name, shape in inputs.shapes.items():
            if (renamed := names.get_name(name, try_suffixes=(".weight", ".bias"))) is None:
                raise not_exportable(inputs.manifest.base_model, f"llama.cpp has no place for its tensor {name}")
            writer.add_tensor_info(renamed, shape, np.dtype(np.float32), 4 * math.prod(shape))
        if rope_factors is not None:
            writer.add_tensor_info("rope_freqs.weight", rope_factors.shape, rope_factors.dtype, rope_factors.nbytes)
        writer.write_header_to_file()
        writer.write_kv_data_to_file()
        writer.write_ti_data_to_file()
        for name in inputs.shapes:
            tensor = inputs.merged(name)
            is_rotary = kind == gguf.MODEL_ARCH.LLAMA and name.split(".")[-2] in ("q_proj", "k_proj")
            writer.write_tensor_data(_interleaved(tensor, inputs.architecture.head_dim) if is_rotary else tensor)
        if rope_factors is not None:
            writer.write_tensor_data(rope_factors)
    write_closed_set(inputs, folder)
    (folder / "Modelfile").write_bytes(modelfile(inputs, path.name).encode())


def _add_description(writer: gguf.GGUFWriter, inputs: ExportInput) -> None:
    writer.add_name(inputs.manifest.name)
    writer.add_file_type(gguf.LlamaFileType.ALL_F32)
    writer.add_base_model_count(1)
    writer.add_base_model_name(0, inputs.manifest.base_model)
    writer.add_base_model_version(0, inputs.manifest.base_revision)
    writer.add_sampling_temp(0.0)
    writer.add_chat_template(inputs.chat_template)


def _add_dimensions(writer: gguf.GGUFWriter, inputs: ExportInput) -> None:
    arch, model_id = inputs.architecture, inputs.manifest.base_model
    if arch.family == "qwen2" and arch.num_heads * arch.head_dim != arch.hidden_size:
        raise not_exportable(model_id, "llama.cpp needs a Qwen2's heads to add up to its width")
    if arch.family == "qwen3" and inputs.config.get("attention_bias"):
        raise not_exportable(model_id, "llama.cpp reads no attention biases for Qwen3")
    writer.add_block_count(arch.num_layers)
    writer.add_context_length(arch.context_length)
    writer.add_embedding_length(arch.hidden_size)
    writer.add_feed_forward_length(arch.intermediate_size)
    writer.add_head_count(arch.num_heads)
    writer.add_head_count_kv(arch.num_kv_heads)
    writer.add_key_length(arch.head_dim)
    writer.add_value_length(arch.head_dim)
    writer.add_layer_norm_rms_eps(arch.rms_norm_eps)
    writer.add_vocab_size(arch.vocab_size)


def _add_rope(writer: gguf.GGUFWriter, inputs: ExportInput) -> Matrix | None:
    """Returns Llama 3's scaling, which GGUF holds as a tensor."""
    arch, model_id = inputs.architecture, inputs.manifest.base_model
    writer.add_rope_dimension_count(arch.head_dim)
    writer.add_rope_freq_base(arch.rope_theta)
    if arch.rope_type == "default":
        return None
    rope = inputs.config.get("rope_scaling") or inputs.config["rope_parameters"]
    longest = inputs.config["max_position_embeddings"]
    original = rope.get("original_max_position_embeddings", longest)
    if arch.rope_type == "llama3":
        if _ARCHITECTURES[arch.family] != gguf.MODEL_ARCH.LLAMA:
            raise not_exportable(model_id, "llama.cpp scales positions in Llama 3's way only for Llama and Mistral")
        return _llama3_rope_factors(rope, original, arch.rope_theta, arch.head_dim)
    if arch.rope_type == "yarn":
        if changed := [key for key, usual in _YARN_FIXED.items() if rope.get(key) not in (None, usual)]:
            raise not_exportable(model_id, f"it changes YaRN's {changed[0]}")
        writer.add_rope_scaling_orig_ctx_len(original)
    writer.add_rope_scaling_type(gguf.RopeScalingType(arch.rope_type))
    writer.add_rope_scaling_factor(rope.get("factor") or longest / original)
    return None


def _llama3_rope_factors(rope: dict[str, Any], original: int, theta: float, head_dim: int) -> Matrix:
    """What each frequency is divided by: `factor` for slow ones, 1 for fast ones, and a blend between."""
    rotations = original / (2 * math.pi) * theta ** -(np.arange(0, head_dim, 2) / head_dim)
    kept = np.interp(rotations, [rope["low_freq_factor"], rope["high_freq_factor"]], [1 / rope["factor"], 1])
    return np.asarray(1 / kept, np.float32)


def _interleaved(rows: Matrix, head_dim: int) -> Matrix:
    """Permutes rows for the rotary embedding: transformers pairs row i with i + half, and llama.cpp neighbours."""
    order = np.arange(len(rows)).reshape(-1, 2, head_dim // 2).transpose(0, 2, 1)
    return rows[order.ravel()]
