"""JSON from outside, held to the limits that make it safe to walk, store and send on."""

import json
import math
import re
from typing import Any

from tuneloop.errors import Invalid

MAX_DEPTH = 64

_UNSTORABLE = re.compile("[\x00\ud800-\udfff]")


def _finite(spelling: str) -> float:
    number = float(spelling)
    if not math.isfinite(number):
        raise ValueError(f"{spelling[:20]} is not a finite number")
    return number


def parse(text: str | bytes, what: str = "The body") -> Any:
    too_deep = f"{what} is nested more than {MAX_DEPTH} levels deep."
    try:
        value = json.loads(text, parse_constant=_finite, parse_float=_finite)
    except RecursionError:
        raise Invalid(too_deep, "TOO_DEEP") from None
    except ValueError as error:
        raise Invalid(f"{what} is not valid JSON: {error}.", "INVALID_JSON") from None
    level = [value] if isinstance(value, dict | list) else []
    for _ in range(MAX_DEPTH):
        level = [
            inner
            for outer in level
            for inner in (outer.values() if isinstance(outer, dict) else outer)
            if isinstance(inner, dict | list)
        ]
        if not level:
            return value
    raise Invalid(too_deep, "TOO_DEEP")


def dump(value: Any) -> str:
    return json.dumps(value, ensure_ascii=False, separators=(",", ":"))


def storable(value: Any) -> Any:
    """`value` with U+FFFD for every NUL and lone surrogate, which databases and tokenizers refuse."""
    if isinstance(value, str):
        return value if value.isascii() and "\x00" not in value else _UNSTORABLE.sub("\ufffd", value)
    if isinstance(value, dict):
        return {storable(key): storable(inner) for key, inner in value.items()}
    if isinstance(value, list):
        return [storable(inner) for inner in value]
    return value
