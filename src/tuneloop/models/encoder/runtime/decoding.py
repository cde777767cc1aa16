"""Turns an encoder's scores into an answer, and the log-probability of all of it."""

import contextlib
import json
import math
import re
from collections.abc import Collection, Sequence
from dataclasses import dataclass, replace
from itertools import compress
from typing import Any

import numpy as np

from . import tagging
from .chunks import Chunk
from .forms import LEFT_OUT, Forms, Slot
from .hashing import Array
from .reading import Turn

_NUMBER = re.compile(r"-?\.?\d+(?:[.,]\d+)*")
_NUMBER_BEFORE = re.compile(r"((?<!\w)[-\u2212])?(\d+[.,])*\d\Z")
_NUMBER_AFTER = re.compile(r"(?<=\d)([.,]\d+)+")
_LONGEST_NUMBER = 40
_COMMAS_FOR_THOUSANDS = re.compile(r"-?\d{1,3}(,\d{3})+(\.\d+)?")
_IMPOSSIBLE = -100.0  # Added to the log-probability where a field cannot be filled as it must be.


@dataclass(frozen=True)
class Decoded:
    """An encoder's answer, with its log-probability."""

    text: str  # A label, a JSON object, or the arguments of `tool`.
    tool: str | None
    logprob: float
    is_second_choice: bool = False  # The tool that it would have called was not allowed.
    is_unfamiliar: bool = False  # The question is unlike any that it was trained on.


@dataclass(frozen=True)
class Scores:
    """The logits of an encoder's heads."""

    choices: Array  # Those of every head, one after another.
    tags: Array | None = None  # A row for each word of the chunks.


def decode(
    forms: Forms, scores: Scores, turns: Sequence[Turn], chunks: Sequence[Chunk], tools: Collection[str] | None = None
) -> Decoded:
    """`tools` are those that may be called, where not all may. The log-probability is from before that limit."""
    heads = [log_softmax(head) for head in np.split(scores.choices, np.cumsum(forms.head_sizes)[:-1])]
    allowed = heads[0] if tools is None else np.where([form.tool in tools for form in forms.forms], heads[0], -np.inf)
    index = int(allowed.argmax())
    form, logprob = forms.forms[index], float(heads[0][index])
    if form.label is not None:
        return Decoded(form.label, None, logprob)

    def fill(empty_objects: Sequence[Slot]) -> tuple[list[list[Any]], float]:
        slots = [
            replace(slot, required=False) if any(map(slot.is_inside, empty_objects)) else slot for slot in form.slots
        ]
        copied, total = _copy(slots, scores, turns, chunks)
        filled = [_fill(slot, heads, copied.get(slot.tag, [])) for slot in slots]
        total += sum(own for slot, (_, own) in zip(slots, filled, strict=True) if slot.counts)
        return [values for values, _ in filled], total

    objects = [slot for slot in form.slots if slot.kind == "object"]
    found, slots_logprob = fill(objects)
    with_values = [slot for slot, values in zip(form.slots, found, strict=True) if values]
    empty_objects = [parent for parent in objects if not any(slot.is_inside(parent) for slot in with_values)]
    if empty_objects != objects:  # Those that hold something must hold all that they require.
        found, slots_logprob = fill(empty_objects)
    text = json.dumps(_nested(form.slots, found, empty_objects), ensure_ascii=False)
    return Decoded(text, form.tool, logprob + slots_logprob, index != int(heads[0].argmax()))


def log_softmax(scores: Array) -> Array:
    """Exact near 0, where the surest answers must still be told apart."""
    shifted = scores.astype(np.float64) - scores.max()
    others = np.exp(shifted)
    others[shifted.argmax()] = 0
    logprobs: Array = shifted - np.log1p(others.sum())
    return logprobs


def _copy(
    every: Sequence[Slot], scores: Scores, turns: Sequence[Turn], chunks: Sequence[Chunk]
) -> tuple[dict[int, list[str]], float]:
    """The texts that were found for each tag."""
    slots = [slot for slot in every if slot.kind in ("span", "spans")]
    if not slots or scores.tags is None:
        return {}, 0.0
    spans, logprob = tagging.locate(scores.tags, chunks, slots)
    copied: dict[int, list[str]] = {}
    for slot, turn, start, end in spans:
        text = turns[turn].text
        start, end = whole_number(text, start, end) if slot.is_number else (start, end)
        copied.setdefault(slot.tag, []).append(text[start:end].strip())
    return copied, logprob


def whole_number(text: str, start: int, end: int) -> tuple[int, int]:
    """With the sign and the digits that a span leaves out, if it never learned them: 12 is no copy of -12.50."""
    before = _NUMBER_BEFORE.search(text, max(0, start - _LONGEST_NUMBER), start + 1)
    after = _NUMBER_AFTER.match(text, end)
    wider = before.start() if before else start, after.end() if after else end
    return wider if read_number(text[wider[0] : wider[1]]) is not None else (start, end)


def _fill(slot: Slot, heads: Sequence[Array], copied: Sequence[str]) -> tuple[list[Any], float]:
    """The values that were chosen or found for a slot, and their log-probability."""
    if slot.kind == "choice":
        index = int(heads[slot.head][: len(slot.values) + (not slot.required)].argmax())
        return slot.values[index : index + 1], float(heads[slot.head][index])
    if slot.kind == "choices":
        own = np.stack(heads[slot.head : slot.head + len(slot.values)])
        chosen = own.argmax(1)
        if slot.required:
            chosen[own[:, 1].argmax()] = 1
        return list(compress(slot.values, chosen)), float(own[np.arange(len(own)), chosen].sum())
    read = [read_number(text) if slot.is_number else text for text in copied]
    values = list(dict.fromkeys(value for value in read if value not in (None, "")))
    return values, _IMPOSSIBLE if None in read or (slot.required and not values) else 0.0


def read_number(text: str) -> float | None:
    """The one number in `text`. A token may hold more than the number: "2nd", "$5", "30%"."""
    found = _NUMBER.findall(text.replace("\u2212", "-"))
    if len(found) != 1:
        return None
    plain = found[0]
    if _COMMAS_FOR_THOUSANDS.fullmatch(plain):
        plain = plain.replace(",", "")
    elif "," in plain or plain.count(".") > 1:
        plain = plain.replace(".", "").replace(",", ".")
    with contextlib.suppress(ValueError, OverflowError):
        if math.isfinite(number := float(plain) if "." in plain else int(plain)):
            return number
    return None


def _nested(slots: Sequence[Slot], found: Sequence[list[Any]], empty_objects: Sequence[Slot]) -> dict[str, Any]:
    whole: dict[str, Any] = {}
    for slot, values in zip(slots, found, strict=True):
        if slot.kind == "object" and slot not in empty_objects:
            continue
        value = slot.empty if not values else values if slot.kind in ("spans", "choices") else values[0]
        if value != LEFT_OUT and not any(map(slot.is_inside, empty_objects)):
            inner = whole
            for name in slot.path[:-1]:
                inner = inner.setdefault(name, {})
            inner[slot.path[-1]] = value
    return whole
