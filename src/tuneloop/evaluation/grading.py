"""Graders: weighted rules that score an answer without calling a model."""

from collections.abc import Sequence
from dataclasses import dataclass, field

from tuneloop.base import user_regex
from tuneloop.evaluation.grader_rules import Rule
from tuneloop.evaluation.judges.interface import NO_TASK, Case, Criteria, Score
from tuneloop.models.interface import Example
from tuneloop.prompts.conversation import Answer
from tuneloop.samples import tags
from tuneloop.samples.records import Sample
from tuneloop.store import tables
from tuneloop.store.database import Connection
from tuneloop.store.named_records import NamedRecords


@dataclass(frozen=True)
class Grader:
    """A named, weighted rule. A training, a test or a scoring run keeps a frozen copy."""

    name: str
    rule: Rule
    weight: float = 1
    when: str | None = None  # A pattern that the question must match.

    @property
    def always_applies(self) -> bool:
        return self.when is None and self.rule.always_applies

    def applies(self, case: Case) -> bool:
        asked = self.when is None or user_regex.found(self.when, case.prompt.question, ignore_case=True)
        return asked and self.rule.applies(case)

    def failure(self, case: Case, answer: Answer, criteria: Criteria = NO_TASK) -> str | None:
        # An empty answer fails, or saying nothing would be the surest way past every forbidden phrase.
        return self.rule.failure(case, answer, criteria) if answer else "The answer is empty."


def applying(graders: Sequence[Grader], case: Case) -> list[Grader]:
    return [grader for grader in graders if grader.applies(case)]


def grade(graders: Sequence[Grader], case: Case, answer: Answer, criteria: Criteria = NO_TASK) -> Score | None:
    """The share of the weight that passes, with a dimension for each grader that applies. None where none does."""
    failures = [(grader, grader.failure(case, answer, criteria)) for grader in applying(graders, case)]
    if not failures:
        return None
    passed = sum(grader.weight for grader, failure in failures if not failure)
    reason = " ".join(f"{grader.name}: {failure}" for grader, failure in failures if failure) or "It passes every rule."
    dimensions = {grader.name: float(not failure) for grader, failure in failures}
    return Score(passed / sum(grader.weight for grader, _ in failures), reason, dimensions)


def reward(graders: Sequence[Grader], example: Example, answer: Answer) -> float:
    """The graders' score, as the reward for reinforcement learning."""
    score = grade(graders, Case.of(example), answer)
    return score.value if score else 0.0


MAX_NAMED = 32


@dataclass(frozen=True)
class ScopedGrader(Grader):
    """A grader as a workspace stores it, with the tags that limit which samples it grades."""

    tags: list[str] = field(default_factory=list)  # While no pipeline names it, it grades only samples with one.

    def check(self) -> None:
        self.rule.check("rule")
        if self.when is not None:
            user_regex.check(self.when, "when")

    def covers(self, sample: Sample) -> bool:
        its_tags = {name for tag in sample.tags if tag.key == tags.TAG for name in (tag.value, tag.parent)}
        return not self.tags or not its_tags.isdisjoint(self.tags)

    def frozen(self) -> Grader:
        return Grader(self.name, self.rule, self.weight, self.when)


table = NamedRecords(tables.graders, ScopedGrader, "grader", "gr")


def named(conn: Connection, workspace_id: str, ids_or_names: Sequence[str]) -> list[Grader]:
    found = {saved.id: saved for saved in (table.get(conn, workspace_id, name) for name in ids_or_names)}
    return [saved.content.frozen() for saved in found.values()]
