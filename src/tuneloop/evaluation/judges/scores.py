"""What every judge takes and gives."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Literal, Protocol

from tuneloop.base.errors import RequestError, Unprocessable
from tuneloop.models.interface import Example
from tuneloop.prompts.conversation import Answer, Prompt
from tuneloop.samples.passing import TIE_BAND, passes, reaches

Winner = Literal["candidate", "opponent", "tie"]


def winner_of(candidate: float, opponent: float) -> Winner:
    if not reaches(abs(candidate - opponent), TIE_BAND):
        return "tie"
    return "candidate" if candidate > opponent else "opponent"


@dataclass(frozen=True)
class Case:
    prompt: Prompt
    right_answers: list[Answer]  # Any of them will do.
    reviewed: bool = False  # Whether a person vouched for them.
    marked_bad: Answer | None = None

    @staticmethod
    def of(example: Example) -> "Case":
        return Case(example.prompt, [example.answer] if example.answer else [])


@dataclass(frozen=True)
class Score:
    value: float
    reason: str
    dimensions: dict[str, float] = field(default_factory=dict)

    @property
    def passed(self) -> bool:
        return passes(self.value)


@dataclass(frozen=True)
class Order:
    """What an LLM judge said with the two answers in one order."""

    winner: Winner
    reason: str


@dataclass(frozen=True)
class Comparison:
    """None stands for unscored."""

    candidate: Score | None
    opponent: Score | None
    winner: Winner | None
    opponent_first: Order | None = None
    candidate_first: Order | None = None


@dataclass(frozen=True)
class Yardstick:
    """How scores were made. It is frozen on a report, and scores under two of them are not comparable."""

    name: str
    model: str
    instructions: str
    dimensions: dict[str, str]


class Judge(Protocol):
    yardstick: Yardstick

    def score(self, cases: Sequence[Case], answers: Sequence[Answer]) -> list[Score | None]: ...

    def why_unscored(self, case: Case) -> RequestError:
        """For a case that got None. The message quotes no sample."""
        return Unprocessable("The judge gave no score that could be read.")

    def compare(
        self, cases: Sequence[Case], candidates: Sequence[Answer], opponents: Sequence[Answer]
    ) -> list[Comparison]:
        """Unless a judge has a way of its own, each side is scored alone and the higher score wins."""
        scores = self.score([*cases, *cases], [*candidates, *opponents])
        return [by_scores(*sides) for sides in zip(scores[: len(cases)], scores[len(cases) :], strict=True)]


def by_scores(candidate: Score | None, opponent: Score | None) -> Comparison:
    return Comparison(
        candidate, opponent, winner_of(candidate.value, opponent.value) if candidate and opponent else None
    )
