"""A training's steps. Each is safe to run again: it reads the training's state, and goes on from there."""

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

# DBOS stores these names.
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
            context.retrying(partial(_run_step, context, name))
        except Interrupted:
            return False
        except RequestError as error:
            if stopping.is_set() or error.code == "DATABASE_DAMAGED":
                return False
            if error.code != "ENGINE_FAULT" or not tries_left:
                return _fail(context, error.message, error.code)
        except Exception:
            log.exception("Step %s of training %s broke", name, training_id)
            reason = "It met a fault in tuneloop itself. The server's log has the details."
            return _fail(context, reason, "INTERNAL_ERROR")
        else:
            return True
    return False


def _run_step(context: RunContext, name: str) -> None:
    """Runs a step from the current state, which an earlier try may have changed."""
    # A write, to wait its turn: a try that lost its connection may still be committing, and a read would miss that.
    with context.writing() as (_, training):
        present = replace(context, training=training)
    STEPS[name](present)


def _fail(context: RunContext, reason: str, code: str) -> bool:
    with suppress(Interrupted), context.writing() as (conn, training):
        transitions.fail(context.installation, conn, training, reason, code)
    return False
