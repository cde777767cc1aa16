"""Tokenizes a training's examples, in the form that its method learns from."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from tuneloop.base.errors import Invalid
from tuneloop.engine.decoder.packing import TokenRow
from tuneloop.engine.decoder.prefix_tree import IntArray
from tuneloop.models.grammar import constraint_for
from tuneloop.models.interface import Example, Method, Reward
from tuneloop.models.renderer import Renderer
from tuneloop.prompts.conversation import Answer


@dataclass(frozen=True)
class TokenizedExample:
    """A prompt's tokens, alone and followed by each of its answers."""

    example: Example
    prompt: IntArray
    chosen: TokenRow | None
    rejected: TokenRow | None
    max_length: int  # In tokens, with the longest answer that is given or may be sampled.

    @property
    def rows(self) -> list[TokenRow]:
        return [row for row in (self.chosen, self.rejected) if row]


def tokenize(
    renderer: Renderer, examples: Sequence[Example], method: Method = "sft", reward: Reward | None = None
) -> list[TokenizedExample]:
    """Leaves out examples that the method cannot use, or that are too long: truncating could cut an answer."""
    found = []
    for example in examples:
        try:
            tokenized = _tokenize(renderer, example, method, reward)
        except Invalid:
            continue
        if tokenized and tokenized.max_length <= renderer.training_limit:
            found.append(tokenized)
    return found


def _tokenize(renderer: Renderer, example: Example, method: Method, reward: Reward | None) -> TokenizedExample | None:
    prompt = np.array(renderer.prompt_tokens(example.prompt), np.int32)

    def row(answer: Answer) -> TokenRow:
        return TokenRow.of(prompt, renderer.answer_tokens(answer))

    chosen = row(example.answer) if example.answer or method == "sft" else None
    if method == "grpo":
        assert reward
        constraint_for(example.prompt, renderer)  # It refuses what could not be sampled.
        max_length = max(len(prompt) + 1, min(len(prompt) + reward.max_tokens, renderer.training_limit))
        return TokenizedExample(example, prompt, chosen, None, max_length)
    rejected = row(example.rejected) if example.rejected is not None and method != "sft" else None
    if chosen and rejected and np.array_equal(chosen.tokens, rejected.tokens):
        return None
    rows = [tokens for tokens in (chosen, rejected) if tokens]
    if len(rows) < (2 if method == "dpo" else 1):
        return None
    return TokenizedExample(example, prompt, chosen, rejected, max(len(tokens.tokens) for tokens in rows))
