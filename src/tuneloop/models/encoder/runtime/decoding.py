"""Turns an encoder's scores into an answer, and the log-probability of all of it."""

import contextlib
import json
import math
import re
from collections.abc import Collection, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from . import tagging
from .forms import LEFT_OUT, Form, Forms, Slot
from .hashing import Array
from .pieces import Piece
from .reading import Turn

_COMMAS_FOR_THOUSANDS = re.compile(r"-?\d{1,3}(,\d{3})+(\.\d+)?")
_IMPOSSIBLE = -100.0  # Added to the log-probability where a field cannot be filled as it must be.


@dataclass(frozen=True)
class Decoded:
    text: str  # A label, a JSON object, or the arguments of `tool`.
    tool: str | None
    logprob: float


@dataclass(frozen=True)
class Scores:
    choices: Array  # Those of every head, one after another.
    tags: Array | None = None  # A row for each word of the pieces.


def decode(
    forms: Forms, scores: Scores, turns: Sequence[Turn], pieces: Sequence[Piece], tools: Collection[str] | None = None
) -> Decoded:
    """`tools` are those that may be called, where not all may. The log-probability is from before that limit."""
    heads = [log_softmax(head) for head in np.split(scores.choices, np.cumsum(forms.head_sizes)[:-1])]
    allowed = heads[0] if tools is None else np.where([form.tool in tools for form in forms.forms], heads[0], -np.inf)
    index = int(allowed.argmax())
    form, logprob = forms.forms[index], float(heads[0][index])
    if form.label is not None:
        return Decoded(form.label, None, logprob)

    copied, spans_logprob = _copy(form, scores, turns, pieces)
    values = []
    for slot in form.slots:
        value, slot_logprob = _fill(slot, heads, copied.get(slot.tag, []))
        values.append(value)
        logprob += slot_logprob * slot.counts
    return Decoded(json.dumps(_nested(form, values), ensure_ascii=False), form.tool, logprob + spans_logprob)


def log_softmax(scores: Array) -> Array:
    """Exact near 0, where the surest answers must still be told apart."""
    shifted = scores.astype(np.float64) - scores.max()
    others = np.exp(shifted)
    others[shifted.argmax()] = 0
    logprobs: Array = shifted - np.log1p(others.sum())
    return logprobs


def _copy(
    form: Form, scores: Scores, turns: Sequence[Turn], pieces: Sequence[Piece]
) -> tuple[dict[int, list[str]], float]:
    """The texts that were found for each tag."""
    slots = [slot for slot in form.slots if slot.kind in ("span", "spans")]
    if not slots or scores.tags is None:
        return {}, 0.0
    words = [tagging.Word(piece.turn, *span) for piece in pieces for span in piece.word_spans]
    spans, logprob = tagging.best_spans(scores.tags, words, slots)
    copied: dict[int, list[str]] = {}
    for span in spans:
        first, last = words[span.first], words[span.last]
        copied.setdefault(slots[span.slot].tag, []).append(turns[first.turn].text[first.start : last.end].strip())
    return copied, logprob


def _fill(slot: Slot, heads: Sequence[Array], copied: Sequence[str]) -> tuple[Any, float]:
    match slot.kind:
        case "choice":
            return slot.values[int(heads[slot.head].argmax())], float(heads[slot.head].max())
        case "choices":
            own = heads[slot.head : slot.head + len(slot.values)]
            chosen = [value for value, head in zip(slot.values, own, strict=True) if head.argmax()]
            return chosen or slot.empty, sum(float(head.max()) for head in own)
        case "span" | "spans":
            read = [_number(text) if slot.is_number else text for text in copied]
            values = list(dict.fromkeys(value for value in read if value is not None))
            doubt = _IMPOSSIBLE if None in read or (slot.required and not values) else 0.0
            return (slot.empty if not values else values if slot.kind == "spans" else values[0]), doubt
        case "constant":
            return slot.empty, 0.0


def _number(text: str) -> float | None:
    plain = text.replace("\u2212", "-")
    if _COMMAS_FOR_THOUSANDS.fullmatch(plain):
        plain = plain.replace(",", "")
    elif "," in plain or plain.count(".") > 1:
        plain = plain.replace(".", "").replace(",", ".")
    for kind in (int, float):
        with contextlib.suppress(ValueError, OverflowError):
            if math.isfinite(number := kind(plain)):
                return number
    return None


def _nested(form: Form, values: Sequence[Any]) -> dict[str, Any]:
    filled = [
        slot.path for slot, value in zip(form.slots, values, strict=True) if value not in (LEFT_OUT, None, "", [])
    ]
    nulls = [path for path in form.nullable if all(other[: len(path)] != path for other in filled)]
    whole: dict[str, Any] = {}
    for slot, value in zip(form.slots, values, strict=True):
        path, value = next(((null, None) for null in nulls if slot.path[: len(null)] == null), (slot.path, value))
        if value != LEFT_OUT:
            inner = whole
            for name in path[:-1]:
                inner = inner.setdefault(name, {})
            inner[path[-1]] = value
    return whole
