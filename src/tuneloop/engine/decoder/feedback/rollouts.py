"""Answers from the model that is being trained, made by the code that will serve it."""

from collections.abc import Sequence
from dataclasses import replace

from tuneloop.engine.decoder.batcher import MAX_CACHE_TOKENS, Batcher
from tuneloop.engine.decoder.generation import Generation
from tuneloop.engine.decoder.lessons import Lesson
from tuneloop.engine.decoder.objective import Student
from tuneloop.engine.faults import diverged
from tuneloop.models import protocol
from tuneloop.models.closed_set import Tokens
from tuneloop.models.grammar import OneOf
from tuneloop.models.interface import Sampling, Weights
from tuneloop.prompts.conversation import Answer

_AT_ONCE = 64
_STUDENT = "student"


class Rollout(Generation):
    answer: Answer

    def __init__(self, start: Weights, lesson: Lesson, sampling: Sampling, closed: list[Tokens] | None) -> None:
        # The student's adapter and its closed set are in memory, not in a folder.
        super().__init__(0, protocol.Generate(replace(start, adapter=None), lesson.example.prompt, sampling, live=True))
        self.adapter, self.longest = _STUDENT, lesson.longest
        if closed:
            self._constraint = OneOf(closed, self.renderer)


def finish(student: Student, rollouts: Sequence[Rollout]) -> None:
    # A cached token takes less memory than one in a pack, and there is no pack meanwhile.
    batcher = Batcher(student.decoder, min(student.limits.total, MAX_CACHE_TOKENS), _AT_ONCE)
    batcher.hold(_STUDENT, student.adapter)
    for rollout in rollouts:
        batcher.add(rollout)
    while batcher.scheduler.runs:
        for generation, logits in batcher.step():
            assert isinstance(generation, Rollout)
            if not logits.sum().isfinite():
                raise diverged("The model's output stopped being a number")
            if reply := generation.advance(logits)[1]:
                generation.answer = reply.answer
                batcher.remove(generation)
