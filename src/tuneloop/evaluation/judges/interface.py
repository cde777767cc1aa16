"""What every judge takes and returns."""

from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from typing import Literal, Protocol

from tuneloop.base.errors import RequestError, Unprocessable
from tuneloop.evaluation.judges.text import is_identifier
from tuneloop.models.interface import Example
from tuneloop.prompts import inference, labels
from tuneloop.prompts.conversation import Answer, Prompt
from tuneloop.prompts.fields import Path
from tuneloop.prompts.tasks import FieldKind, FieldRule, Task
from tuneloop.samples.scores import TIE_BAND, passes, reaches

Winner = Literal["candidate", "opponent", "tie"]

_STOCK_MIN_SHARE, _STOCK_MIN_USES, _STOCK_MAX_WORDS = 0.05, 5, 6


def winner_of(candidate: float, opponent: float) -> Winner:
    """The higher score wins, unless the two are within the tie band."""
    if not reaches(abs(candidate - opponent), TIE_BAND):
        return "tie"
    return "candidate" if candidate > opponent else "opponent"


@dataclass(frozen=True)
class Case:
    """A question to score answers to, with its right answers and any answer that a person marked bad."""

    prompt: Prompt
    right_answers: list[Answer]  # Any of them will do.
    reviewed: bool = False  # Whether a person vouched for them.
    marked_bad: Answer | None = None

    @staticmethod
    def of(example: Example) -> "Case":
        return Case(example.prompt, [example.answer] if example.answer else [])


@dataclass(frozen=True)
class Score:
    """From 0 to 1, with the reason and a score for each dimension."""

    value: float
    reason: str
    dimensions: dict[str, float] = field(default_factory=dict)

    @property
    def passed(self) -> bool:
        return passes(self.value)


@dataclass(frozen=True)
class Preference:
    """Which answer an LLM judge preferred when it saw the two in one order."""

    winner: Winner
    reason: str


@dataclass(frozen=True)
class Comparison:
    """The result of judging two answers to one question. None means unscored."""

    candidate: Score | None
    opponent: Score | None
    winner: Winner | None
    opponent_first: Preference | None = None
    candidate_first: Preference | None = None


@dataclass(frozen=True)
class JudgeSpec:
    """Identifies how scores were made. Scores are comparable only if their specs are equal."""

    name: str
    model: str
    instructions: str
    dimensions: dict[str, str]


class Judge(Protocol):
    """Scores answers, or compares pairs of them. None means that an answer could not be scored."""

    spec: JudgeSpec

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
    """The comparison that two separate scores imply."""
    return Comparison(
        candidate, opponent, winner_of(candidate.value, opponent.value) if candidate and opponent else None
    )


@dataclass(frozen=True)
class Criteria:
    """What a judge knows of the job. Without a task, it guesses from the form of each right answer."""

    task: Task | None = None
    rules: Mapping[str, FieldRule] = field(default_factory=dict)  # The pipeline's `test.fields`.
    stock: frozenset[str] = frozenset()  # The keys of a text task's stock answers, such as "Not found".

    @staticmethod
    def of(examples: Sequence[tuple[Prompt, Answer]], task: Task | None = None) -> "Criteria":
        """For a job with these right answers. Its task is inferred, unless it is given."""
        task = task or inference.infer(examples)
        uses = Counter(labels.key(answer.text) for _, answer in examples if task.kind == "text" and answer.text)
        enough = max(_STOCK_MIN_USES, _STOCK_MIN_SHARE * len(examples))
        stock = (key for key, count in uses.items() if count >= enough and len(key.split()) <= _STOCK_MAX_WORDS)
        return Criteria(task, stock=frozenset(stock))

    @property
    def wants_labels(self) -> bool:
        return self.task is not None and self.task.kind == "label"

    def is_label(self, text: str) -> bool:
        """Whether an answer is right only as itself, in any spelling, and never reworded."""
        return self.wants_labels or labels.key(text) in self.stock or is_identifier(text)

    def kind_of(self, tool: str | None, path: Path) -> FieldKind | None:
        """None for a field that the task does not have."""
        return self._kinds.get((tool, path))

    @cached_property
    def _kinds(self) -> dict[tuple[str | None, Path], FieldKind]:
        return {(known.tool, known.path): known.kind for known in self.task.fields} if self.task else {}


NO_TASK = Criteria()
