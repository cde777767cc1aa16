"""What the trainings have taught, and so which samples are new."""

from collections.abc import Iterable

from tuneloop.trainings.rows import TrainingRow
from tuneloop.trainings.sample_index.index import SampleIndex


def _last_taught(among: str) -> str:
    return f"""answer IS (
        SELECT lessons.answer FROM lessons CROSS JOIN trainings ON number = training
        WHERE lessons.question = candidates.question AND {among} ORDER BY training DESC LIMIT 1
    )"""


HAD, _LEARNED = _last_taught("had"), _last_taught("live")
# Samples that a full training had no room for would otherwise start one training after another.
UNSEEN = f"NOT (ready_at <= (SELECT coalesce(max(full_at), 0) FROM turnout) OR {HAD} OR {_LEARNED})"
UNLEARNED = f"({HAD} AND NOT {_LEARNED})"


def add(register: SampleIndex, number: int, trained_on: Iterable[TrainingRow]) -> None:
    rows = sorted((row.subject, number, row.answer_key) for row in trained_on)
    register.run_each("INSERT OR REPLACE INTO lessons VALUES (?, ?, ?)", rows)


def count_in(register: SampleIndex, had: list[int], live: list[int], full_at: int | None) -> None:
    """Takes the numbers of the trainings that have used their samples, and of the live version's line."""
    register.run("DELETE FROM trainings")
    register.run_each("INSERT INTO trainings VALUES (?, ?, ?)", ((n, n in had, n in live) for n in {*had, *live}))
    register.run("DELETE FROM turnout")
    register.run(
        """INSERT INTO turnout SELECT ?, count(DISTINCT question) FROM lessons
        WHERE training IN (SELECT number FROM trainings WHERE live)""",
        full_at,
    )
    register.run(
        f"""UPDATE candidates SET unseen = {UNSEEN}, unlearned = {UNLEARNED}
        WHERE side IS NOT NULL AND (unseen != ({UNSEEN}) OR unlearned != {UNLEARNED})"""
    )
