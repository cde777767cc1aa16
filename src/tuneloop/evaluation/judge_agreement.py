"""How often an LLM judge agrees with people, on the samples that both have judged."""

import math
from collections import Counter
from dataclasses import dataclass

import sqlalchemy as sa

from tuneloop.evaluation.rubrics import Rubric
from tuneloop.samples import filters
from tuneloop.samples.scores import passes
from tuneloop.store.database import Connection
from tuneloop.store.queries import count, upsert
from tuneloop.store.tables import judge_verdicts, samples

MIN_PAIRS = 20
# Where people called nearly everything good, a judge that passes everything would look excellent.
MIN_OF_EACH = 5
_Z_95 = 1.96


@dataclass(frozen=True)
class Agreement:
    """The confusion matrix of a judge's pass or fail against people's feedback."""

    both_passed: int
    both_failed: int
    only_judge_passed: int
    only_person_passed: int

    @property
    def pairs(self) -> int:
        return self._good + self._bad

    @property
    def enough(self) -> bool:
        return self.pairs >= MIN_PAIRS and min(self._good, self._bad) >= MIN_OF_EACH

    @property
    def share(self) -> float | None:
        return (self.both_passed + self.both_failed) / self.pairs if self.enough else None

    @property
    def interval(self) -> tuple[float, float] | None:
        """Wilson's 95% interval for `share`."""
        if (share := self.share) is None:
            return None
        z2_over_n = _Z_95**2 / self.pairs
        spread = math.sqrt(z2_over_n * share * (1 - share) + z2_over_n**2 / 4)
        low, high = ((share + z2_over_n / 2 + side) / (1 + z2_over_n) for side in (-spread, spread))
        return max(0.0, low), min(1.0, high)

    @property
    def kappa(self) -> float | None:
        """Cohen's kappa: 0 is chance, and 1 is full agreement."""
        if (share := self.share) is None:
            return None
        passed = self.both_passed + self.only_judge_passed
        by_chance = (passed * self._good + (self.pairs - passed) * self._bad) / self.pairs**2
        return (share - by_chance) / (1 - by_chance)

    @property
    def sentence(self) -> str:
        if self.share is None:
            return (
                f"There are too few pairs to tell: the judge has scored {self._good:,} answers that people called good "
                f"and {self._bad:,} that they did not. It needs {MIN_PAIRS}, with {MIN_OF_EACH} of each. "
                "Start a scoring run on reviewed samples."
            )
        return (
            f"The judge agrees with people on {self.share:.0%} of {self.pairs:,} samples. It passed "
            f"{self.only_judge_passed:,} that they did not, and failed {self.only_person_passed:,} that they passed."
        )

    def shortfall(self, needed: float | None) -> str | None:
        """Why the judge does not meet the `needed` agreement, or None if it does."""
        if needed is None or (self.share is not None and self.share >= needed):
            return None
        return f"The pipeline needs a judge that agrees with people {needed:.0%} of the time. {self.sentence}"

    @property
    def _good(self) -> int:
        return self.both_passed + self.only_person_passed

    @property
    def _bad(self) -> int:
        return self.both_failed + self.only_judge_passed


def record(conn: Connection, rubric: Rubric, sample_id: str, score: float) -> None:
    """Stores the judge's pass or fail for a sample's own answer, which it scored without seeing any feedback."""
    if count(conn, samples, samples.c.id == sample_id):  # It may have been deleted while it was scored.
        upsert(conn, judge_verdicts, {"rubric_key": rubric.key, "sample_id": sample_id, "passed": passes(score)})


def measure(conn: Connection, workspace_id: str, rubric: Rubric) -> Agreement:
    # Gold that repeats the answer approves of it.
    approved = ((samples.c.feedback != "bad") & (samples.c.answer_key == samples.c.given_key)).label("approved")
    query = sa.select(judge_verdicts.c.passed, approved, sa.func.count()).select_from(judge_verdicts.join(samples))
    query = query.where(judge_verdicts.c.rubric_key == rubric.key, filters.in_workspace(workspace_id))
    tally: Counter[tuple[bool, bool]] = Counter()
    for judge, person, pairs in conn.execute(query.where(~filters.UNREVIEWED).group_by("passed", "approved")):
        tally[judge, bool(person)] += pairs
    return Agreement(tally[True, True], tally[False, False], tally[True, False], tally[False, True])
