"""The mark that replaces a value, and the entry that records which marks stood for the same one."""

import hashlib
import re

MARK = re.compile(r"\[redacted:([a-z][a-z0-9_]{0,31})\]")

# Three hex digits are 12 bits. So many values share an entry that trying them all cannot single out the real one.
_ENTRY_LENGTH = 3
# A number's last digits are the same with a country code, with a trunk prefix or with neither.
_SUBSCRIBER_DIGITS = 7


def mark(kind: str) -> str:
    return f"[redacted:{kind}]"


def entry(kind: str, value: str, salt: str) -> str:
    return hashlib.sha256(f"{salt}\0{kind}\0{_normalised(kind, value)}".encode()).hexdigest()[:_ENTRY_LENGTH]


def _normalised(kind: str, value: str) -> str:
    if kind == "key":
        return value
    if kind in ("email", "ip"):
        return value.casefold()
    bare = "".join(filter(str.isalnum, value.casefold()))
    return bare[-_SUBSCRIBER_DIGITS:] if kind == "phone" else bare
