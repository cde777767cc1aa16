"""The stored side, trained on or held back, of each sample that a pipeline has used."""

from collections.abc import Iterable, Iterator

import sqlalchemy as sa

from tuneloop.pipelines.held_back import Links, Placement
from tuneloop.store.database import Connection
from tuneloop.store.queries import insert_all
from tuneloop.store.tables import placements


def of_pipeline(conn: Connection, pipeline_id: str, from_training: int = 1) -> Iterator[Placement]:
    """Oldest first."""
    which = (placements.c.pipeline_id == pipeline_id, placements.c.training_number >= from_training)
    for row in conn.execute(placements.select().where(*which).order_by(placements.c.seq)):
        links = Links(row.sample_id, row.conversation_key, row.turn_key, tuple(row.earlier_keys.split()))
        yield Placement(links, row.held_back, row.training_number)


def held_back_by(conn: Connection, pipeline_id: str, sample_ids: Iterable[str]) -> dict[str, int]:
    """The number of the training that held back each of these, if one did."""
    which = (placements.c.pipeline_id == pipeline_id, placements.c.sample_id.in_(sample_ids), placements.c.held_back)
    return dict(conn.execute(sa.select(placements.c.sample_id, placements.c.training_number).where(*which)).all())


def add(conn: Connection, pipeline_id: str, placed: Iterable[Placement]) -> None:
    rows = [
        {
            "pipeline_id": pipeline_id,
            "sample_id": placement.links.sample_id,
            "held_back": placement.held_back,
            "training_number": placement.training_number,
            "conversation_key": placement.links.conversation_id,
            "turn_key": placement.links.turn,
            "earlier_keys": " ".join(placement.links.earlier),
        }
        for placement in placed
    ]
    insert_all(conn, placements, rows)


def delete(conn: Connection, pipeline_id: str) -> None:
    conn.execute(placements.delete().where(placements.c.pipeline_id == pipeline_id))
