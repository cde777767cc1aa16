"""A training's steps, each safe to run again: it reads where the training stands, and goes on from there."""

import logging
import threading
from collections.abc import Callable
from contextlib import suppress
from dataclasses import replace
from functools import partial

from tuneloop.base.errors import RequestError
from tuneloop.installation import Installation
from tuneloop.models.interface import Interrupted
from tuneloop.trainings import records, transitions
from tuneloop.trainings.run import decide_step, test_step, train_step
from tuneloop.trainings.run.context import RunContext

STEPS: dict[str, Callable[[RunContext], None]] = {
    "train": train_step.run,
    "test": test_step.run,
    "decide": decide_step.run,
}
ENGINE_TRIES = 3

log = logging.getLogger(__name__)


def run(installation: Installation, name: str, training_id: str, lease: int, stopping: threading.Event) -> bool:
    """Returns whether the next step should follow. A training that is left running gets a new lease."""
    with installation.db.reading() as conn:
        context = RunContext(installation, replace(records.by_id(conn, training_id), lease=lease), stopping)
    for tries_left in reversed(range(ENGINE_TRIES)):
        if stopping.is_set():
            return False
        try:
            context.patiently(partial(_take, context, name))
        except Interrupted:
            return False
        except RequestError as refusal:
            if stopping.is_set() or refusal.code == "DATABASE_DAMAGED":
                return False
            if refusal.code != "ENGINE_FAULT" or not tries_left:
                return _fail(context, refusal.message, refusal.code)
        except Exception:
            log.exception("Step %s of training %s broke", name, training_id)
            return _fail(
                context, "It met a fault in tuneloop itself. The server's log has the details.", "INTERNAL_ERROR"
            )
        else:
            return True
    return False


def _take(context: RunContext, name: str) -> None:
    """From where the training stands now, which an earlier try may have changed."""
    # A write, to wait its turn: a try that lost its connection may still be committing, and a read would miss that.
    with context.writing() as (_, training):
        present = replace(context, training=training)
    STEPS[name](present)


def _fail(context: RunContext, reason: str, code: str) -> bool:
    with suppress(Interrupted), context.writing() as (conn, training):
        transitions.fail(context.installation, conn, training, reason, code)
    return False
