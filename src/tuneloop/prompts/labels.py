"""Labels: answers that are one of a closed set, however they are spelt."""

import unicodedata
from collections import Counter
from collections.abc import Iterable

_QUOTES = "\"'`“”„‘’«»「」"
_FULL_STOPS = ".。"


def key(text: str) -> str:
    """The same for every spelling of one label."""
    words = " ".join(unicodedata.normalize("NFC", text.casefold()).replace("_", " ").split())
    return words.lstrip(_QUOTES + " ").rstrip(_QUOTES + _FULL_STOPS + " ") or words


def spellings(texts: Iterable[str]) -> dict[str, str]:
    """The commonest spelling of each label, by its key."""
    found: dict[str, str] = {}
    for text, _ in sorted(Counter(text.strip() for text in texts).items(), key=lambda item: (-item[1], item[0])):
        found.setdefault(key(text), text)
    return found
