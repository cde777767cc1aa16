"""Infers a pipeline's task from a bounded sample of its right answers, and says when to do so again."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

from tuneloop.pipelines import selection
from tuneloop.pipelines.selection import CandidateSample
from tuneloop.prompts import inference
from tuneloop.prompts.conversation import Answer, Prompt
from tuneloop.prompts.fields import Path
from tuneloop.prompts.tasks import Task
from tuneloop.store.database import Connection
from tuneloop.trainings.sample_index.index import SampleIndex

MIN_ANSWERS = 20
_MAX_ANSWERS = 3000
_MAX_BYTES = 8_000_000
# So many are read however long they are, and up to so many are read again after every change.
_FEW_ANSWERS = 300
_STALE_PERCENT = 5


@dataclass
class InferredTask:
    """A task as it was last inferred, without the pipeline's `test.fields`."""

    task: Task | None = None
    candidates: int = 0  # How many the index had then.
    changes: int = 1  # To them, since. One that was never inferred is stale.

    @property
    def stale(self) -> bool:
        """Whether to infer again. Past the first few hundred, that costs each change a few samples at most."""
        few = self.candidates <= _FEW_ANSWERS
        return self.changes > 0 and (few or self.changes * 100 >= self.candidates * _STALE_PERCENT)


def infer(conn: Connection, index: SampleIndex, before: Task | None, min_answers: int) -> InferredTask:
    """`before` is the task of the last training, which stands while there are under `min_answers` right answers."""
    examples = selection.examples(conn, "sft", _sample(index)).values()
    answered = [(example.prompt, example.answer) for example in examples if example.answer]
    task = infer_stable(answered, before) if len(answered) >= min_answers else before
    return InferredTask(task, index.sample_count(), changes=0)


def infer_stable(examples: Sequence[tuple[Prompt, Answer]], before: Task | None) -> Task:
    """Infers with hysteresis: what was free text `before` stays so until each half of the examples shows otherwise.

    That keeps a borderline job from going back and forth between kinds of model.
    """
    task = inference.infer(examples)
    if before is None or task.kind == "text":
        return task
    closed = _text_fields(before) - _text_fields(task)
    if before.kind != "text" and not closed:
        return task
    halves = [inference.infer(examples[start::2]) for start in (0, 1)]
    if before.kind == "text":
        return before if any(half.kind == "text" for half in halves) else task
    doubted = closed & (_text_fields(halves[0]) | _text_fields(halves[1]))
    fields = (replace(field, kind="text") if (field.tool, field.path) in doubted else field for field in task.fields)
    return replace(task, fields=tuple(fields))


def _text_fields(task: Task) -> set[tuple[str | None, Path]]:
    return {(field.tool, field.path) for field in task.fields if field.kind == "text"}


def _sample(index: SampleIndex) -> list[CandidateSample]:
    seqs: list[int] = []
    room = _MAX_BYTES
    for seq, size in index.answered_sizes(_MAX_ANSWERS):
        room -= size
        if room < 0 and len(seqs) >= _FEW_ANSWERS:
            break
        seqs.append(seq)
    return sorted(index.by_seq(seqs).values(), key=lambda sample: (sample.links.order_key, sample.seq))
