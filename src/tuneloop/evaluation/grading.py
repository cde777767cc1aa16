"""What several graders together make of an answer. These rules are pure."""

from collections.abc import Sequence
from dataclasses import dataclass, field

from tuneloop.base import user_regex
from tuneloop.evaluation.grader_rules import MatchRule, Rule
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
    """All that decides its scores, as it is frozen on a training, a test or a run."""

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

    def fault(self, case: Case, answer: Answer, criteria: Criteria = NO_TASK) -> str | None:
        # Or saying nothing would be the surest way past every forbidden phrase.
        if not answer:
            return "The answer is empty."
        if isinstance(self.rule, MatchRule):
            return self.rule.fault(case, answer, criteria)
        return self.rule.fault(case, answer)


def applying(graders: Sequence[Grader], case: Case) -> list[Grader]:
    return [grader for grader in graders if grader.applies(case)]


def grade(graders: Sequence[Grader], case: Case, answer: Answer, criteria: Criteria = NO_TASK) -> Score | None:
    """The share of the weight that passes, with a dimension for each grader that applies. None where none does."""
    faults = [(grader, grader.fault(case, answer, criteria)) for grader in applying(graders, case)]
    if not faults:
        return None
    passed = sum(grader.weight for grader, fault in faults if not fault)
    reason = " ".join(f"{grader.name}: {fault}" for grader, fault in faults if fault) or "It passes every rule."
    dimensions = {grader.name: float(not fault) for grader, fault in faults}
    return Score(passed / sum(grader.weight for grader, _ in faults), reason, dimensions)


def reward(graders: Sequence[Grader], example: Example, answer: Answer) -> float:
    score = grade(graders, Case.of(example), answer)
    return score.value if score else 0.0


MAX_NAMED = 32


@dataclass(frozen=True)
class ScopedGrader(Grader):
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


shelf = NamedRecords(tables.graders, ScopedGrader, "grader", "gr")


def named(conn: Connection, workspace_id: str, ids_or_names: Sequence[str]) -> list[Grader]:
    found = {saved.id: saved for saved in (shelf.get(conn, workspace_id, one) for one in ids_or_names)}
    return [saved.content.frozen() for saved in found.values()]
