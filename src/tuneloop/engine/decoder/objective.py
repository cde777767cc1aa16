"""What a training makes smaller. The methods differ in this alone."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Protocol

from tuneloop.engine.decoder.adapter import Adapter, Learning
from tuneloop.engine.decoder.lessons import Lesson
from tuneloop.engine.decoder.model import Decoder
from tuneloop.engine.decoder.packs import PackLimits, mean_loss
from tuneloop.engine.decoder.team import Team


@dataclass(frozen=True)
class Student:
    """The model that is being trained."""

    decoder: Decoder
    adapter: Adapter  # Each step changes it in place.
    gradient: Adapter
    limits: PackLimits

    @property
    def project(self) -> Learning:
        return Learning(self.adapter, self.gradient)


class Objective(Protocol):
    def learn(self, batch: Sequence[Lesson], seed: int) -> float:
        """Adds to the student's gradient, and returns the loss. `seed` decides whatever is left to chance."""

    def check(self, validation: Sequence[Lesson]) -> float:
        """The loss. It is called with gradients switched off."""


class Supervised:
    def __init__(self, student: Student, team: Team) -> None:
        self._student, self._team = student, team

    def learn(self, batch: Sequence[Lesson], seed: int) -> float:
        return self.check(batch)

    def check(self, validation: Sequence[Lesson]) -> float:
        student, rows = self._student, [row for lesson in validation for row in lesson.rows]
        return mean_loss(student.decoder, student.project, rows, student.limits, self._team)
