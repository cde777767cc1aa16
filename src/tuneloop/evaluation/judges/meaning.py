"""Scoring prose by whether it and the right answer entail each other."""

from collections.abc import Callable, Sequence

from tuneloop.evaluation.judges.matching import Prose
from tuneloop.evaluation.judges.scores import Score, passes
from tuneloop.models.interface import Entailment

Entail = Callable[[Sequence[tuple[str, str]]], list[Entailment]]

RULES = "Prose is scored by entailment."


def score_all(rows: Sequence[tuple[str, Prose]], entail: Entail) -> dict[tuple[str, Prose], Score]:
    found = entail([(prose.given, prose.right) for _, prose in rows]) if rows else []
    return {
        row: Score(one.entails, f"It {'says' if passes(one.entails) else 'does not say'} what the right answer says.")
        for row, one in zip(rows, found, strict=True)
    }
