"""Lines up many texts, to find the constant text that all of them have in the same order. These rules are pure."""

import re
from bisect import bisect_left
from collections.abc import Iterator
from os.path import commonprefix
from statistics import median

from tuneloop.prompts import dates, templates
from tuneloop.prompts.templates import MARK, UNSPACED, Slot

# A text as one character for each token, so that `str.find` searches for tokens.
Encoded = str
# What each prompt, by its number, has at a place where they differ.
Gap = dict[int, Encoded]

_TOKEN = re.compile(rf"[^\W{UNSPACED}]+|\s+|.", re.DOTALL)
_DELIMITER = re.compile(r"[\n:：=<>\[\]{}|`#]")
# Unrelated texts of some length all have "of the" somewhere, but not four words in a row.
_MIN_WORDS_IN_PROSE = 4
_SHORT_TEXT_TOKENS = 30
_MIN_TEXTS_FOR_ONE_WORD = 20
_MAX_DEPTH = 100
_MAX_CHARS_OF_DATE, _MAX_CHARS_OF_VALUE, _MAX_CHARS_OF_KEY = 80, 160, 8000


class Vocabulary:
    """Encodes texts. A date or a redaction mark is one token, whatever it says."""

    def __init__(self) -> None:
        self._codes: dict[str | Slot, Encoded] = {}
        self._tokens: list[str | Slot] = []
        self._encoded: dict[str, Encoded] = {}

    def encode(self, text: str) -> Encoded:
        if text not in self._encoded:
            self._encoded[text] = "".join(self._codes.get(token) or self._add(token) for token in _tokens(text))
        return self._encoded[text]

    def tokens(self, encoded: Encoded) -> list[str | Slot]:
        return [self._tokens[ord(code)] for code in encoded]

    def text(self, encoded: Encoded, placeholder: str = "") -> str:
        """With `placeholder` for each date and mark."""
        return "".join(token if isinstance(token, str) else placeholder for token in self.tokens(encoded))

    def _add(self, token: str | Slot) -> Encoded:
        self._codes[token] = chr(len(self._tokens))
        self._tokens.append(token)
        return self._codes[token]


def align(gap: Gap, vocabulary: Vocabulary, depth: int = 0) -> list[Encoded | Gap]:
    """Constant text and smaller gaps, in order. It takes the common ends first, and then the longest common middle."""
    distinct = list(dict.fromkeys(gap.values()))
    if len(distinct) == 1:
        return list(distinct)
    start = commonprefix(distinct)  # noqa: RUF071 (they are not paths)
    end = commonprefix([value[len(start) :][::-1] for value in distinct])[::-1]  # noqa: RUF071
    if start or end:
        inner = {number: value[len(start) : len(value) - len(end)] for number, value in gap.items()}
        return [start, *align(inner, vocabulary, depth), end]
    if depth == _MAX_DEPTH or not (middle := _longest_common(distinct, vocabulary)):
        return [gap]
    halves = {number: value.partition(middle) for number, value in gap.items()}
    before, after = ({number: three[side] for number, three in halves.items()} for side in (0, 2))
    return [*align(before, vocabulary, depth + 1), middle, *align(after, vocabulary, depth + 1)]


def has_delimiter(text: str) -> bool:
    """Whether it has the punctuation that sets a value off from the text around it."""
    return bool(_DELIMITER.search(text))


def _longest_common(values: list[Encoded], vocabulary: Vocabulary) -> Encoded:
    short = len(values) >= _MIN_TEXTS_FOR_ONE_WORD and median(map(len, values)) <= _SHORT_TEXT_TOKENS
    min_words = 1 if short else _MIN_WORDS_IN_PROSE

    def is_no_accident(piece: Encoded) -> bool:
        text = vocabulary.text(piece)
        return has_delimiter(text) or len(templates.words(text)) >= min_words

    pieces = [min(values, key=len)]
    for value in values:
        if not all(piece in value for piece in pieces):
            found = dict.fromkeys(inner for piece in pieces for inner in _pieces_in(piece, value))
            pieces = list(filter(is_no_accident, found))
    return max(filter(is_no_accident, pieces), key=len, default="")


def _pieces_in(piece: Encoded, value: Encoded) -> Iterator[Encoded]:
    """The longest stretches of `piece` that `value` has too."""
    start, tokens = 0, set(value)
    while start < len(piece):
        size = 0
        if piece[start] in tokens:
            limit = 2
            while start + limit <= len(piece) and piece[start : start + limit] in value:
                limit *= 2
            sizes = range(limit // 2 + 1, min(limit, len(piece) - start + 1))
            size = limit // 2 + bisect_left(sizes, True, key=lambda tried: piece[start : start + tried] not in value)
            yield piece[start : start + size]
        start += max(size, 1)


def _tokens(text: str) -> Iterator[str | Slot]:
    for index, piece in enumerate(MARK.split(text)):
        if index % 2:
            yield Slot("redacted", _MAX_CHARS_OF_KEY if piece == "key" else _MAX_CHARS_OF_VALUE, piece)
            continue
        reached = 0
        for start, end in dates.find(piece):
            yield from _TOKEN.findall(piece, reached, start)
            yield Slot("date", _MAX_CHARS_OF_DATE)
            reached = end
        yield from _TOKEN.findall(piece, reached)
