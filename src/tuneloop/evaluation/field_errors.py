"""Finds the one field, if there is one, that causes most of a test's wrong answers."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass

from tuneloop.evaluation.judges.interface import Case, Criteria
from tuneloop.evaluation.judges.matching import WrongField, match_case
from tuneloop.prompts.conversation import Answer
from tuneloop.prompts.fields import Path

MIN_FAILURES = 5


@dataclass(frozen=True)
class FailingField:
    """That field's name, and how often it alone was wrong. It holds no sample's value."""

    tools: tuple[str | None, ...]  # Those whose calls it failed. None stands for a JSON answer.
    path: Path
    only_order: bool
    misses: int  # The answers in which it was the only field found wrong.
    of: int  # All the answers that failed.


def find(failed: Sequence[tuple[Case, Answer]], criteria: Criteria) -> FailingField | None:
    """Among the answers that a judge failed."""
    alone = [miss for case, answer in failed if (miss := _only_wrong_field(case, answer, criteria))]
    for only_order in (True, False):
        blamed = [miss.field for miss in alone if miss.only_order or not only_order]
        for path, misses in Counter(field.path for field in blamed).most_common(1):
            if misses >= MIN_FAILURES and 2 * misses > len(failed):
                tools = tuple(dict.fromkeys(field.tool for field in blamed if field.path == path))
                return FailingField(tools, path, only_order, misses, len(failed))
    return None


def _only_wrong_field(case: Case, answer: Answer, criteria: Criteria) -> WrongField | None:
    for match in match_case(case, answer, criteria, allow_prose=True)[:1]:
        misses = match.misses or {WrongField(prose.field) for prose in match.prose if prose.field}
        if len(misses) == 1:
            (miss,) = misses
            # A key that the task lacks is one that the model made up, and may be a sample's text.
            tool, path = miss.field.tool, miss.field.path
            if any(criteria.kind_of(tool, path[:length]) for length in range(1, len(path) + 1)):
                return miss
    return None
