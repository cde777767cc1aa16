"""The servers and workers of an installation, and how they notice that one of them has died."""

from collections import Counter
from dataclasses import asdict, dataclass

import sqlalchemy as sa

from tuneloop.store.database import Connection
from tuneloop.store.queries import count
from tuneloop.store.tables import processes

BEAT_SECONDS = 2.0
# Counted in the observer's heartbeats, so that neither a wrong clock nor the database's absence makes anyone look dead.
MISSED_BEATS = 7


@dataclass(frozen=True)
class Process:
    """A server or worker of the installation."""

    id: str
    host: str
    serves: bool
    trains: bool
    store: str  # Where it keeps weights.


def running(conn: Connection) -> dict[Process, int]:
    """Each process with its count of heartbeats, in the order in which they joined."""
    rows = conn.execute(processes.select().order_by(processes.c.seq))
    return {Process(row.id, row.host, row.serves, row.trains, row.store): row.beats for row in rows}


def workers(conn: Connection) -> int:
    return count(conn, processes, processes.c.trains)


def join(conn: Connection, process: Process) -> None:
    remove(conn, process.id)
    conn.execute(processes.insert().values(**asdict(process), beats=0))


def beat(conn: Connection, process_id: str) -> bool:
    """Records a heartbeat. False if the others have removed the process."""
    beating = sa.update(processes).where(processes.c.id == process_id).values(beats=processes.c.beats + 1)
    return bool(conn.execute(beating).rowcount)


def remove(conn: Connection, *process_ids: str) -> None:
    if process_ids:
        conn.execute(processes.delete().where(processes.c.id.in_(process_ids)))


class FailureDetector:
    """Finds the processes whose count of heartbeats has stopped growing."""

    def __init__(self) -> None:
        self._missed: Counter[tuple[str, int]] = Counter()

    def silent(self, seen: dict[Process, int]) -> list[str]:
        """Call it once a beat. Returns the IDs of those that have missed too many."""
        self._missed = Counter(
            {(process.id, beats): self._missed[process.id, beats] + 1 for process, beats in seen.items()}
        )
        return [process_id for (process_id, _), sightings in self._missed.items() if sightings > MISSED_BEATS]
