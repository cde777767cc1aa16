"""For a `label` task, a decoder learns one spelling of each label, and its output is constrained to those."""

from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

from tuneloop.models import closed_set
from tuneloop.models.closed_set import Tokens
from tuneloop.models.interface import Example, Recipe, TrainingJob
from tuneloop.models.renderer import Renderer
from tuneloop.prompts import labels
from tuneloop.prompts.conversation import Answer


def prepare(job: TrainingJob[Recipe], renderer: Renderer) -> tuple[TrainingJob[Recipe], list[Tokens] | None]:
    """The job with each label in its commonest spelling, and the new version's closed set, if it gets one."""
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
