"""Cuts incidental slots, such as today's date, out of a turn. Each is known by hashes of the text beside it."""

import re
from dataclasses import astuple, dataclass
from typing import Self

import numpy as np

from . import hashing
from .hashing import Array

ANCHOR_CHARACTERS = 12
EDGE = "\0"  # Stands before and after a turn's text, so that an anchor can include either end.

_MIN_TELLING_ANCHOR = 6
_MAX_TRIES = 200  # An anchor as short as a line break can be met any number of times.
_DATE_PIECE = re.compile(r"\d+(?:st|nd|rd|th|er)?|[^\W\d]+", re.IGNORECASE)


@dataclass(frozen=True)
class SkippedSlot:
    """A place between two anchors, which are the last and the first few characters of the constant text around it."""

    role: int  # A hash, as `before` and `after` are.
    before: int
    before_length: int
    after: int
    after_length: int
    max_length: int
    is_date: bool

    @classmethod
    def between(cls, role: str, before: str, after: str, max_length: int, *, is_date: bool) -> Self:
        before, after = before[-ANCHOR_CHARACTERS:], after[:ANCHOR_CHARACTERS]
        first, second = (int(_runs(anchor)[len(anchor) - 1][0]) for anchor in (before, after))
        return cls(_hash(role), first, len(before), second, len(after), max_length, is_date)


@dataclass(frozen=True)
class Skipper:
    """The slots that an encoder does not read."""

    slots: tuple[SkippedSlot, ...] = ()
    date_words: frozenset[int] = frozenset()  # Hashes. They tell a date's own comma from the one that follows it.

    @classmethod
    def from_arrays(cls, slots: Array, date_words: Array) -> Self:
        return cls(tuple(SkippedSlot(*row) for row in slots.tolist()), frozenset(date_words.tolist()))

    def arrays(self) -> tuple[Array, Array]:
        return np.array(list(map(astuple, self.slots)), np.uint64), np.array(sorted(self.date_words), np.uint64)

    def cut(self, role: str, text: str) -> str:
        kept, reached = [], 0
        for start, end in sorted(self.find(role, text).values()):
            kept.append(text[reached:start])
            reached = max(reached, end)
        return "".join(kept) + text[reached:]

    def find(self, role: str, text: str) -> dict[SkippedSlot, tuple[int, int]]:
        """The start and end of each slot that the turn has."""
        slots = [slot for slot in self.slots if slot.role == _hash(role)]
        runs = _runs(EDGE + text + EDGE) if slots else []
        return {slot: span for slot in slots if (span := self._span(slot, text, runs))}

    def _span(self, slot: SkippedSlot, text: str, runs: list[Array]) -> tuple[int, int] | None:
        starts = np.flatnonzero(runs[slot.before_length - 1] == np.uint64(slot.before)) + slot.before_length - 1
        ends = np.flatnonzero(runs[slot.after_length - 1] == np.uint64(slot.after)) - 1
        first, stop = (np.searchsorted(ends, starts + offset, "right") for offset in (0, slot.max_length))
        for index in np.flatnonzero(first < stop)[:_MAX_TRIES]:
            start, near = int(starts[index]), ends[first[index] : stop[index]].tolist()
            if not slot.is_date:
                return start, near[0]
            if dated := [end for end in near if self._could_be_date(text[start:end])]:
                return start, dated[-1]
            # Between anchors that leave no doubt, a date may be in words that are not known.
            if min(slot.before_length, slot.after_length) >= _MIN_TELLING_ANCHOR:
                return start, near[0]
        return None

    def _could_be_date(self, text: str) -> bool:
        pieces = _DATE_PIECE.findall(text.lower())
        known = (piece[0].isdigit() or _hash(piece) in self.date_words for piece in pieces)
        return bool(pieces) and "\n" not in text and all(known)


def _hash(word: str) -> int:
    return int(hashing.of_words([word])[0])


def _runs(text: str) -> list[Array]:
    return hashing.runs(hashing.of_characters(text), ANCHOR_CHARACTERS, 1 << 40)
