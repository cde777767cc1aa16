"""A training's weights: finding them, keeping local copies, and deleting them once nothing can use them."""

import logging
import time
from datetime import datetime, timedelta

import sqlalchemy as sa

from tuneloop.base import clock, metrics
from tuneloop.base.errors import Unavailable
from tuneloop.evaluation import reports
from tuneloop.installation import Installation
from tuneloop.models import kinds
from tuneloop.models.interface import Weights
from tuneloop.pipelines import aliases
from tuneloop.store import batched_writes, tables
from tuneloop.store.database import Connection
from tuneloop.store.queries import change_count
from tuneloop.trainings import action_rules, history, records
from tuneloop.trainings.history import History
from tuneloop.trainings.records import RUNNING, Training

GRACE = timedelta(days=1)

log = logging.getLogger(__name__)
_RETRY_SECONDS = 3


def of(installation: Installation, training: Training) -> Weights:
    return Weights(training.plan.base, str(installation.artifacts.adapter(training.id)), training.plan.rendering)


def check(installation: Installation, training: Training) -> None:
    """Raises unless its weights are available and match their digest."""
    installation.artifacts.check(training.id, training.weights_digest or "")


def needed(past: History, now: datetime) -> set[str]:
    """The trainings that are live, could go live, could be rolled back to, or will be continued. Aliases aside."""
    if past.pipeline.deleted_at:
        return set()
    found = [one for one in past.trainings if one.open or action_rules.awaits_a_test(one, past, now)]
    heads = filter(None, (past.main_version, past.latest_version_of(past.pipeline.settings.second_model)))
    found += [version for version in heads if kinds.of(version.plan.base).continues_versions]
    version = past.live
    while version:
        found.append(version)
        deadline = action_rules.rollback_deadline(version)
        version = past.find(version.replaced_id) if deadline and now < deadline else None
    return {training.id for training in found if training.id not in past.deleted or training == past.live}


def sweep(installation: Installation) -> bool:
    """Deletes unneeded weights, and returns False if the storage failed to. The next sweep tries again.

    Those that learned a deleted sample, or whose pipeline is deleted, go at once; others after `GRACE`.
    """
    with installation.db.reading() as conn:
        pipeline_ids = {training.pipeline_id for training in records.with_weights(conn)}
    due = []

    def mark(conn: Connection, pipeline_id: str) -> None:
        if _mark_unneeded(conn, history.of_pipeline(conn, pipeline_id)):
            due.append(pipeline_id)

    batched_writes.write(installation.db, [(pipeline_id, 0) for pipeline_id in pipeline_ids], mark)
    if due:
        batched_writes.write(installation.db, [(pipeline_id, 0) for pipeline_id in due], release_due)
        installation.db.wipe_deleted()
    if errors := _delete_released(installation):
        metrics.weights_not_deleted.inc(len(errors))
        log.error("Unused weights could not be deleted yet. %s", errors[0].message)
    return not errors


def release_due(conn: Connection, pipeline_id: str) -> None:
    """Records that the weights whose time is up are gone. Their files can then be deleted."""
    past = history.of_pipeline(conn, pipeline_id)
    due = _mark_unneeded(conn, past)
    for training in due:
        records.update(conn, training, has_weights=False)
    gone = {training.id for training in due}
    reports.erase_answers_of(conn, gone & past.deleted.keys())
    for alias in aliases.list_all(conn, past.pipeline.workspace_id):
        if alias.training_id in gone and past.live:
            aliases.point(conn, alias.workspace_id, alias.name, past.live.id, records.SYSTEM, "rebuild")


def _delete_released(installation: Installation) -> list[Unavailable]:
    """Deletes the files. Those of trainings that this database lacks may be another's, and are left alone."""
    try:
        stored = installation.artifacts.training_ids()
        with installation.db.reading() as conn:
            released = records.without_weights(conn, stored)
    except Unavailable as error:
        return [error]
    errors = []
    for training_id in released:
        try:
            installation.engine.unload(str(installation.artifacts.adapter(training_id)))
            installation.artifacts.delete(training_id)
        except Unavailable as error:
            errors.append(error)
    return errors


def _mark_unneeded(conn: Connection, past: History) -> list[Training]:
    """Notes since when each training's weights have been of no use, and returns those whose time is up."""
    now, due = clock.now(), []
    keep = needed(past, now)
    # An alias keeps even weights that learned a deleted sample, until there is a clean version to move it to.
    can_move = past.live is not None and not past.needs_rebuild
    for alias in aliases.list_all(conn, past.pipeline.workspace_id):
        if not (can_move and alias.training_id in past.deleted):
            keep.add(alias.training_id)
    for training in (training for training in past.trainings if training.has_weights):
        since = None if training.id in keep else training.unneeded_since or now
        if since != training.unneeded_since:
            records.update(conn, training, unneeded_since=since)
        if since and (training.id in past.deleted or past.pipeline.deleted_at or now >= since + GRACE):
            due.append(training)
    return due


class WeightSync:
    """Keeps this process's local copies of weights in step with the database: verified while needed, then removed."""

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
        columns = tables.trainings.c
        query = sa.select(*columns["id", "weights_digest", "state"])
        rows = conn.execute(query.where(columns.has_weights | columns.state.in_(RUNNING))).all()
        self._kept = {row.id: row.weights_digest for row in rows}
        self._may_answer = {row.id for row in rows if row.state in (*RUNNING, "waiting")}
        for column in (tables.pipelines.c.live_id, tables.aliases.c.training_id):
            self._may_answer.update(conn.execute(sa.select(column)).scalars())

    def _check(self, training_id: str, digest: str) -> None:
        known = training_id in self._installation.artifacts.errors
        if known and time.monotonic() < self._retry_at.get(training_id, 0):
            return
        try:
            self._installation.artifacts.check(training_id, digest)
        except Unavailable as error:
            self._retry_at[training_id] = time.monotonic() + _RETRY_SECONDS
            if not known:
                log.error("%s", error.message)
