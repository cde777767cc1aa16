"""Labels: answers that are one of a closed set, however they are spelt."""

import unicodedata
from collections import Counter
from collections.abc import Iterable

# What may stand around a label, each with what closes it: quotes, and Markdown's emphasis and code.
_WRAPPERS = {mark: mark for mark in "\"'`*”’"} | {
    "“": "”",
    "„": "“”",
    "‘": "’",
    "«": "»",
    "»": "«",
    "「": "」",
    "『": "』",
}
_FULL_STOPS = ".。．।۔"


def key(text: str) -> str:
    """The same for every spelling of one label."""
    # Turkish has two letters I, and folding their case does not bring either back to its small letter.
    folded = text.casefold().replace("i\u0307", "i").replace("\u0131", "i")
    words = " ".join(unicodedata.normalize("NFC", folded).replace("_", " ").split())
    start, end = 0, len(words)
    while start < end:
        if words[end - 1] in _FULL_STOPS + " ":
            end -= 1
        elif words[start] == " ":
            start += 1
        elif words[end - 1] in _WRAPPERS.get(words[start], ""):
            start, end = start + 1, end - 1
        else:
            break
    # Marks alone, such as a rating of "***", are the label.
    return words[start:end] or words or text.strip()


def spellings(texts: Iterable[str]) -> dict[str, str]:
    """The commonest spelling of each label, by its key."""
    found: dict[str, str] = {}
    for text, _ in sorted(Counter(text.strip() for text in texts).items(), key=lambda item: (-item[1], item[0])):
        found.setdefault(key(text), text)
    return found


def without_strays(texts: Iterable[str]) -> dict[str, str]:
    """`spellings`, less the answers that were given once and are much longer than any that recurs, such as refusals.

    A short answer that was given once stays, because it may be a rare label.
    """
    texts = list(texts)
    uses = Counter(map(key, texts))
    recurring = [label for label, count in uses.items() if count > 1] or list(uses)
    max_words = 2 + max((len(label.split()) for label in recurring), default=0)
    max_letters = 10 + 2 * max(map(len, recurring), default=0)
    return {
        label: spelling
        for label, spelling in spellings(texts).items()
        if label and len(label) <= max_letters and len(label.split()) <= max_words
    }
