"""Whether a question is like those that a version was trained on, by its n-grams and by an encoder's vector."""

import re
import unicodedata
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Self

import numpy as np

from . import hashing
from .hashing import UNSPACED, Array
from .reading import Turn

_SHORTEST, _LONGEST = 4, 5  # In characters.
_MAX_CHARACTERS = 2000
_SALT = 4 << 40
_PUNCTUATION = re.compile(r"[\s!-/:-@\[-`{-~\u2000-\u206f\u3000-\u303f]+")
_DIGITS, _DENSE = re.compile(r"\d+"), re.compile(f"[{UNSPACED}]")


@dataclass(frozen=True)
class Spread:
    """A Gaussian over the training rows' vectors. It has the same size for any number of rows, and holds none."""

    mean: Array
    whitening: Array

    def closeness(self, vectors: Array) -> Array:
        """The negative Mahalanobis distance."""
        found: Array = -np.linalg.norm((vectors - self.mean) @ self.whitening, axis=-1)
        return found


@dataclass(frozen=True)
class Familiarity:
    """A score of how usual a question is, with the limit below which very few real ones fall."""

    known: Array  # The sorted hashes of the n-grams that several training rows have.
    limit: float
    spread: Spread | None = None
    closeness_weight: float = 0.0

    @classmethod
    def from_arrays(cls, arrays: Mapping[str, Array]) -> Self | None:
        """None for weights that were saved without it."""
        if "known" not in arrays:
            return None
        spread = Spread(arrays["mean"], arrays["whitening"]) if "mean" in arrays else None
        return cls(arrays["known"], float(arrays["limit"]), spread, float(arrays["closeness_weight"]))

    def arrays(self) -> dict[str, Array]:
        own = {"known": self.known, "limit": np.array(self.limit), "closeness_weight": np.array(self.closeness_weight)}
        return own | ({"mean": self.spread.mean, "whitening": self.spread.whitening} if self.spread else {})

    def is_unfamiliar(self, turns: Sequence[Turn], vector: Array | None = None) -> bool:
        hashes = ngrams_of(turns)
        score = float(hashing.look_up(self.known, hashes)[0].mean())
        if self.spread and vector is not None:
            score += self.closeness_weight * float(self.spread.closeness(vector))
        return score < self.limit


def ngrams_of(turns: Sequence[Turn]) -> Array:
    """The distinct hashes of the question's character n-grams. There is at least one."""
    text = " ".join(turn.text for turn in turns)
    text = text[: _MAX_CHARACTERS // 2] + text[_MAX_CHARACTERS // 2 :][-_MAX_CHARACTERS // 2 :]
    text = _DIGITS.sub("0", _PUNCTUATION.sub(" ", unicodedata.normalize("NFKC", text).casefold())).strip()
    # A character of Chinese says as much as several letters, so it fills two places.
    characters = hashing.of_characters(f" {_DENSE.sub(lambda found: found[0] * 2, text)} ".ljust(_SHORTEST))
    return np.unique(np.concatenate(hashing.runs(characters, _LONGEST, _SALT)[_SHORTEST - 1 :]))
