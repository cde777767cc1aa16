"""JSON from outside, held to the limits that make it safe to walk, store and send on."""

import gc
import json
import math
import re
from typing import Any

from tuneloop.errors import Invalid, TooLarge

MAX_DEPTH = 64
# One for every 16 bytes of the largest body. Tool schemas, the densest JSON that people send, stay below that.
MAX_CONTAINERS = 2_000_000

_STRING = re.compile(rb'"(?:[^"\\]++|\\.)*+"?', re.DOTALL)
_UNSTORABLE = re.compile("[\x00\ud800-\udfff]")


def _finite(spelling: str) -> float:
    number = float(spelling)
    if not math.isfinite(number):
        raise ValueError(f"{spelling[:20]} is not a finite number")
    return number


def parse(text: str | bytes, what: str = "The body") -> Any:
    if len(text) > MAX_CONTAINERS and _has_too_many_containers(text):
        raise TooLarge(f"{what} holds more than {MAX_CONTAINERS:,} lists and objects. Send less at a time.")
    too_deep = f"{what} is nested more than {MAX_DEPTH} levels deep."
    try:
        value = json.loads(text, parse_constant=_finite, parse_float=_finite)
    except RecursionError:
        raise Invalid(too_deep, "TOO_DEEP") from None
    except ValueError as error:
        raise Invalid(f"{what} is not valid JSON: {error}.", "INVALID_JSON") from None
    level = [value]
    for _ in range(MAX_DEPTH):
        # What the lists and objects of one level hold, gathered many times as fast as by a loop.
        if not (level := gc.get_referents(*level)):
            return value
    if {dict, list}.isdisjoint(map(type, level)):
        return value
    raise Invalid(too_deep, "TOO_DEEP")


def _has_too_many_containers(text: str | bytes) -> bool:
    def too_many(data: bytes) -> bool:
        return data.count(b"[") + data.count(b"{") > MAX_CONTAINERS

    data = text.encode(errors="replace") if isinstance(text, str) else text
    return too_many(data) and too_many(_STRING.sub(b"", data))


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
