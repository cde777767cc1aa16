"""Works out again the results that a migration has found may be wrong. A repair is safe to interrupt and repeat."""

from collections.abc import Callable

import sqlalchemy as sa

from tuneloop.evaluation import reports
from tuneloop.installation import Installation
from tuneloop.samples import alternatives, records, unusable_answers, writes
from tuneloop.scoring import grading
from tuneloop.store import tables
from tuneloop.store.database import Connection
from tuneloop.store.queries import batches
from tuneloop.store.tables import benchmarks, repairs, samples
from tuneloop.trainings.run import contamination


def run(installation: Installation) -> None:
    with installation.db.reading() as conn:
        pending = conn.execute(sa.select(repairs.c.name)).scalars().all()
    for name in pending:
        _REPAIRS[name](installation)
        with installation.db.writing() as conn:
            conn.execute(repairs.delete().where(repairs.c.name == name))


def _regrade(installation: Installation) -> None:
    """Grades again the samples that another pipeline's grader has graded."""
    by_grader = sa.select(tables.alternatives.c.sample_id).where(tables.alternatives.c.scored_by == "grader")
    graded = samples.c.grade.is_not(None) | samples.c.id.in_(by_grader)
    with installation.db.reading() as conn:
        found = conn.execute(sa.select(samples.c.id).where(graded)).scalars().all()
    for sample_id in found:
        with installation.db.reading() as conn:
            grades = _own_grades_if_misgraded(installation, conn, sample_id)
        if grades:
            with installation.db.writing() as conn:
                alternatives.clear_grades(conn, sample_id)
                grading.save(conn, sample_id, grades)


def _own_grades_if_misgraded(installation: Installation, conn: Connection, sample_id: str) -> grading.Grades | None:
    if not (sample := records.by_ids(conn, [sample_id]).get(sample_id)):
        return None
    every = grading.choose_graders(conn, sample.workspace_id, None)
    own = grading.graders_for(conn, every, sample)
    others = {grader.name for grader in every if grader.pipelines and grader not in own}
    ratings = [sample.grade, *(alternative.rating for alternative in sample.alternatives)]
    misgraded = any(rating and rating.by == "grader" and others.intersection(rating.dimensions) for rating in ratings)
    return grading.grade_answers(installation, own, sample) if misgraded else None


def _rescore_benchmarks(installation: Installation) -> None:
    with installation.db.reading() as conn:
        benchmark_ids = conn.execute(sa.select(benchmarks.c.id)).scalars().all()
    for benchmark_id in benchmark_ids:
        with installation.db.writing() as conn:
            for report in reports.on_benchmarks(conn, [benchmark_id]):
                contamination.leave_out_of(conn, report)


def _find_broken_answers(installation: Installation) -> None:
    with installation.db.reading() as conn:
        answered = conn.execute(sa.select(samples.c.id).where(samples.c.given_key.is_not(None))).scalars().all()
    for batch in batches(answered, 200):
        with installation.db.reading() as conn:
            loaded = records.by_ids(conn, batch)
        if broken := [sample.id for sample in loaded.values() if unusable_answers.looks_broken(sample)]:
            with installation.db.writing() as conn:
                for sample_id in broken:
                    writes.update(conn, sample_id, {"broken": True})


_REPAIRS: dict[str, Callable[[Installation], None]] = {
    "grades": _regrade,
    "benchmark_scores": _rescore_benchmarks,
    "broken_answers": _find_broken_answers,
}
