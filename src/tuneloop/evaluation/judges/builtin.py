"""The judge that needs no API key: exact where that can decide, and a small local model for prose."""

from collections.abc import Sequence

from tuneloop.evaluation.judges import entailment as meaning
from tuneloop.evaluation.judges.criteria import NO_TASK, Criteria
from tuneloop.evaluation.judges.exact import CORRECTNESS, exact_score, rules_with
from tuneloop.evaluation.judges.matches import Match, Prose
from tuneloop.evaluation.judges.matching import match_case
from tuneloop.evaluation.judges.scores import Case, Judge, Score, Yardstick
from tuneloop.models.judge_model import ENTAILMENT_MODEL
from tuneloop.prompts.conversation import Answer


class BuiltInJudge(Judge):
    def __init__(self, entailment: meaning.Entail, criteria: Criteria = NO_TASK) -> None:
        self._entailment = entailment
        self._criteria = criteria
        self.yardstick = Yardstick(
            "built-in",
            f"{ENTAILMENT_MODEL.id}@{ENTAILMENT_MODEL.revision}",
            f"{rules_with(criteria)} {meaning.RULES}",
            {CORRECTNESS: "Whether the answer says what a right answer says."},
        )

    def score(self, cases: Sequence[Case], answers: Sequence[Answer]) -> list[Score | None]:
        rows = [
            (case.prompt.question, match_case(case, answer, self._criteria, leaves_prose=True))
            for case, answer in zip(cases, answers, strict=True)
        ]
        left_over = [(question, prose) for question, matches in rows for match in matches for prose in match.prose]
        meanings = meaning.score_all(left_over, self._entailment)
        return [
            max((_score(question, match, meanings) for match in matches), key=lambda score: score.value, default=None)
            for question, matches in rows
        ]


def _score(question: str, match: Match, meanings: dict[tuple[str, Prose], Score]) -> Score:
    if not match.prose:
        return exact_score(match)
    # Every field must pass, so the weakest speaks for the answer.
    weakest = min(match.prose, key=lambda prose: meanings[question, prose].value)
    score = meanings[question, weakest]
    reason = f"In {weakest.field}: {score.reason}" if str(weakest.field or "") else score.reason
    return Score(score.value, reason, {CORRECTNESS: score.value})
