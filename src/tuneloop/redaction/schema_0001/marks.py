"""The mark that replaces a value, and the entry that records which marks stood for the same one."""

import hashlib
import re

MARK = re.compile(r"\[redacted:([a-z][a-z0-9_]{0,31})\]")

# Three hex digits are 12 bits. So many values share an entry that trying them all cannot single out the real one.
_HASH_LENGTH = 3
# Twelve bits would all but name a PIN, so a short value gets four.
_SHORT_VALUE = 6
_SHORT_HASH_LENGTH = 1
# A number's last digits are the same with a country code, with a trunk prefix or with neither.
_SUBSCRIBER_DIGITS = 7


def mark(kind: str) -> str:
    return f"[redacted:{kind}]"


def entry(kind: str, value: str | None, salt: str) -> str:
    """`KIND:HASH`, or the kind alone for a mark whose value was never seen."""
    if value is None:
        return kind
    value = _normalised(kind, value)
    digest = hashlib.sha256(f"{salt}\0{kind}\0{value}".encode()).hexdigest()
    return f"{kind}:{digest[: _SHORT_HASH_LENGTH if len(value) <= _SHORT_VALUE else _HASH_LENGTH]}"


def kind_of(entry: str) -> str:
    return entry.partition(":")[0]


def _normalised(kind: str, value: str) -> str:
    if kind == "key":
        return value
    if kind in ("email", "ip"):
        return value.casefold().replace("%40", "@")
    bare = "".join(filter(str.isalnum, value.casefold()))
    return bare[-_SUBSCRIBER_DIGITS:] if kind == "phone" else bare
