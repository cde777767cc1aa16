"""Telling a label, which has one right spelling, from a short piece of prose."""

import re
from collections import Counter
from collections.abc import Iterable

from tuneloop.evaluation.judges.text import normalised

MAX_LABELS = 500
_MAX_CHARACTERS = 100
_MAX_WORDS = 10
_MAX_WORDS_OF_SENTENCE = 4
# The share of short answers seen only once estimates how often the next one will be new (Good-Turing).
_MAX_SHARE_SEEN_ONCE = 0.2
_MIN_MEAN_USES = 3
# In a pipeline whose answers are open-ended, one answer is still a label if it is this common.
_STOCK_SHARE, _STOCK_USES = 0.05, 5

_IDENTIFIER = re.compile(r"\S*(?:[^\W_]_+[^\W_]|://|\w@\w)\S*|[a-z]{2,}(?:[A-Z][a-z\d]+)+|[A-Z]{2,}-\d{3,}|0\d+")


def recurring_labels(right_answers: Iterable[str]) -> frozenset[str]:
    """The small set of right answers that keep recurring, normalised."""
    uses = Counter(map(normalised, right_answers))
    short = Counter({text: count for text, count in uses.items() if _is_short(text)})
    recurring = frozenset(text for text, count in short.items() if count > 1)
    closed = (
        len(recurring) <= MAX_LABELS
        and len(short) - len(recurring) <= _MAX_SHARE_SEEN_ONCE * short.total()
        and short.total() >= _MIN_MEAN_USES * len(short)
    )
    enough = max(_STOCK_USES, _STOCK_SHARE * uses.total())
    return recurring if closed else frozenset(text for text in recurring if short[text] >= enough)


def is_label(text: str, labels: frozenset[str]) -> bool:
    """Whether it is one of the normalised `labels`, or is spelt as only a program's identifiers are."""
    text = text.strip()
    return normalised(text) in labels or (len(text) <= 2 * _MAX_CHARACTERS and bool(_IDENTIFIER.fullmatch(text)))


def _is_short(text: str) -> bool:
    most_words = _MAX_WORDS_OF_SENTENCE if text.endswith((".", "!", "?")) else _MAX_WORDS
    return 0 < len(text) <= _MAX_CHARACTERS and len(text.split()) <= most_words
