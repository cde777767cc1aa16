"""Runs trainings as DBOS workflows, which queue them and pick them up again after a crash."""

import logging
import threading
from collections.abc import Callable

import sqlalchemy as sa
from dbos import DBOS, SetWorkflowID

from tuneloop.errors import Unavailable
from tuneloop.installation import Installation
from tuneloop.trainings import records, steps, transitions
from tuneloop.trainings.records import Training

_QUEUE = "trainings"
# By default DBOS hashes the code, and an upgrade would strand the workflows in flight.
_APPLICATION_VERSION = "1"
_MAX_CRASHES = 20
_UNFINISHED = ("ENQUEUED", "PENDING", "DELAYED")

# With a handler in place DBOS adds none of its own, and its errors join the server's log.
logging.getLogger("dbos").addHandler(logging.NullHandler())


class Workflows:
    """DBOS is one to a process, and so is this."""

    def __init__(self, site: Installation) -> None:
        self._site, self._stopping = site, threading.Event()
        path = site.home / "workflows.db"
        DBOS(
            config={
                "name": "tuneloop",
                "system_database_url": sa.URL.create("sqlite", database=str(path)).render_as_string(),
                "application_version": _APPLICATION_VERSION,
                "executor_id": "local",
                "log_level": "ERROR",
            }
        )

        # DBOS stores what goes in and out of these, so they take IDs and never text.
        @DBOS.step(name="step")
        def step(name: str, training_id: str, round_number: int) -> bool:
            return steps.run(site, name, training_id, round_number, self._stopping)

        @DBOS.workflow(name="training", max_recovery_attempts=_MAX_CRASHES)
        def workflow(training_id: str, round_number: int) -> None:
            all(step(name, training_id, round_number) for name in steps.STEPS)

        self._workflow: Callable[[str, int], None] = workflow
        try:
            DBOS.launch()
        except sa.exc.DatabaseError:
            DBOS.destroy(destroy_registry=True)
            raise Unavailable(
                f"{path} cannot be used. Check the disk, or delete it: it holds only the queue."
            ) from None
        DBOS.register_queue(_QUEUE, worker_concurrency=1, polling_interval_sec=0.5)

    def dispatch(self) -> None:
        """Gives every running training a workflow. The trainings table is the truth, so nothing is ever stranded."""
        with self._site.db.reading() as conn:
            running = records.in_states(conn, *records.RUNNING)
        for training in sorted(running, key=lambda one: one.state_since):
            workflow_id = f"{training.id}-{training.round}"
            known = DBOS.get_workflow_status(workflow_id)
            if known is None:
                with SetWorkflowID(workflow_id):
                    DBOS.enqueue_workflow(_QUEUE, self._workflow, training.id, training.round)
            elif known.status not in _UNFINISHED:
                self._renew(training, crashed=known.status == "MAX_RECOVERY_ATTEMPTS_EXCEEDED")

    def close(self) -> None:
        self._stopping.set()
        DBOS.destroy(destroy_registry=True, workflow_completion_timeout_sec=10)

    def _renew(self, seen: Training, *, crashed: bool) -> None:
        with self._site.db.writing() as conn:
            training = records.by_id(conn, seen.id)
            if not training.running or training.round != seen.round:
                return
            if crashed:
                reason = f"The server died {_MAX_CRASHES} times during it. Check the machine's memory."
                transitions.fail(self._site, conn, training, reason, "TOO_MANY_CRASHES")
            else:
                records.update(conn, training, round=training.round + 1)
