"""The stored side of each sample that a pipeline has used."""

from collections.abc import Iterable

from tuneloop.pipelines.held_back import Links, Placed
from tuneloop.store.database import Connection
from tuneloop.store.rows import insert_all
from tuneloop.store.tables import placements


def of_pipeline(conn: Connection, pipeline_id: str) -> list[Placed]:
    """Oldest first."""
    rows = conn.execute(placements.select().where(placements.c.pipeline_id == pipeline_id).order_by(placements.c.seq))
    return [
        Placed(
            Links(row.sample_id, row.conversation_id, row.turn_key, tuple(row.earlier_keys.split())),
            row.held_back,
            row.training_number,
        )
        for row in rows
    ]


def add(conn: Connection, pipeline_id: str, placed: Iterable[Placed]) -> None:
    rows = [
        {
            "pipeline_id": pipeline_id,
            "sample_id": one.links.sample_id,
            "held_back": one.held_back,
            "training_number": one.training_number,
            "conversation_id": one.links.conversation_id,
            "turn_key": one.links.turn,
            "earlier_keys": " ".join(one.links.earlier),
        }
        for one in placed
    ]
    insert_all(conn, placements, rows)


def delete(conn: Connection, pipeline_id: str) -> None:
    conn.execute(placements.delete().where(placements.c.pipeline_id == pipeline_id))
