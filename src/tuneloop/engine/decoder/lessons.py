"""A job's examples as tokens, in the form that its method learns from."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from tuneloop.base.errors import Invalid
from tuneloop.engine.decoder.packs import Row
from tuneloop.engine.decoder.tree import Items
from tuneloop.models.grammar import constraint_for
from tuneloop.models.interface import Example, Method, Reward
from tuneloop.models.renderer import Renderer
from tuneloop.prompts.conversation import Answer


@dataclass(frozen=True)
class Lesson:
    example: Example
    prompt: Items
    right: Row | None
    wrong: Row | None
    longest: int  # In tokens, with the longest answer that is given or may be sampled.

    @property
    def rows(self) -> list[Row]:
        return [row for row in (self.right, self.wrong) if row]


def lessons(
    renderer: Renderer, examples: Sequence[Example], method: Method = "sft", reward: Reward | None = None
) -> list[Lesson]:
    """An example that is too long is left out: cutting it could cut its answer."""
    found = []
    for example in examples:
        try:
            lesson = _lesson(renderer, example, method, reward)
        except Invalid:
            continue
        if lesson and lesson.longest <= renderer.training_limit:
            found.append(lesson)
    return found


def _lesson(renderer: Renderer, example: Example, method: Method, reward: Reward | None) -> Lesson | None:
    prompt = np.array(renderer.prompt_tokens(example.prompt), np.int32)

    def row(answer: Answer) -> Row:
        return Row.of(prompt, renderer.answer_tokens(answer))

    right = row(example.answer) if example.answer or method == "sft" else None
    if method == "grpo":
        assert reward
        constraint_for(example.prompt, renderer)  # It refuses what could not be sampled.
        longest = max(len(prompt) + 1, min(len(prompt) + reward.max_tokens, renderer.training_limit))
        return Lesson(example, prompt, right, None, longest)
    wrong = row(example.rejected) if example.rejected is not None and method != "sft" else None
    if right and wrong and np.array_equal(right.tokens, wrong.tokens):
        return None
    rows = [each for each in (right, wrong) if each]
    if len(rows) < (2 if method == "dpo" else 1):
        return None
    return Lesson(example, prompt, right, wrong, max(len(each.tokens) for each in rows))
