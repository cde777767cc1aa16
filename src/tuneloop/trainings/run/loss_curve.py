"""The losses of a training, thinned to what a chart needs."""

from collections.abc import Sequence

from tuneloop.models.interface import Step
from tuneloop.store.database import Connection
from tuneloop.store.queries import from_json, to_json, upsert
from tuneloop.store.tables import curves

MAX_POINTS = 200


def thin(steps: Sequence[Step]) -> list[Step]:
    """Every practice check stays, and the other steps are evenly spaced."""
    checks = [step for step in steps if step.practice_loss is not None][-MAX_POINTS:]
    others = [step for step in steps if step.practice_loss is None]
    room = min(MAX_POINTS - len(checks), len(others))
    spaced = [others[index * len(others) // room] for index in range(room)]
    return sorted([*checks, *spaced], key=lambda step: step.number)


def save(conn: Connection, training_id: str, steps: Sequence[Step]) -> None:
    upsert(conn, curves, {"training_id": training_id, "points": [to_json(step) for step in thin(steps)]})


def load(conn: Connection, training_id: str) -> list[Step]:
    row = conn.execute(curves.select().where(curves.c.training_id == training_id)).first()
    return [from_json(Step, point) for point in row.points] if row else []
