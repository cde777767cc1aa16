"""Cuts a JSON document of any size into its values without parsing them, so that a bad one costs only itself.

Not ijson: it stops at NaN, which Python writes for an empty cell, and respells numbers such as `1e-05`. Its C backend
also alters text around half a surrogate pair, and crashes on a very long integer.
"""

import re
from collections.abc import Iterator
from typing import TextIO

_CHUNK = 2**16
_MAX_TOKEN_LENGTH = 32 * 2**20
_SKIPPED = r"(?:[\s\ufeff]++|(?://|# |```)[^\n]*+|/\*.*?(?:\*/|\Z))*+"
# A string that is not closed ends with its line.
_TOKEN = re.compile(_SKIPPED + r"""("(?:[^"\\\n]++|\\.)*+"?|[\[\]{},:]|[^\s"\[\]{},:]*+)""", re.DOTALL)
_DEPTH_CHANGE = {"{": 1, "[": 1, "}": -1, "]": -1}


class BrokenDocument(Exception):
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
                if len(text) > _MAX_TOKEN_LENGTH:
                    raise BrokenDocument(f"one text, comment or gap is larger than {_MAX_TOKEN_LENGTH // 2**20} MB")
                break
            if match[1]:
                yield match[1]


def value(first: str, rest: Iterator[str], max_length: int) -> str:
    """The text of the value that `first` opens, cut once it is longer than `max_length`."""
    if first in ("]", "}", ",", ":"):
        raise BrokenDocument(f"a value is missing before {first}")
    pieces, size, depth = [first], len(first), _DEPTH_CHANGE.get(first, 0)
    while depth:
        token = _next(rest)
        depth += _DEPTH_CHANGE.get(token, 0)
        if size <= max_length:
            pieces.append(token)
            size += len(token) + 1
    return " ".join(pieces)


def elements(rest: Iterator[str], max_length: int) -> Iterator[str]:
    """The values of the list that has just opened."""
    while (token := _next(rest)) != "]":
        yield value(token, rest, max_length)
        if (token := _next(rest)) == "]":
            return
        if token != ",":
            raise BrokenDocument("a comma or a quote is missing")


def _next(rest: Iterator[str]) -> str:
    if token := next(rest, ""):
        return token
    raise BrokenDocument("the file ends before its brackets close")
