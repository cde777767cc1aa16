"""Stored comparisons of a drifted version's answers with the paid model's new ones."""

from collections.abc import Sequence

import sqlalchemy as sa

from tuneloop.store.database import Connection
from tuneloop.store.queries import from_json, insert_all, to_json
from tuneloop.store.tables import drift_comparisons, samples
from tuneloop.takeover.contradictions import Comparison


def of_pipeline(conn: Connection, pipeline_id: str) -> list[Comparison]:
    """Oldest first."""
    query = sa.select(drift_comparisons.c.content).join(samples).where(drift_comparisons.c.pipeline_id == pipeline_id)
    return [from_json(Comparison, content) for content in conn.execute(query.order_by(samples.c.seq)).scalars()]


def add(conn: Connection, pipeline_id: str, new: Sequence[Comparison]) -> None:
    """Leaves out those whose sample has been erased meanwhile."""
    ids = [one.sample_id for one in new]
    existing = set(conn.execute(sa.select(samples.c.id).where(samples.c.id.in_(ids))).scalars())
    rows = [{"pipeline_id": pipeline_id, "sample_id": one.sample_id, "content": to_json(one)} for one in new]
    insert_all(conn, drift_comparisons, [row for row in rows if row["sample_id"] in existing])


def delete(conn: Connection, pipeline_id: str) -> None:
    conn.execute(drift_comparisons.delete().where(drift_comparisons.c.pipeline_id == pipeline_id))
