"""Whether an English encoder can be expected to understand a job's prompts."""

import re
from collections.abc import Sequence

from tuneloop.engine.encoder.rows import Row
from tuneloop.models.encoder.runtime.pieces import Cutter
from tuneloop.models.encoder.runtime.reading import Turn

_ROWS_READ, _CHARACTERS_READ = 300, 1000
_MOST_SPLIT_WORDS = 0.4  # In English, about one word in twenty is not in the vocabulary.
_MOST_FOREIGN_ROWS = 0.1
_LETTERS = re.compile(r"[^\W\d_]+")


def is_english(english: Cutter, rows: Sequence[Row]) -> bool:
    texts = [" ".join(turn.text for turn in row.turns)[-_CHARACTERS_READ:] for row in rows[:_ROWS_READ]]
    return sum(_is_foreign(english, text) for text in texts) <= _MOST_FOREIGN_ROWS * len(texts)


def _is_foreign(english: Cutter, text: str) -> bool:
    """Names are split in any language, so words with a capital do not count."""
    words = [word for word in _LETTERS.findall(text) if not word[0].isupper()]
    split = sum(not word.isascii() or len(english.cut([Turn("user", word, True)])[0].ids) > 3 for word in words)
    return split > _MOST_SPLIT_WORDS * len(words)
