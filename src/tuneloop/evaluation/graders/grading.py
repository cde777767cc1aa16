"""What several graders together make of an answer. These rules are pure."""

from collections.abc import Sequence
from dataclasses import dataclass

from tuneloop.base import user_regex
from tuneloop.evaluation.graders.rules import MatchRule, Rule
from tuneloop.evaluation.judges.criteria import NO_TASK, Criteria
from tuneloop.evaluation.judges.scores import Case, Score
from tuneloop.models.interface import Example
from tuneloop.prompts.conversation import Answer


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
