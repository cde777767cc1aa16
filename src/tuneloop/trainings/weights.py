"""A training's weights, and their deletion once nothing can use them."""

import logging
from datetime import datetime, timedelta

from tuneloop.base import clock, metrics
from tuneloop.base.errors import Unavailable
from tuneloop.evaluation import reports
from tuneloop.installation import Installation
from tuneloop.models import kinds
from tuneloop.models.interface import Weights
from tuneloop.pipelines import aliases
from tuneloop.pipelines import records as pipelines
from tuneloop.store import batched_writes
from tuneloop.store.database import Connection
from tuneloop.trainings import action_rules, history, records
from tuneloop.trainings.history import History
from tuneloop.trainings.records import Training

GRACE = timedelta(days=1)

log = logging.getLogger(__name__)


def of(installation: Installation, training: Training) -> Weights:
    return Weights(training.plan.base, str(installation.artifacts.adapter(training.id)), training.plan.rendering)


def check(installation: Installation, training: Training) -> None:
    """Refuses unless its weights are at hand and whole."""
    installation.artifacts.check(training.id, training.weights_digest or "")


def needed(past: History, now: datetime) -> set[str]:
    """The trainings that are live, could go live, could be rolled back to, or will be continued. Aliases aside."""
    if past.pipeline.deleted_at:
        return set()
    found = [one for one in past.trainings if one.open or action_rules.awaits_a_test(one, past, now)]
    heads = filter(None, (past.main_version, past.latest_version_of(past.pipeline.settings.second_model)))
    found += [one for one in heads if kinds.of(one.plan.base).continues_versions]
    version = past.live
    while version:
        found.append(version)
        deadline = action_rules.rollback_deadline(version)
        version = past.find(version.replaced_id) if deadline and now < deadline else None
    return {one.id for one in found if one.id not in past.deleted or one == past.live}


def sweep(installation: Installation) -> bool:
    """Weights that learned a deleted sample, or whose pipeline is deleted, go at once; others after a day's grace.

    False if the storage kept some. The next tidying tries again.
    """
    with installation.db.reading() as conn:
        pipeline_ids = {training.pipeline_id for training in records.with_weights(conn)}
    due = []

    def mark(conn: Connection, pipeline_id: str) -> None:
        if _mark(conn, history.load(conn, pipelines.by_id(conn, pipeline_id))):
            due.append(pipeline_id)

    batched_writes.write(installation.db, [(one, 0) for one in pipeline_ids], mark)
    if due:
        batched_writes.write(installation.db, [(one, 0) for one in due], release_due)
        installation.db.wipe_deleted()
    if faults := _delete_released(installation):
        metrics.weights_not_deleted.inc(len(faults))
        log.error("Unused weights could not be deleted yet. %s", faults[0].message)
    return not faults


def release_due(conn: Connection, pipeline_id: str) -> None:
    """Records that the weights whose time is up are gone. Their files can then be deleted."""
    past = history.load(conn, pipelines.by_id(conn, pipeline_id))
    _release(conn, past, _mark(conn, past))


def _delete_released(installation: Installation) -> list[Unavailable]:
    """Weights that this database has never heard of may be another's, and are left alone."""
    try:
        stored = installation.artifacts.training_ids()
        with installation.db.reading() as conn:
            released = records.without_weights(conn, stored)
    except Unavailable as fault:
        return [fault]
    faults = []
    for training_id in released:
        try:
            installation.engine.unload(str(installation.artifacts.adapter(training_id)))
            installation.artifacts.delete(training_id)
        except Unavailable as fault:
            faults.append(fault)
    return faults


def _mark(conn: Connection, past: History) -> list[Training]:
    """Notes since when each training's weights have been of no use, and returns those whose time is up."""
    now, due = clock.now(), []
    keep = needed(past, now)
    # An alias keeps even weights that learned a deleted sample, until there is a clean version to move it to.
    can_move = past.live is not None and not past.owes_rebuild
    for alias in aliases.list_all(conn, past.pipeline.workspace_id):
        if not (can_move and alias.training_id in past.deleted):
            keep.add(alias.training_id)
    for training in (one for one in past.trainings if one.has_weights):
        since = None if training.id in keep else training.unneeded_since or now
        if since != training.unneeded_since:
            records.update(conn, training, unneeded_since=since)
        if since and (training.id in past.deleted or past.pipeline.deleted_at or now >= since + GRACE):
            due.append(training)
    return due


def _release(conn: Connection, past: History, due: list[Training]) -> None:
    gone = {training.id for training in due}
    for training in due:
        records.update(conn, training, has_weights=False)
    reports.erase_answers_of(conn, gone & past.deleted.keys())
    for alias in aliases.list_all(conn, past.pipeline.workspace_id):
        if alias.training_id in gone and past.live:
            aliases.point(conn, alias.workspace_id, alias.name, past.live.id, records.SYSTEM, "rebuild")
