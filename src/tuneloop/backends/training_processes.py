"""The processes of one training, as their parent sees them. The first says how many there are to be."""

import queue
import tempfile
import threading
from pathlib import Path
from typing import Any

from tuneloop.backends.engine_process import EngineProcess
from tuneloop.base.settings import EngineSettings
from tuneloop.models import protocol
from tuneloop.models.interface import AnyRecipe, Interrupted, TrainingJob


class TrainingProcesses:
    def __init__(self, job: TrainingJob[AnyRecipe], settings: EngineSettings) -> None:
        self._job, self._settings = job, settings
        self._lock = threading.Lock()
        self._processes: list[EngineProcess] = []
        self._rendezvous: tempfile.TemporaryDirectory[str] | None = None
        self._stopped = False
        # The leader's events, and the refusal with which any process ends.
        self.inbox: queue.SimpleQueue[Any] = queue.SimpleQueue()

    def start(self, worker: protocol.WorkerRank | None = None) -> None:
        with self._lock:
            if self._stopped:
                raise Interrupted
            self._processes.append(process := EngineProcess("train", self._settings))
        if process.call(protocol.Train(self._job, worker), self.inbox.put) is None:
            raise protocol.engine_error("its process did not start")

    def start_workers(self, world_size: int) -> None:
        try:
            self._rendezvous = tempfile.TemporaryDirectory(prefix="tuneloop-training-", ignore_cleanup_errors=True)
        except OSError:
            raise protocol.engine_error("its processes have no temporary folder to meet in") from None
        main, *others = (
            protocol.WorkerRank(rank, world_size, str(Path(self._rendezvous.name, "store")))
            for rank in range(world_size)
        )
        self._processes[0].tell(main)
        for worker in others:
            self.start(worker)

    def stop(self) -> None:
        with self._lock:
            self._stopped = True
        for process in self._processes:
            process.stop()
        if self._rendezvous:
            self._rendezvous.cleanup()
