"""Finds the likeliest spans, given each word's scores for the tags "outside", "first word" and "later word"."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from .chunks import Chunk
from .forms import Slot
from .hashing import Array


@dataclass(frozen=True)
class Word:
    turn: int
    start: int
    end: int


@dataclass(frozen=True)
class Span:
    """The first and last word of a value that is copied."""

    slot: int
    first: int
    last: int  # The index of its last word.


def locate(
    scores: Array, chunks: Sequence[Chunk], slots: Sequence[Slot]
) -> tuple[list[tuple[Slot, int, int, int]], float]:
    """The best spans, each as its slot, its turn and its offsets in that turn's text, and their log-probability."""
    words = [Word(chunk.turn, *span) for chunk in chunks for span in chunk.word_spans]
    spans, logprob = best_spans(scores, words, slots)
    ends = [(slots[span.slot], words[span.first], words[span.last]) for span in spans]
    return [(slot, first.turn, first.start, last.end) for slot, first, last in ends], logprob


def best_spans(scores: Array, words: Sequence[Word], slots: Sequence[Slot]) -> tuple[list[Span], float]:
    """The spans of `slots`, in the order of the text, and the log-probability of tagging exactly those."""
    if not words:
        return [], 0.0
    # How much each word favours a tag over "outside". No other form's tags can win.
    gains = scores.astype(np.float64) - scores[:, :1]
    opening, later = gains[:, [slot.tag for slot in slots]], gains[:, [slot.tag + 1 for slot in slots]]
    later[[index == 0 or word.turn != words[index - 1].turn for index, word in enumerate(words)]] = -np.inf

    def gain(span: Span) -> float:
        return float(opening[span.first, span.slot] + later[span.first + 1 : span.last + 1, span.slot].sum())

    found, kept = _viterbi(opening, later), []
    for index, slot in enumerate(slots):
        own = [span for span in found if span.slot == index]
        kept += own if slot.kind == "spans" else sorted(own, key=gain)[-1:]
    for index, slot in enumerate(slots):
        if slot.required and all(span.slot != index for span in kept):
            kept += _best_free_span(opening[:, index], later[:, index], index, kept)
    return sorted(kept, key=lambda span: span.first), min(0.0, sum(map(gain, kept)) - _log_sum(opening, later))


def _viterbi(opening: Array, later: Array) -> list[Span]:
    """`inside` has the best score of the words so far that ends in each slot's span, and `best` that of any."""
    best, inside = 0.0, np.full(opening.shape[1], -np.inf)
    began, endings = np.zeros(opening.shape[1], int), []
    for word in range(len(opening)):
        fresh, continued = best + opening[word], inside + later[word]
        began[fresh > continued] = word
        inside = np.maximum(fresh, continued)
        slot = int(inside.argmax())
        endings.append(Span(slot, int(began[slot]), word) if inside[slot] > best else None)
        best = max(best, float(inside[slot]))
    spans, word = [], len(opening) - 1
    while word >= 0:
        if span := endings[word]:
            spans.append(span)
        word = (span.first if span else word) - 1
    return spans[::-1]


def _log_sum(opening: Array, later: Array) -> float:
    """Over every valid tagging."""
    total, inside = 0.0, np.full(opening.shape[1], -np.inf)
    for word in range(len(opening)):
        inside = np.logaddexp(total + opening[word], inside + later[word])
        total = float(np.logaddexp.reduce(inside, initial=total))
    return total


def _best_free_span(opening: Array, later: Array, slot: int, taken: Sequence[Span]) -> list[Span]:
    free = np.ones(len(opening), bool)
    for span in taken:
        free[span.first : span.last + 1] = False
    best, found, inside, began = -np.inf, [], -np.inf, 0
    for word in range(len(opening)):
        continued = inside + later[word]
        began = word if opening[word] > continued else began
        inside = max(opening[word], continued) if free[word] else -np.inf
        if inside > best:
            best, found = inside, [Span(slot, began, word)]
    return found
