"""The merged model as one GGUF file, for llama.cpp, with a Modelfile for Ollama."""

import json
import math
import re
from contextlib import closing
from pathlib import Path
from typing import Any

import gguf
import numpy as np

from tuneloop.base.errors import Invalid
from tuneloop.export.folders import write_closed_set
from tuneloop.export.inputs import ExportInput, Matrix, not_exportable
from tuneloop.models.chat_template import ChatTemplate

_ARCHITECTURES = {
    "llama": gguf.MODEL_ARCH.LLAMA,
    "mistral": gguf.MODEL_ARCH.LLAMA,
    "qwen2": gguf.MODEL_ARCH.QWEN2,
    "qwen3": gguf.MODEL_ARCH.QWEN3,
}
# llama.cpp's values, which are transformers' defaults too.
_YARN_FIXED = {"attention_factor": None, "mscale": None, "beta_fast": 32, "beta_slow": 1, "truncate": True}
_GPT2_WORDS, _DIGITS = "<GPT-2's words>", "<each digit>"
_WORDS = r"(?i:'s|'t|'re|'ve|'m|'ll|'d)|[^\r\n\p{L}\p{N}]?\p{L}+|"
_REST = r"| ?[^\s\p{L}\p{N}]+[\r\n]*|\s*[\r\n]+|\s+(?!\S)|\s+"
# By the splits, and by whether a word that is a token is taken whole, whatever the merges say.
_SPLITTERS: dict[tuple[tuple[str | None, ...], bool], str] = {
    ((_GPT2_WORDS,), False): "gpt-2",
    ((_DIGITS, _GPT2_WORDS), False): "smollm",
    ((_WORDS + r"\p{N}" + _REST,), False): "qwen2",
    ((_WORDS + r"\p{N}{1,3}" + _REST,), True): "llama-bpe",
}
_SLOT = "tuneloop_slot_"


def write_gguf(inputs: ExportInput, folder: Path) -> None:
    kind, path = _ARCHITECTURES[inputs.architecture.family], folder / f"{inputs.manifest.name}.gguf"
    with closing(gguf.GGUFWriter(path, gguf.MODEL_ARCH_NAMES[kind])) as writer:
        # Whatever can be refused comes before the base's weights are fetched.
        _add_description(writer, inputs)
        _add_dimensions(writer, inputs)
        rope_factors = _add_rope(writer, inputs)
        _add_vocabulary(writer, inputs)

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
    (folder / "Modelfile").write_bytes(_modelfile(inputs, path.name).encode())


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


def _add_vocabulary(writer: gguf.GGUFWriter, inputs: ExportInput) -> None:
    """GGUF only names how text is split, so the tokenizer's way must be one that llama.cpp knows."""
    renderer, model_id = inputs.renderer, inputs.manifest.base_model
    described = json.loads(renderer.tokenizer.to_str())
    if (splitter := _splitter(described)) is None:
        raise not_exportable(model_id, "its tokenizer is not a byte-level one like SmolLM2's, Qwen's or Llama 3's")
    writer.add_tokenizer_model("gpt2")
    writer.add_tokenizer_pre(splitter)
    writer.add_token_merges([" ".join(pair) for pair in described["model"]["merges"]])

    # An embedding often has more rows than the tokenizer has tokens.
    entries = [(f"[unused {number}]", gguf.TokenType.UNUSED) for number in range(inputs.architecture.vocab_size)]
    known = {number: (text, gguf.TokenType.NORMAL) for text, number in described["model"]["vocab"].items()}
    for token in described["added_tokens"]:
        kind = gguf.TokenType.CONTROL if token["special"] else gguf.TokenType.USER_DEFINED
        known[token["id"]] = token["content"], kind
    entries = [known.get(number, unused) for number, unused in enumerate(entries)]
    writer.add_token_list([text for text, _ in entries])
    writer.add_token_types([kind for _, kind in entries])

    ends = [renderer.end_token, *sorted(renderer.end_tokens - {renderer.end_token})]
    slots = [writer.add_eos_token_id, writer.add_eot_token_id, writer.add_eom_token_id]
    if len(ends) > len(slots):
        raise not_exportable(model_id, f"it has {len(ends)} tokens that end an answer, and GGUF holds {len(slots)}")
    for add, end in zip(slots, ends, strict=False):
        add(end)
    first = renderer.tokenizer.token_to_id(renderer.special_tokens.get("bos_token", ""))
    writer.add_bos_token_id(renderer.end_token if first is None else first)
    # The template writes every token of a prompt.
    writer.add_add_bos_token(False)
    writer.add_add_eos_token(False)


def _splitter(described: dict[str, Any]) -> str | None:
    model, splitting = described["model"], described["pre_tokenizer"] or {}
    steps = splitting.get("pretokenizers", [splitting])
    # llama.cpp never normalises. NFC leaves nearly all real text as it is.
    plain = described["normalizer"] in (None, {"type": "NFC"}, {"type": "Sequence", "normalizers": []})
    if not (plain and model["type"] == "BPE" and steps and steps[-1].get("type") == "ByteLevel"):
        return None
    splits = tuple(split for split in map(_split, steps) if split != "")
    return _SPLITTERS.get((splits, model["ignore_merges"]))


def _split(step: dict[str, Any]) -> str | None:
    """Empty for a step that splits nothing, and None for one that llama.cpp cannot take."""
    match step:
        case {"type": "ByteLevel", "add_prefix_space": False, "use_regex": splits}:
            return _GPT2_WORDS if splits else ""
        case {"type": "Digits", "individual_digits": True}:
            return _DIGITS
        case {"type": "Split", "pattern": {"Regex": str(pattern)}, "behavior": "Isolated", "invert": False}:
            return pattern
    return None


def _modelfile(inputs: ExportInput, gguf_name: str) -> str:
    """Ollama's templates are Go's, so one is derived from what the Jinja template writes."""
    renderer = inputs.renderer
    parameters = [("temperature", "0"), ("repeat_penalty", "1"), ("num_ctx", str(renderer.training_limit))]
    parameters += [("stop", f'"{renderer.tokenizer.id_to_token(end)}"') for end in sorted(renderer.end_tokens)]
    lines = [f"FROM ./{gguf_name}", *(f"PARAMETER {name} {value}" for name, value in parameters)]
    try:
        lines.append(f'TEMPLATE """{_go_template(ChatTemplate(inputs.chat_template, {}))}"""')
    except Invalid:
        lines.append("# The chat template does not write one turn after another. Add a TEMPLATE that matches it.")
    return "\n".join(lines) + "\n"


def _go_template(template: ChatTemplate) -> str:
    """Writes before each message what the Jinja template writes between that role and the one before it."""
    system, after_system, assistant, after_assistant, ending = _gaps(template, "system", "user", "assistant", "user")
    opening, _ = _gaps(template, "user")
    return (
        '{{ $before := "nobody" }}{{ range .Messages }}'
        + ('{{ if eq .Role "system" }}' + system)
        + ('{{ else if eq .Role "assistant" }}' + assistant)
        + ('{{ else if eq $before "nobody" }}' + opening)
        + ('{{ else if eq $before "system" }}' + after_system)
        + ("{{ else }}" + after_assistant)
        + ("{{ end }}{{ .Content }}{{ $before = .Role }}{{ end }}" + ending)
    )


def _gaps(template: ChatTemplate, *roles: str) -> list[str]:
    """The texts around the messages of a conversation of `roles`, each as a Go action that prints it."""
    text = template.render([{"role": role, "content": f"{_SLOT}{number}"} for number, role in enumerate(roles)])
    pieces = re.split(rf"{_SLOT}(\d)", text)
    if pieces[1::2] != [str(number) for number in range(len(roles))]:
        raise Invalid("The template moves or drops messages.")
    return ["{{ " + json.dumps(gap, ensure_ascii=False) + " }}" for gap in pieces[::2]]
