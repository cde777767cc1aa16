"""Whether an English encoder can be expected to understand a job's prompts."""

import re
from collections.abc import Sequence

from tuneloop.engine.encoder.rows import EncoderRow
from tuneloop.models.encoder.runtime.chunks import Chunker
from tuneloop.models.encoder.runtime.reading import Turn

_ROWS_READ, _CHARACTERS_READ = 300, 1000
_MAX_SPLIT_SHARE = 0.4  # In English, about one word in twenty is not in the vocabulary.
_MAX_FOREIGN_SHARE = 0.1
_LETTERS = re.compile(r"[^\W\d_]+")


def is_english(english: Chunker, rows: Sequence[EncoderRow]) -> bool:
    texts = [" ".join(turn.text for turn in row.turns)[-_CHARACTERS_READ:] for row in rows[:_ROWS_READ]]
    return sum(_is_foreign(english, text) for text in texts) <= _MAX_FOREIGN_SHARE * len(texts)


def _is_foreign(english: Chunker, text: str) -> bool:
    """Names are split in any language, so words with a capital do not count."""
    words = [word for word in _LETTERS.findall(text) if not word[0].isupper()]
    split = sum(not word.isascii() or len(english.cut([Turn("user", word, True)])[0].ids) > 3 for word in words)
    return split > _MAX_SPLIT_SHARE * len(words)
