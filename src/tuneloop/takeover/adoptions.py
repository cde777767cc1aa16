"""A person's consent to treat a pipeline's next near misses as its calls, so that their variant gets a template."""

from collections.abc import Collection
from dataclasses import asdict, dataclass
from datetime import datetime

from tuneloop.base import clock
from tuneloop.store.database import Connection
from tuneloop.store.queries import upsert
from tuneloop.store.tables import adoptions


@dataclass(frozen=True)
class Adoption:
    """It ends at `until`, when its calls are used up, or when the pipeline gets a new template."""

    pipeline_id: str
    started_by: str
    until: datetime
    max_calls: int
    calls: int
    known_templates: list[str]  # Their keys.

    def is_open(self, template_keys: Collection[str]) -> bool:
        has_room = self.calls < self.max_calls and clock.now() < self.until
        return has_room and set(template_keys) <= set(self.known_templates)


def get(conn: Connection, pipeline_id: str) -> Adoption | None:
    row = conn.execute(adoptions.select().filter_by(pipeline_id=pipeline_id)).first()
    return Adoption(**row._mapping) if row else None


def save(conn: Connection, adoption: Adoption) -> None:
    upsert(conn, adoptions, asdict(adoption))


def count_calls(conn: Connection, pipeline_id: str, calls: int) -> None:
    conn.execute(adoptions.update().filter_by(pipeline_id=pipeline_id).values(calls=adoptions.c.calls + calls))


def delete(conn: Connection, pipeline_id: str) -> None:
    conn.execute(adoptions.delete().filter_by(pipeline_id=pipeline_id))
