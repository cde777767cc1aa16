"""Takes questions out of benchmarks and their runs. A run's score is that of the rows that remain."""

from collections.abc import Sequence

import sqlalchemy as sa

from tuneloop.evaluation import reports
from tuneloop.evaluation.reports import Report
from tuneloop.store.database import Connection
from tuneloop.store.tables import benchmark_questions, report_rows, samples

_UNSCORED = {"status": "failed", "candidate_score": None, "opponent_score": None, "winner": None}


def erase_samples(conn: Connection, sample_ids: Sequence[str]) -> None:
    _erase(conn, benchmark_questions.c.sample_id.in_(sample_ids))


def erase_orphans(conn: Connection, benchmark_id: str) -> None:
    """Copies of samples that expired under schema 0001, which nobody can name to delete."""
    orphaned = ~sa.exists().where(samples.c.id == benchmark_questions.c.sample_id)
    _erase(conn, orphaned & (benchmark_questions.c.benchmark_id == benchmark_id))


def from_run(conn: Connection, run: Report, learned: sa.Select[tuple[str]] | None = None) -> None:
    """Leaves out the benchmark's erased questions, and those whose keys are in `learned`."""
    its_rows = report_rows.update().where(report_rows.c.report_id == run.id)
    if learned is not None:
        conn.execute(its_rows.where(report_rows.c.question_key.in_(learned)).values(**_UNSCORED, fault="learned"))
    erased = sa.select(benchmark_questions.c.sample_id).where(
        benchmark_questions.c.benchmark_id == run.benchmark_id, benchmark_questions.c.erased
    )
    conn.execute(its_rows.where(report_rows.c.sample_id.in_(erased)).values(**_UNSCORED, fault="deleted", content=None))
    if run.status == "done":
        reports.summarise(conn, run)


def _erase(conn: Connection, which: sa.ColumnElement[bool]) -> None:
    erasing = benchmark_questions.update().where(which).values(erased=True, content={})
    if benchmark_ids := set(conn.execute(erasing.returning(benchmark_questions.c.benchmark_id)).scalars()):
        for run in reports.on_benchmarks(conn, benchmark_ids):
            from_run(conn, run)
