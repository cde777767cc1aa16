"""Finding where a value stands in a text."""

import re
import unicodedata
from collections import defaultdict
from collections.abc import Iterator, Sequence
from functools import cache, cached_property
from itertools import islice

Span = tuple[int, int]  # Where it starts, and one past where it ends.

# Thai, Lao, Tibetan, Burmese, Khmer, Japanese and Chinese put no space between words, nor Korean before particles.
_UNSPACED = (
    "\u0e00-\u109f\u1100-\u11ff\u1780-\u17ff\u2e80-\u9fff\uac00-\ud7ff\uf900-\ufaff\uff66-\uff9f\U00020000-\U0003ffff"
)
_SPACED_LETTER = re.compile(rf"[^\W{_UNSPACED}]")
_INSIDE_NUMBER = re.compile(r"(?<=\d[.,])\d|(?<=\d)[.,]\d")
_NUMBER = re.compile(
    rf"""(?<![^\W{_UNSPACED}]) (?<!\d\.) (?P<minus>[-\u2212])? (?:
        (?P<english> \d{{1,3}} (?:,\d{{3}})++ (?:\.\d++)? )
      | (?P<continental> \d{{1,3}} (?:\.\d{{3}})++ ,\d++ | \d{{1,3}} (?:\.\d{{3}}){{2,}}+
          | (?<!\d,) \d++ ,\d\d? (?!,\d) )
      | (?P<plain> \d++ (?:\.\d++)? )
    ) (?!\.?\d)""",
    re.VERBOSE,
)
_MAX_DIGITS = 100


def find(value: object, text: str) -> list[Span]:
    """Where a string stands as whole words, whatever its case and spacing, or a number, however it is written.

    The spans are in order and do not overlap. Values of other types stand nowhere.
    """
    return list(Text(text).find(value))


class Text:
    """A text in which to find several values. It is prepared once."""

    def __init__(self, text: str) -> None:
        self._text = text

    def find(self, value: object) -> Iterator[Span]:
        if isinstance(value, str):
            yield from ((self._origins[start], self._origins[end - 1] + 1) for start, end in self._in_folded(value))
        elif isinstance(value, int | float) and not isinstance(value, bool):
            yield from self._numbers.get(value, ())

    def has(self, value: object) -> bool:
        return self.count(value, limit=1) > 0

    def count(self, value: object, limit: int) -> int:
        """How often `value` stands in the text, up to `most`. It takes less time and memory than `find`."""
        found = self._in_folded(value) if isinstance(value, str) else self.find(value)
        return sum(1 for _ in islice(found, limit))

    def _in_folded(self, value: str) -> Iterator[Span]:
        text, words = self._folded, _fold(value)
        at = text.find(words) if words else -1
        while at >= 0:
            end = at + len(words)
            whole = _is_edge(text, at) and _is_edge(text, end)
            if whole:
                yield at, end
            at = text.find(words, end if whole else at + 1)

    @cached_property
    def _folded(self) -> str:
        return _fold(self._text)

    @cached_property
    def _origins(self) -> Sequence[int]:
        """For each character of the folded text, the offset of the one that it came from."""
        if self._text.isascii() and len(self._folded) == len(self._text):
            return range(len(self._text))
        origins: list[int] = []
        for word in re.finditer(r"\S+", self._text):
            if len(_fold(word[0])) == len(word[0]):
                origins += range(word.start(), word.end() + 1)
            else:
                origins += [at for at, letter in enumerate(word[0], word.start()) for _ in range(_width(letter))]
                origins.append(word.end())
        return origins

    @cached_property
    def _numbers(self) -> dict[int | float | None, list[Span]]:
        found = defaultdict(list)
        for match in _NUMBER.finditer(self._text):
            found[_value(match)].append(match.span())
        return found


def _fold(text: str) -> str:
    return " ".join(unicodedata.normalize("NFD", text.casefold()).split())


@cache
def _width(letter: str) -> int:
    return len(_fold(letter))


def _is_edge(text: str, at: int) -> bool:
    """Whether a word can start or end here."""
    if at in (0, len(text)):
        return True
    if _is_mark(text[at]) or _INSIDE_NUMBER.match(text, at):
        return False
    before = at - 1
    while before and _is_mark(text[before]):
        before -= 1
    return not (_SPACED_LETTER.match(text, before) and _SPACED_LETTER.match(text, at))


def _is_mark(letter: str) -> bool:
    """Whether it belongs to the letter before it, as an accent does, or the rest of a Korean syllable."""
    return unicodedata.category(letter).startswith("M") or "\u1160" <= letter <= "\u11ff"


def _value(match: re.Match[str]) -> int | float | None:
    if match["continental"]:
        digits = match["continental"].replace(".", "").replace(",", ".")
    else:
        digits = (match["english"] or match["plain"]).replace(",", "")
    if len(digits) > _MAX_DIGITS:
        return None
    size = float(digits) if "." in digits else int(digits)
    return -size if match["minus"] else size
