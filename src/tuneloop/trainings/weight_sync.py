"""Keeps this process's weights in step with the database: whole and at hand while needed, and gone afterwards."""

import logging
import time

import sqlalchemy as sa

from tuneloop.base.errors import Unavailable
from tuneloop.installation import Installation
from tuneloop.store.database import Connection
from tuneloop.store.queries import change_count
from tuneloop.store.tables import aliases, pipelines, trainings
from tuneloop.trainings.records import RUNNING

_RETRY_SECONDS = 3

log = logging.getLogger(__name__)


class WeightSync:
    def __init__(self, installation: Installation, *, serves: bool) -> None:
        self._installation, self._serves = installation, serves
        self._as_of: int | None = None
        self._kept: dict[str, str | None] = {}  # Each training's digest, once it has one.
        self._may_answer: set[str] = set()
        self._retry_at: dict[str, float] = {}

    def follow(self) -> None:
        installation, before = self._installation, self._kept
        at_hand = installation.artifacts.local_ids()  # First, or a training that starts meanwhile would look unneeded.
        with installation.db.reading() as conn:
            if (changes := change_count(conn)) != self._as_of:
                self._read(conn)
                self._as_of = changes
        for training_id, digest in before.items():
            if digest and self._kept.get(training_id) != digest:
                installation.engine.unload(str(installation.artifacts.adapter(training_id)))
        for training_id in {*at_hand, *installation.artifacts.errors} - self._kept.keys():
            installation.artifacts.drop_copy(training_id)
        # Those that may go live too, so that no call waits for the storage when one does.
        for training_id in (self._may_answer if self._serves else set()) | installation.artifacts.errors.keys():
            if digest := self._kept.get(training_id):
                self._check(training_id, digest)

    def _read(self, conn: Connection) -> None:
        running = trainings.c.state.in_(RUNNING)
        columns = sa.select(*trainings.c["id", "weights_digest", "state"])
        rows = conn.execute(columns.where(trainings.c.has_weights | running)).all()
        self._kept = {row.id: row.weights_digest for row in rows}
        self._may_answer = {row.id for row in rows if row.state in (*RUNNING, "waiting")}
        for column in (pipelines.c.live_id, aliases.c.training_id):
            self._may_answer.update(conn.execute(sa.select(column)).scalars())

    def _check(self, training_id: str, digest: str) -> None:
        known = training_id in self._installation.artifacts.errors
        if known and time.monotonic() < self._retry_at.get(training_id, 0):
            return
        try:
            self._installation.artifacts.check(training_id, digest)
        except Unavailable as fault:
            self._retry_at[training_id] = time.monotonic() + _RETRY_SECONDS
            if not known:
                log.error("%s", fault.message)
