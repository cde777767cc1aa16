"""A conversation as TF-IDF weights of its character and word n-grams."""

import unicodedata
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from . import hashing
from .hashing import Array
from .reading import Turn

_LONGEST_CHARACTERS, _LONGEST_WORDS = 5, 2
_CHARACTERS, _WORDS, _LATEST_WORDS = 1 << 40, 2 << 40, 3 << 40  # Salts.


@dataclass(frozen=True)
class Vocabulary:
    """The hashes of the n-grams that a model knows, with their IDF weights."""

    hashes: Array  # Sorted.
    idf: Array

    def weigh(self, hashes: Array, counts: Array) -> tuple[Array, Array]:
        """The indexes of the n-grams that are known, and their weights, of length 1."""
        found, indexes = hashing.look_up(self.hashes, hashes)
        weights = (1 + np.log(counts[found])) * self.idf[indexes]
        return indexes.astype(np.int64), (weights / (np.linalg.norm(weights) or 1)).astype(np.float32)


def count(turns: Sequence[Turn]) -> tuple[Array, Array]:
    """The hash of each n-gram, and how often it occurs."""
    found = []
    for turn in turns:
        text = " ".join(unicodedata.normalize("NFKC", turn.text).casefold().split())
        characters = hashing.of_characters(f" {text} ")
        words = hashing.of_words(hashing.WORD.findall(text))
        found += hashing.runs(characters, _LONGEST_CHARACTERS, _CHARACTERS)[text.isascii() :]
        found += hashing.runs(words, _LONGEST_WORDS, _WORDS)
        if turn.is_latest and len(turns) > 1:
            found += hashing.runs(words, _LONGEST_WORDS, _LATEST_WORDS)
    return np.unique(np.concatenate(found), return_counts=True)
