"""Rows as an encoder learns them: the turns that it reads, with the places of the values to copy."""

import random
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from tuneloop.engine.encoder.targets import UNKNOWN
from tuneloop.models.encoder.runtime.chunks import Chunk
from tuneloop.models.encoder.runtime.hashing import Array
from tuneloop.models.encoder.runtime.reading import Turn
from tuneloop.prompts import spans

_TURN_STRIDE = 2**32  # Puts the offsets of all turns in one order.


@dataclass(frozen=True, order=True)
class Mark:
    """The span of a value to copy, in one turn's text."""

    turn: int
    start: int
    end: int
    tag: int  # `UNKNOWN` on a second mention of a value, which may or may not be the one meant.


@dataclass(frozen=True)
class EncoderRow:
    """One training example: the turns that are read, and its targets."""

    turns: list[Turn]
    choices: Array  # A target for each head.
    marks: list[Mark]
    is_whole: bool = True  # Otherwise some value is not in the text, so unmarked words may yet be part of one.

    def text_of(self, mark: Mark) -> str:
        return self.turns[mark.turn].text[mark.start : mark.end]

    def tags(self, chunks: Sequence[Chunk]) -> Array:
        """The target of each word."""
        words = np.array([(chunk.turn, *span) for chunk in chunks for span in chunk.word_spans], int).reshape(-1, 3)
        starts, ends = (words[:, 0] * _TURN_STRIDE + words[:, side] for side in (1, 2))
        tags = np.full(len(words), 0 if self.is_whole else UNKNOWN)
        for mark in self.marks:
            first = np.searchsorted(ends, mark.turn * _TURN_STRIDE + mark.start, "right")
            inside = tags[first : np.searchsorted(starts, mark.turn * _TURN_STRIDE + mark.end)]
            inside[:] = UNKNOWN if mark.tag == UNKNOWN else mark.tag + 1
            inside[:1] = mark.tag
        return tags


def marked(turns: list[Turn], choices: Array, copies: Sequence[tuple[int, Any]]) -> EncoderRow:
    """Finds each value in the latest turn that has it. Longer ones go first, since a shorter may be part of them."""
    texts, taken = [spans.Text(turn.text) for turn in turns], [bytearray(len(turn.text)) for turn in turns]
    marks: list[Mark] = []
    others: list[Mark] = []
    is_whole = True

    def place(mark: Mark) -> bool:
        if is_free := taken[mark.turn].find(1, mark.start, mark.end) < 0:
            taken[mark.turn][mark.start : mark.end] = b"\1" * (mark.end - mark.start)
            marks.append(mark)
        return is_free

    for tag, value in sorted(copies, key=lambda copy: -len(str(copy[1]))):
        found = [Mark(turn, *span, tag) for turn in reversed(range(len(turns))) for span in texts[turn].find(value)]
        is_whole &= any(map(place, found))
        others += [replace(mark, tag=UNKNOWN) for mark in found]
    for mark in others:
        place(mark)
    return EncoderRow(turns, choices, sorted(marks), is_whole)


class ValueSwapper:
    """Data augmentation: gives a row's fields the values that they have in other rows."""

    def __init__(self, rows: Sequence[EncoderRow]) -> None:
        self._values: dict[tuple[int, int], list[str]] = {}
        for row in rows:
            for mark in row.marks:
                self._values.setdefault((int(row.choices[0]), mark.tag), []).append(row.text_of(mark))

    def swapped(self, row: EncoderRow, rng: random.Random) -> EncoderRow:
        texts, marks, growth = [turn.text for turn in row.turns], [], [0] * len(row.turns)
        for mark in row.marks:
            keeps = mark.tag == UNKNOWN
            value = row.text_of(mark) if keeps else rng.choice(self._values[int(row.choices[0]), mark.tag])
            start, end = mark.start + growth[mark.turn], mark.end + growth[mark.turn]
            texts[mark.turn] = texts[mark.turn][:start] + value + texts[mark.turn][end:]
            marks.append(replace(mark, start=start, end=start + len(value)))
            growth[mark.turn] += len(value) - (end - start)
        # Any choice but that of the tool may rest on the values.
        choices = np.where(np.arange(len(row.choices)) == 0, row.choices, UNKNOWN) if marks else row.choices
        turns = [replace(turn, text=text) for turn, text in zip(row.turns, texts, strict=True)]
        return EncoderRow(turns, choices, marks, row.is_whole)
