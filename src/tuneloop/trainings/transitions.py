"""The changes of state that touch more than the training itself."""

from typing import Any

from tuneloop import webhooks
from tuneloop.base import clock
from tuneloop.evaluation import reports
from tuneloop.installation import Installation
from tuneloop.pipelines import records as pipelines
from tuneloop.store.database import Connection
from tuneloop.trainings import records
from tuneloop.trainings.history import History
from tuneloop.trainings.records import SYSTEM, State, Training


def end(
    conn: Connection, training: Training, state: State, reason: str, actor: str = SYSTEM, code: str | None = None
) -> None:
    """Ends an open training without a decision. Its work notices within a second, and stops."""
    reports.abandon(conn, training.id)
    records.move(conn, training, state, reason, actor, code, progress=None)


def fail(
    installation: Installation, conn: Connection, training: Training, reason: str, code: str, state: State = "failed"
) -> None:
    end(conn, training, state, reason, code=code)
    pipeline, message = pipelines.by_id(conn, training.pipeline_id), f"Training #{training.number} stopped. {reason}"
    webhooks.post(
        installation, conn, "training_failed", pipeline, message, training=training.number, training_id=training.id
    )


def settle(conn: Connection, training: Training, state: State, reason: str, actor: str, **columns: Any) -> None:
    records.move(conn, training, state, reason, actor, decided_by=actor, decided_at=clock.now(), **columns)


def drop_if_it_holds_deleted(conn: Connection, history: History, training: Training) -> bool:
    if holds := training.id in history.deleted:
        end(conn, training, "superseded", "It learned a sample that has been deleted.", code=records.HOLDS_DELETED)
    return holds


def go_live(
    installation: Installation, conn: Connection, history: History, training: Training, reason: str, actor: str
) -> None:
    """`history` must come from this transaction: it is the check that no deleted sample goes live."""
    if drop_if_it_holds_deleted(conn, history, training):
        return
    pipeline, version = history.pipeline, len(history.versions) + 1
    settle(conn, training, "version", reason, actor, version=version, live_at=clock.now(), replaced_id=pipeline.live_id)
    _serve(conn, history, training, actor)
    facts = {"training": training.number, "training_id": training.id, "version": version}
    webhooks.post(installation, conn, "went_live", pipeline, f"v{version} is live. {reason}", **facts)


def roll_back(
    installation: Installation, conn: Connection, history: History, training: Training, reason: str, actor: str
) -> None:
    before = history.find(training.replaced_id)
    if history.open:
        end(conn, history.open, "superseded", "The version that it was tested against has been rolled back.")
    settle(conn, training, "rolled_back", reason, actor)
    _serve(conn, history, before, actor)
    again = f"v{before.version} is live" if before else "the takeover's model answers"
    message, version = f"v{training.version} was rolled back, and {again} again.", before and before.version
    webhooks.post(
        installation, conn, "rolled_back", history.pipeline, message, version=version, training_id=training.id
    )


def _serve(conn: Connection, history: History, version: Training | None, actor: str) -> None:
    pipeline = history.pipeline
    pipelines.update(conn, pipeline, live_id=version and version.id)
    # An automatic model stays the main one: only a named model can be second.
    if version and pipeline.settings.model and version.plan.base == pipeline.settings.second_model:
        pipelines.revise(
            conn, pipeline, actor, model=pipeline.settings.second_model, second_model=pipeline.settings.model
        )
