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
        self._children: list[EngineProcess] = []
        self._meeting: tempfile.TemporaryDirectory[str] | None = None
        self._stopped = False
        # The leader's events, and the refusal with which any process ends.
        self.inbox: queue.SimpleQueue[Any] = queue.SimpleQueue()

    def start(self, seat: protocol.Seat | None = None) -> None:
        with self._lock:
            if self._stopped:
                raise Interrupted
            self._children.append(child := EngineProcess("train", self._settings))
        if child.call(protocol.Train(self._job, seat), self.inbox.put) is None:
            raise protocol.fault("its process did not start")

    def grow_to(self, size: int) -> None:
        try:
            self._meeting = tempfile.TemporaryDirectory(prefix="tuneloop-training-", ignore_cleanup_errors=True)
        except OSError:
            raise protocol.fault("its processes have no temporary folder to meet in") from None
        leader, *others = (protocol.Seat(rank, size, str(Path(self._meeting.name, "store"))) for rank in range(size))
        self._children[0].tell(leader)
        for seat in others:
            self.start(seat)

    def stop(self) -> None:
        with self._lock:
            self._stopped = True
        for child in self._children:
            child.stop()
        if self._meeting:
            self._meeting.cleanup()
