"""Keeps what a model was trained on out of its benchmark scores, where it would only measure recall."""

from collections.abc import Iterable

import sqlalchemy as sa

from tuneloop.evaluation import benchmarks
from tuneloop.evaluation.reports import Report
from tuneloop.pipelines import records as pipelines
from tuneloop.samples.filters import Where
from tuneloop.store.database import Connection
from tuneloop.store.tables import samples, training_rows
from tuneloop.trainings import records


def known_to_live_versions(conn: Connection, workspace_id: str) -> Where:
    """The samples that a live version was trained on, and their copies."""
    live_ids = [pipeline.live_id for pipeline in pipelines.of_workspace(conn, workspace_id)]
    return samples.c.question_key.in_(_questions_learned(conn, live_ids))


def leave_out_of(conn: Connection, run: Report) -> None:
    """What either side learned is left out for both, so that they are scored on the same questions."""
    benchmarks.exclude_from_run(conn, run, _questions_learned(conn, [run.training_id, run.opponent_id]))


def _questions_learned(conn: Connection, training_ids: Iterable[str | None]) -> sa.Select[tuple[str]]:
    """The questions that these trainings, or the versions that they continue, were trained on."""
    lineages = set()
    for training_id in training_ids:
        while training_id:
            lineages.add(training_id)
            training_id = records.by_id(conn, training_id).plan.parent_id
    trained_on = (training_rows.c.training_id.in_(lineages), training_rows.c.use != "test")
    return sa.select(training_rows.c.question_key).where(*trained_on)
