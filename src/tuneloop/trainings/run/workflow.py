"""Runs trainings as DBOS workflows, which share them out among the workers and pick them up again after a crash."""

import logging
import threading
import time
from collections.abc import Callable

import sqlalchemy as sa
from dbos import DBOS, SetWorkflowID, error
from filelock import FileLock

from tuneloop.base.errors import Unavailable
from tuneloop.installation import Installation
from tuneloop.store import processes
from tuneloop.trainings import records, transitions
from tuneloop.trainings.records import Training
from tuneloop.trainings.run import steps

_QUEUE = "trainings"
# By default DBOS hashes the code, and an upgrade would strand the workflows in flight.
_APPLICATION_VERSION = "1"
_MAX_CRASHES = 20
DROPPED_AFTER_SECONDS = 10
_UNFINISHED = ("ENQUEUED", "PENDING", "DELAYED")

# With a handler in place DBOS adds none of its own, and its errors join the server's log.
logging.getLogger("dbos").addHandler(logging.NullHandler())


class Workflows:
    """This process's DBOS instance. There can be only one."""

    def __init__(self, installation: Installation, process_id: str) -> None:
        self._installation, self._stopping = installation, threading.Event()
        self._process_id = process_id
        self._active: set[str] = set()
        self._idle_since: dict[str, float] = {}
        path = installation.home / "workflows.db"
        url = installation.db.engine.url
        if not installation.settings.database_url:
            url = sa.URL.create("sqlite", database=str(path))
        DBOS(
            config={
                "name": "tuneloop",
                "system_database_url": url.render_as_string(hide_password=False),
                "sys_db_pool_size": 6,
                "application_version": _APPLICATION_VERSION,
                "executor_id": process_id,
                "log_level": "ERROR",
            }
        )

        # DBOS stores what goes in and out of these, so they take IDs and never text.
        @DBOS.step(name="step")
        def step(name: str, training_id: str, lease: int) -> bool:
            return steps.run(installation, name, training_id, lease, self._stopping)

        @DBOS.workflow(name="training", max_recovery_attempts=_MAX_CRASHES)
        def workflow(training_id: str, lease: int) -> None:
            self._active.add(workflow_id := f"{training_id}-{lease}")
            try:
                all(step(name, training_id, lease) for name in steps.STEPS)
            finally:
                self._active.discard(workflow_id)

        self._workflow: Callable[[str, int], None] = workflow
        try:
            # On SQLite, DBOS cannot make its tables twice at once.
            with FileLock(installation.home / "workflows.lock"):
                DBOS.launch()
                DBOS.register_queue(_QUEUE, worker_concurrency=1, polling_interval_sec=0.5)
        except (sa.exc.DatabaseError, error.DBOSException):
            DBOS.destroy(destroy_registry=True)
            if installation.settings.database_url:
                advice = "Check that PostgreSQL is up, and that its user may create the schema dbos."
                raise Unavailable(f"The queue of trainings cannot be opened. {advice}") from None
            advice = "Check the disk, or delete it: it holds only the queue."
            raise Unavailable(f"{path} cannot be used. {advice}") from None

    def dispatch(self) -> None:
        """Gives every running training a workflow. The trainings table is the truth, so nothing is ever stranded."""
        self._cancel_dropped()
        with self._installation.db.reading() as conn:
            running = records.in_states(conn, *records.RUNNING)
        for training in sorted(running, key=lambda one: one.state_since):
            workflow_id = f"{training.id}-{training.lease}"
            known = DBOS.get_workflow_status(workflow_id)
            if known is None:
                with SetWorkflowID(workflow_id):
                    DBOS.enqueue_workflow(_QUEUE, self._workflow, training.id, training.lease)
            elif known.status not in _UNFINISHED:
                self._renew_lease(training, crashed=known.status == "MAX_RECOVERY_ATTEMPTS_EXCEEDED")
            elif known.status == "PENDING" and not self._is_running(known.executor_id):
                self._renew_lease(training, lost_worker=True)
                DBOS.cancel_workflow(workflow_id)

    def close(self) -> None:
        self._stopping.set()
        DBOS.destroy(destroy_registry=True, workflow_completion_timeout_sec=10)

    def _cancel_dropped(self) -> None:
        """If DBOS cannot record an outcome, as on a full disk, the workflow stays pending and nothing runs it."""
        own = DBOS.list_workflows(status="PENDING", executor_id=self._process_id, load_input=False, load_output=False)
        now, idle = time.monotonic(), {status.workflow_id for status in own} - self._active
        self._idle_since = {workflow_id: self._idle_since.get(workflow_id, now) for workflow_id in idle}
        for workflow_id, since in self._idle_since.items():
            if now - since > DROPPED_AFTER_SECONDS:
                DBOS.cancel_workflow(workflow_id)

    def _is_running(self, process_id: str | None) -> bool:
        with self._installation.db.reading() as conn:
            return any(process.id == process_id for process in processes.running(conn))

    def _renew_lease(self, seen: Training, *, crashed: bool = False, lost_worker: bool = False) -> None:
        """Starts a new lease, which shuts out the last one's worker even if that is alive after all."""
        with self._installation.db.writing() as conn:
            training = records.by_id(conn, seen.id)
            if not training.running or training.lease != seen.lease:
                return
            lost_workers = training.lost_workers + lost_worker
            if crashed or lost_workers >= _MAX_CRASHES:
                reason = f"Its worker died {_MAX_CRASHES} times during it. Check the machine's memory."
                transitions.fail(self._installation, conn, training, reason, "TOO_MANY_CRASHES")
            else:
                records.update(conn, training, lease=training.lease + 1, lost_workers=lost_workers)
