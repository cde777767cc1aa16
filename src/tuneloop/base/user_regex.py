"""Users' regular expressions, through RE2, which takes time in step with the text whatever the pattern."""

from functools import lru_cache
from typing import Any

import re2

from tuneloop.base.errors import Unprocessable

_OPTIONS = re2.Options()
_OPTIONS.log_errors = False
_BACKTRACKING = ("(?=", "(?!", "(?<=", "(?<!", *(f"\\{digit}" for digit in range(1, 10)))


def found(pattern: str, text: str, *, ignore_case: bool = False) -> bool:
    return _compiled(f"(?i){pattern}" if ignore_case else pattern).search(text) is not None


def check(pattern: str, place: str) -> None:
    try:
        _compiled(pattern)
    except re2.error as error:
        problem, _, part = error.args[0].decode(errors="replace").partition(": ")
        at = f" at character {_position(pattern, problem, part)}" if part else ""
        hint = " Look-arounds and back-references are not supported." if part.startswith(_BACKTRACKING) else ""
        raise Unprocessable(f"{place} has a fault{at}: {problem}.{hint}", "BAD_PATTERN", place=place) from None


def size(pattern: str) -> int:
    """At worst, a search takes this many steps for each character."""
    check(pattern, "The pattern")
    return int(_compiled(pattern).programsize)


@lru_cache(maxsize=256)
def _compiled(pattern: str) -> Any:
    return re2.compile(pattern, _OPTIONS)


def _position(pattern: str, problem: str, part: str) -> int:
    """RE2 quotes the faulty part, but for a bracket without its partner it quotes the whole pattern."""
    if not problem.startswith(("missing )", "unexpected )")):
        return pattern.find(part) + 1
    opened = []
    for token in re2.finditer(r"(?s)\\.|\[\^?\]?(?:\\.|[^\]])*\]|[()]", pattern):
        if token[0] == "(":
            opened.append(token.start() + 1)
        elif token[0] == ")" and not (opened and opened.pop()):
            return int(token.start()) + 1
    return opened[-1] if opened else len(pattern)
