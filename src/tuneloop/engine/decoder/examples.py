"""Tokenizes a training's examples, in the form that its method learns from."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np

from tuneloop.base.errors import Invalid
from tuneloop.engine.decoder.attention import IntArray
from tuneloop.engine.decoder.packing import TokenRow
from tuneloop.models import closed_set
from tuneloop.models.closed_set import Tokens
from tuneloop.models.grammar import constraint_for
from tuneloop.models.interface import Example, Method, Recipe, Reward, TrainingJob
from tuneloop.models.renderer import Renderer
from tuneloop.prompts import labels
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


def prepare_labels(job: TrainingJob[Recipe], renderer: Renderer) -> tuple[TrainingJob[Recipe], list[Tokens] | None]:
    """For a `label` task: the job with each label in its commonest spelling, and the version's closed set, if any."""
    if job.task.kind != "label":
        return job, None
    examples = [*job.rows, *job.validation]
    known = closed_set.read(Path(job.start.adapter)) if job.start.adapter else []
    # What the last version learned counts as recurring, so that one correction does not respell a label.
    learned = 2 * [renderer.tokenizer.decode(list(answer[:-1])) for answer in known or ()]
    spellings = labels.without_strays(
        learned + [example.answer.text for example in examples if _is_text(example.answer)]
    )
    job = replace(job, rows=_respelt(job.rows, spellings), validation=_respelt(job.validation, spellings))

    # A continuation has only some of the samples, so it cannot list the labels of a version that was not held.
    if known is None or not all(closed_set.applies(example.prompt) for example in examples):
        return job, None
    # Corrections lack the labels that were never missed, and verdicts those that were never hit: they found no set.
    if not known and (job.recipe.method != "sft" or len(examples) < closed_set.MIN_ROWS):
        return job, None
    new = [tuple(renderer.answer_tokens(Answer(spelling))) for spelling in spellings.values()]
    return job, closed_set.of(known + new)


def _respelt(examples: Sequence[Example], spellings: dict[str, str]) -> list[Example]:
    return [
        replace(example, answer=Answer(spellings.get(labels.key(example.answer.text), example.answer.text)))
        if _is_text(example.answer)
        else example
        for example in examples
    ]


def _is_text(answer: Answer) -> bool:
    return bool(answer) and not answer.tool_calls
