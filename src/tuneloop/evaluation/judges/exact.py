"""The judge that needs no model: an answer is right or it is wrong."""

from collections.abc import Sequence

from tuneloop.evaluation.judges.interface import NO_TASK, Case, Criteria, Judge, JudgeSpec, Score
from tuneloop.evaluation.judges.matching import Match, match_case
from tuneloop.prompts.conversation import Answer

CORRECTNESS = "correctness"
_WORDY_SCORE = 0.9
EXACT = "exact"
_RULES = (
    "Text matches ignoring case and spacing, labels in any spelling, numbers and JSON by value, and tool calls by name "
    "and arguments in any order. A null equals a field left out, and spans may come in any order."
)


class ExactJudge(Judge):
    """Gives 1 to an answer that matches a right one after normalising, and 0 to any other."""

    def __init__(self, criteria: Criteria = NO_TASK) -> None:
        self._criteria = criteria
        self.spec = JudgeSpec(
            EXACT, EXACT, _rules(criteria), {CORRECTNESS: "Whether the answer matches a right answer."}
        )

    def score(self, cases: Sequence[Case], answers: Sequence[Answer]) -> list[Score | None]:
        found = (match_case(*row, self._criteria, allow_prose=False) for row in zip(cases, answers, strict=True))
        return [exact_score(matches[0]) if matches else None for matches in found]


def exact_score(match: Match) -> Score:
    """The score of a match that has no prose left over."""
    if match.wordy:
        return Score(_WORDY_SCORE, "It gives the right number, among other words.", {CORRECTNESS: _WORDY_SCORE})
    value = 0.0 if match.failure else 1.0
    return Score(value, match.failure or "It matches the right answer.", {CORRECTNESS: value})


def rules_with(criteria: Criteria) -> str:
    """The part of a judge's spec that says what is compared exactly.

    It leaves out the task: a pipeline gains labels and fields with new topics, and its old questions score as before.
    """
    return f"Labels, numbers, choices, spans, codes, dates and names are compared exactly. {_rules(criteria)}"


def _rules(criteria: Criteria) -> str:
    listed = ", ".join(f"{name}: {rule}" for name, rule in sorted(criteria.rules.items()))
    return f"{_RULES} Fields with a rule of their own: {listed}." if listed else _RULES
