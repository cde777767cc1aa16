"""A job's examples as tokens, in the form that its method learns from."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from tuneloop.engine.decoder.packs import Row
from tuneloop.engine.decoder.tree import Items
from tuneloop.errors import Invalid
from tuneloop.models import closed_set
from tuneloop.models.grammar import constraint_for
from tuneloop.models.interface import Example, Method, Reward, TrainingJob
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


def closed_answers(job: TrainingJob, taught: Sequence[Lesson]) -> list[closed_set.Tokens] | None:
    """The answers that the new version is held to."""
    known = closed_set.read(Path(job.start.adapter)) if job.start.adapter else []
    # A version that continues one with open answers still has to be able to give them.
    if known is None or not all(closed_set.applies(one.prompt) for one in (*job.rows, *job.practice)):
        return None
    # Corrections lack the labels that were never missed, and verdicts those that were never hit: they found no set.
    if not known and job.recipe.method != "sft":
        return None
    return closed_set.among([tuple(lesson.right.answer.tolist()) for lesson in taught if lesson.right], known)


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
