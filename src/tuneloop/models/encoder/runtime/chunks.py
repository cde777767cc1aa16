"""Splits turns into chunks that fit an encoder. Every token is in one."""

import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import numpy as np
from tokenizers import Regex, Tokenizer, models, pre_tokenizers

from .hashing import UNSPACED, Array
from .reading import Turn

POSITION_FEATURES = 5  # The length of `Chunk.place`.
SHAPES = 5  # The kinds of token in `Chunk.shapes`.

_MAX_TOKENS = 126
# A longer turn is read a sentence or two at a time, so that the one that matters can outweigh the rest.
_MAX_UNSPLIT_TOKENS, _MIN_TOKENS = 96, 10
_BETWEEN_SENTENCES = re.compile(r"\n|[.!?…]['\")\]]?\s|[。！？।]")
_INSIDE_WORD = re.compile(rf"\d\d|[^\W\d_{UNSPACED}]{{2}}")
# SentencePiece has single tokens for "2018.", "5%" and "在北京" (in Beijing), and writes a space as "▁".
_EDGE_OF_VALUE = r"▁?(?!▁)[\p{P}\p{S}\p{Han}\p{Hiragana}\p{Hangul}]"


@dataclass(frozen=True)
class Chunk:
    """Part of one turn, tokenized, with the features that the encoder and its head read."""

    turn: int
    ids: Array  # With the model's opening and closing tokens.
    shapes: Array  # Each token's case, or that it is a digit. An uncased model would not see capitals otherwise.
    place: Array  # Flags for its role and its position in the conversation.
    word_tokens: list[int]  # Where in `ids` each word begins.
    word_spans: list[tuple[int, int]]  # Where in the turn's text each word is.


class Chunker:
    """Tokenizes turns, and cuts them to the encoder's length."""

    def __init__(self, tokenizer: Tokenizer, *, copies: bool = False) -> None:
        """Where it `copies`, a token does not reach over a place at which a value could begin or end."""
        tokenizer.no_truncation()
        tokenizer.no_padding()
        self._opening, self._closing = tokenizer.encode("").ids
        tokenizer.encode_special_tokens = True  # A user's "[SEP]" is text.
        if tokenizer.pre_tokenizer and (pattern := _further_splits(tokenizer, copies)):
            split = pre_tokenizers.Split(Regex(pattern), "isolated")
            tokenizer.pre_tokenizer = pre_tokenizers.Sequence([tokenizer.pre_tokenizer, split])
        self._tokenizer = tokenizer

    def cut(self, turns: Sequence[Turn]) -> list[Chunk]:
        return [chunk for index, turn in enumerate(turns) for chunk in self._chunks(index, turn)]

    def _chunks(self, index: int, turn: Turn) -> Iterator[Chunk]:
        text, encoding = turn.text, self._tokenizer.encode(turn.text, add_special_tokens=False)
        ids = encoding.ids
        # Some tokenizers count the space before a word as part of it.
        spans = [(end - len(text[start:end].lstrip()), end) for start, end in encoding.offsets]
        begins_word = _word_beginnings(text, spans)
        for start, end in _cuts(text, spans, begins_word):
            firsts = [token for token in range(start, end) if begins_word[token] or token == start]
            ends = [*firsts[1:], end]
            place = [turn.is_latest, turn.role == "system", turn.role == "assistant", start == 0, end == len(ids)]
            yield Chunk(
                index,
                np.array([self._opening, *ids[start:end], self._closing], np.int64),
                np.array([0, *(_shape(text[left:right]) for left, right in spans[start:end]), 0], np.int64),
                np.array(place, np.float32),
                [first - start + 1 for first in firsts],
                [(spans[first][0], spans[last - 1][1]) for first, last in zip(firsts, ends, strict=False)],
            )


def _further_splits(tokenizer: Tokenizer, copies: bool) -> str | None:
    if isinstance(tokenizer.model, models.WordPiece):  # It would take all of a longer word for one unknown token.
        return f".{{1,{tokenizer.model.max_input_chars_per_word}}}"
    if isinstance(tokenizer.model, models.Unigram):  # Its special tokens are words of its vocabulary too.
        return "<(?=(?:/?s|pad|unk|mask)>)" + copies * f"|{_EDGE_OF_VALUE}"
    return None


def _word_beginnings(text: str, spans: Sequence[tuple[int, int]]) -> list[bool]:
    found, reached, is_blank = [], 0, False
    for start, end in spans:
        continues = start < reached or (
            start == reached and (is_blank or bool(start and _INSIDE_WORD.match(text, start - 1)))
        )
        found.append(not continues)
        reached, is_blank = end, start == end
    return found


def _cuts(text: str, spans: Sequence[tuple[int, int]], begins_word: Sequence[bool]) -> Iterator[tuple[int, int]]:
    count, start, last_word = len(spans), 0, 0
    if count > _MAX_UNSPLIT_TOKENS:
        for token in range(1, count):
            last_word = token if begins_word[token] else last_word
            gap = _BETWEEN_SENTENCES.search(text, spans[token - 1][0], spans[token][0]) if begins_word[token] else None
            if gap and (
                token - start >= _MIN_TOKENS or (token - start > 2 and "\n" in text[gap.start() : spans[token][0]])
            ):
                yield start, (start := token)
            elif token - start >= _MAX_TOKENS:
                yield start, (start := last_word if last_word > start else token)
    yield start, count


def _shape(token: str) -> int:
    if token[:1].isupper():
        return 3 if len(token) > 1 and token.isupper() else 2
    return 4 if token[:1].isdigit() else 1
