"""A tokenizer in GGUF's terms. The file only names how text is split, so the way must be one that llama.cpp knows."""

import json
from typing import Any

import gguf

from tuneloop.export.inputs import ExportInput, not_exportable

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


def add_vocabulary(writer: gguf.GGUFWriter, inputs: ExportInput) -> None:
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
