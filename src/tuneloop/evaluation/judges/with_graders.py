"""Combines a judge with people's feedback and a pipeline's graders."""

from collections.abc import Sequence
from dataclasses import replace

from tuneloop.base.errors import RequestError
from tuneloop.evaluation import grading
from tuneloop.evaluation.grading import Grader
from tuneloop.evaluation.judges.interface import NO_TASK, Case, Comparison, Criteria, Judge, Score, by_scores, winner_of
from tuneloop.evaluation.judges.matching import match_case
from tuneloop.prompts.conversation import Answer

_MARKED_BAD = Score(0.0, "A person marked this very answer bad.")


class JudgeWithGraders(Judge):
    """A person's feedback decides first, then the graders, then the judge."""

    def __init__(self, judge: Judge, graders: Sequence[Grader], criteria: Criteria = NO_TASK) -> None:
        self._criteria = criteria
        self._judge, self._graders, self.spec = judge, graders, judge.spec

    def score(self, cases: Sequence[Case], answers: Sequence[Answer]) -> list[Score | None]:
        overrides = [self._override(case, answer) for case, answer in zip(cases, answers, strict=True)]
        asked = [index for index, (_, final) in enumerate(overrides) if not final]
        judged = self._judge.score([cases[index] for index in asked], [answers[index] for index in asked])
        scores = [score for score, _ in overrides]
        for index, score in zip(asked, judged, strict=True):
            scores[index] = score and _lower(score, scores[index])
        return scores

    def why_unscored(self, case: Case) -> RequestError:
        return self._judge.why_unscored(case)

    def compare(
        self, cases: Sequence[Case], candidates: Sequence[Answer], opponents: Sequence[Answer]
    ) -> list[Comparison]:
        """A question on which only the judge has a say is compared in the judge's own way."""
        rows = list(zip(cases, candidates, opponents, strict=True))
        overridden = [any(self._override(case, answer)[0] for answer in answers) for case, *answers in rows]
        found: dict[int, Comparison] = {}
        for wanted, compare in ((True, super().compare), (False, self._judge.compare)):
            if indexes := [index for index, is_overridden in enumerate(overridden) if is_overridden == wanted]:
                compared = compare(*zip(*(rows[index] for index in indexes), strict=True))
                found.update(zip(indexes, compared, strict=True))
        return [self._without_credit_for_rewording(found[index], *row) for index, row in enumerate(rows)]

    def _without_credit_for_rewording(self, found: Comparison, case: Case, *answers: Answer) -> Comparison:
        """An answer beats the one that a person marked bad only if the graders or the judge put it higher too."""
        marked = [answer for answer in answers if self._is_marked_bad(case, answer)]
        if len(marked) != 1 or not (found.candidate and found.opponent):
            return found
        (unmarked,) = self.score([replace(case, marked_bad=None)], marked)
        if unmarked is None:
            return by_scores(None, None)
        if winner_of(max(found.candidate.value, found.opponent.value), unmarked.value) == "candidate":
            return found
        alike = Score(0.0, "It scores no higher than the answer that a person marked bad.")
        return by_scores(*(_MARKED_BAD if answer is marked[0] else alike for answer in answers))

    def _override(self, case: Case, answer: Answer) -> tuple[Score | None, bool]:
        """The score of a person or the graders, and whether it is final."""
        if self._is_marked_bad(case, answer):
            return _MARKED_BAD, True
        if case.reviewed and self._same(case, answer):
            return None, False
        graded = grading.grade(self._graders, case, answer, self._criteria)
        # Graders that never look at the right answer would pass any well-formed nonsense.
        uses_right_answer = any(grader.rule.needs_right_answer for grader in grading.applying(self._graders, case))
        return graded, graded is not None and (uses_right_answer or not case.right_answers)

    def _is_marked_bad(self, case: Case, answer: Answer) -> bool:
        return case.marked_bad is not None and self._same(Case(case.prompt, [case.marked_bad]), answer)

    def _same(self, case: Case, answer: Answer) -> bool:
        return any(match.is_exact for match in match_case(case, answer, self._criteria, allow_prose=False))


def _lower(judged: Score, graded: Score | None) -> Score:
    if graded is None:
        return judged
    return replace(min(judged, graded, key=lambda score: score.value), dimensions=judged.dimensions | graded.dimensions)
