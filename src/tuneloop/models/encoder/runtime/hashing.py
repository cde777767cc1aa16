"""Hashes of runs of words or characters, which are the same on every machine."""

import re
import zlib
from collections.abc import Iterable
from typing import Any

import numpy as np
from numpy.typing import NDArray

Array = NDArray[Any]

# Scripts in which a word can end without a space: Thai, Lao, Myanmar, Khmer, Japanese, Chinese and Korean.
UNSPACED = "\u0e00-\u0eff\u1000-\u109f\u1780-\u17ff\u3040-\u30ff\u3400-\u9fff\uac00-\ud7ff\uf900-\ufaff"
WORD = re.compile(rf"[^\W{UNSPACED}]+|\S")

_MULTIPLIER = np.uint64(0x9E3779B97F4A7C15)


def of_words(words: Iterable[str]) -> Array:
    return np.array([zlib.crc32(word.encode(errors="replace")) for word in words], np.uint64)


def of_characters(text: str) -> Array:
    return np.frombuffer(text.encode("utf-32-le", "replace"), "<u4").astype(np.uint64)


def runs(values: Array, longest: int, salt: int) -> list[Array]:
    """For each length from 1 to `longest`, the hash of every run of that many values."""
    found, hashes = [], np.full(len(values), salt, np.uint64)
    for length in range(1, longest + 1):
        last = values[length - 1 :]
        hashes = (hashes[: len(last)] ^ last) * _MULTIPLIER
        hashes ^= hashes >> np.uint64(29)
        found.append(hashes)
    return found


def look_up(known: Array, hashes: Array) -> tuple[Array, Array]:
    """Which of `hashes` are in the sorted array `known`, and where in it those are."""
    indexes = np.searchsorted(known, hashes)
    found = indexes < len(known)
    found[found] = known[indexes[found]] == hashes[found]
    return found, indexes[found]
