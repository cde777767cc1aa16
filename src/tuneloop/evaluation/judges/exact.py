"""The judge that needs no model: an answer is right or it is wrong."""

from collections.abc import Sequence

from tuneloop.evaluation.judges.matching import Match, match_case
from tuneloop.evaluation.judges.scores import Case, Judge, Score, Yardstick
from tuneloop.prompts.conversation import Answer

CORRECTNESS = "correctness"
_WORDY = 0.9
RULES = (
    "Text matches ignoring case and spacing, numbers and JSON by value, "
    "and tool calls by name and arguments in any order."
)


class ExactJudge(Judge):
    yardstick = Yardstick("exact", "exact", RULES, {CORRECTNESS: "Whether the answer matches a right answer."})

    def score(self, cases: Sequence[Case], answers: Sequence[Answer]) -> list[Score | None]:
        found = (match_case(case, answer, None) for case, answer in zip(cases, answers, strict=True))
        return [exact_score(matches[0]) if matches else None for matches in found]


def exact_score(match: Match) -> Score:
    """The score of a match that has no prose left over."""
    if match.wordy:
        return Score(_WORDY, "It gives the right number, among other words.", {CORRECTNESS: _WORDY})
    value = 0.0 if match.fault else 1.0
    return Score(value, match.fault or "It matches the right answer.", {CORRECTNESS: value})


def rules_with(labels: frozenset[str]) -> str:
    """The part of a yardstick that says what is compared exactly.

    It does not list the labels: a pipeline gains some with each new topic, and its old questions score as before.
    """
    kinds = "Recurring labels, identifiers" if labels else "Identifiers"
    return f"{kinds}, numbers, JSON and tool calls are compared exactly. {RULES}"
