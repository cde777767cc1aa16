"""Cuts a JSON document of any size into its values without parsing them, so that a bad one costs only itself.

Not ijson: it stops at NaN, which Python writes for an empty cell, and respells numbers such as `1e-05`. Its C backend
also alters text around half a surrogate pair, and crashes on a very long integer.
"""

import re
from collections.abc import Iterator
from typing import TextIO

_CHUNK = 2**16
_LONGEST_TOKEN = 32 * 2**20
_SKIPPED = r"(?:[\s\ufeff]++|(?://|# |```)[^\n]*+|/\*.*?(?:\*/|\Z))*+"
# A string that is not closed ends with its line.
_TOKEN = re.compile(_SKIPPED + r"""("(?:[^"\\\n]++|\\.)*+"?|[\[\]{},:]|[^\s"\[\]{},:]*+)""", re.DOTALL)
_DEPTH_CHANGE = {"{": 1, "[": 1, "}": -1, "]": -1}


class Broken(Exception):
    """There is no telling where the next value starts."""


def tokens(file: TextIO) -> Iterator[str]:
    file.seek(0)
    text, at_end = "", False
    while not at_end:
        more = file.read(max(_CHUNK, len(text) // 2))
        text, at_end = text + more, not more
        for match in _TOKEN.finditer(text):
            if not at_end and match.end() >= len(text) - 1:  # It may go on in the next chunk.
                text = text[match.start() :]
                if len(text) > _LONGEST_TOKEN:
                    raise Broken(f"one text, comment or gap is larger than {_LONGEST_TOKEN // 2**20} MB")
                break
            if match[1]:
                yield match[1]


def value(first: str, rest: Iterator[str], most: int) -> str:
    """The text of the value that `first` opens, cut once it is longer than `most`."""
    if first in ("]", "}", ",", ":"):
        raise Broken(f"a value is missing before {first}")
    pieces, size, depth = [first], len(first), _DEPTH_CHANGE.get(first, 0)
    while depth:
        token = _next(rest)
        depth += _DEPTH_CHANGE.get(token, 0)
        if size <= most:
            pieces.append(token)
            size += len(token) + 1
    return " ".join(pieces)


def elements(rest: Iterator[str], most: int) -> Iterator[str]:
    """The values of the list that has just opened."""
    while (token := _next(rest)) != "]":
        yield value(token, rest, most)
        if (token := _next(rest)) == "]":
            return
        if token != ",":
            raise Broken("a comma or a quote is missing")


def _next(rest: Iterator[str]) -> str:
    if token := next(rest, ""):
        return token
    raise Broken("the file ends before its brackets close")
