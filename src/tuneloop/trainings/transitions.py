"""The changes of state that touch more than the training itself."""

from typing import Any

from tuneloop import webhooks
from tuneloop.base import clock
from tuneloop.evaluation import reports
from tuneloop.installation import Installation
from tuneloop.pipelines import records as pipelines
from tuneloop.pipelines.records import Pipeline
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
    _notify(installation, conn, "training_failed", training, f"Training #{training.number} stopped. {reason}")


def record_decision(
    conn: Connection, training: Training, state: State, reason: str, actor: str, **columns: Any
) -> None:
    """Moves to a state that a person or the policy chose, and records who did."""
    records.move(conn, training, state, reason, actor, decided_by=actor, decided_at=clock.now(), **columns)


def drop_if_it_holds_deleted(conn: Connection, history: History, training: Training) -> bool:
    if holds := training.id in history.deleted:
        end(conn, training, "superseded", "It learned a sample that has been deleted.", code=records.HOLDS_DELETED)
    return holds


def go_live(
    installation: Installation, conn: Connection, history: History, training: Training, reason: str, actor: str
) -> None:
    """Makes it the live version, unless it learned a deleted sample. `history` must come from this transaction."""
    if drop_if_it_holds_deleted(conn, history, training):
        return
    pipeline, version = history.pipeline, len(history.versions) + 1
    record_decision(
        conn, training, "version", reason, actor, version=version, live_at=clock.now(), replaced_id=pipeline.live_id
    )
    _set_live(conn, history.pipeline, training, actor)
    _notify(installation, conn, "went_live", training, f"v{version} is live. {reason}", version=version)


def await_review(installation: Installation, conn: Connection, training: Training, reason: str) -> None:
    records.move(conn, training, "waiting", reason)
    _notify(installation, conn, "needs_review", training, f"Training #{training.number} waits for a person. {reason}")


def roll_back(
    installation: Installation, conn: Connection, history: History, training: Training, reason: str, actor: str
) -> None:
    before = history.find(training.replaced_id)
    if history.open:
        end(conn, history.open, "superseded", "The version that it was tested against has been rolled back.")
    record_decision(conn, training, "rolled_back", reason, actor)
    _set_live(conn, history.pipeline, before, actor)
    again = f"v{before.version} is live" if before else "the takeover's model answers"
    message = f"v{training.version} was rolled back, and {again} again."
    facts = {"version": before and before.version, "training_id": training.id}
    webhooks.enqueue(installation, conn, "rolled_back", history.pipeline, message, **facts)


def _set_live(conn: Connection, pipeline: Pipeline, version: Training | None, actor: str) -> None:
    pipelines.update(conn, pipeline, live_id=version and version.id)
    main, second = pipeline.settings.model, pipeline.settings.second_model
    # An automatic model stays the main one: only a named model can be second.
    if version and main and version.plan.base == second:
        pipelines.revise(conn, pipeline, actor, model=second, second_model=main)


def _notify(
    installation: Installation, conn: Connection, event: webhooks.Event, training: Training, text: str, **facts: object
) -> None:
    about = {"training": training.number, "training_id": training.id}
    webhooks.enqueue(installation, conn, event, pipelines.by_id(conn, training.pipeline_id), text, **about, **facts)
