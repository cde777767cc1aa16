"""Tells whether two questions are nearly the same, from MinHash sketches that hold none of their text. It is pure."""

import hashlib
import zlib
from collections.abc import Sequence

import numpy as np

# The share of their four-byte sequences that near-duplicates have in common.
MIN_SIMILARITY = 0.7

_HASHES = 128
_BANDS = 10
_GRAM_BYTES = _BAND_BYTES = _NUMBERS_BYTES = 4
# In a question this short, another number makes another question.
_SHORT_WORDS = 30
_MULTIPLIERS = np.frombuffer(hashlib.shake_128(b"minhash").digest(4 * _HASHES), "<u4")[:, None] | np.uint32(1)


def sketch(words: Sequence[str]) -> bytes:
    """A checksum of a short question's numbers, and then one byte of each minimum hash."""
    text = "".join(words).encode().ljust(_GRAM_BYTES)
    grams = np.ndarray(len(text) - _GRAM_BYTES + 1, "<u4", text, strides=(1,)) * _MULTIPLIERS[0]
    grams ^= grams >> 15
    smallest = (grams * _MULTIPLIERS).min(axis=1) >> 8
    numbers = [word for word in words if not word.isalpha() and any(map(str.isdigit, word))]
    checksum = zlib.crc32(" ".join(numbers if len(words) < _SHORT_WORDS else []).encode())
    return checksum.to_bytes(_NUMBERS_BYTES) + bytes(smallest.astype(np.uint8))


def bands(sketched: bytes) -> list[int]:
    """Keys of which near-duplicates nearly always share one, and other questions seldom."""
    numbers = zlib.crc32(sketched[:_NUMBERS_BYTES])
    starts = range(_NUMBERS_BYTES, _NUMBERS_BYTES + _BANDS * _BAND_BYTES, _BAND_BYTES)
    return [start << 32 | zlib.crc32(sketched[start : start + _BAND_BYTES], numbers) for start in starts]


def similarity(one: bytes, other: bytes) -> float:
    if one[:_NUMBERS_BYTES] != other[:_NUMBERS_BYTES]:
        return 0
    differences = (int.from_bytes(one) ^ int.from_bytes(other)).to_bytes(_HASHES)
    return differences.count(0) / _HASHES
