"""Keeps torch's threads to the cores that nothing else wants.

Threads spin briefly between operations, because waking them each time costs all that a second core gives. But one that
spins for a thread that has lost its core makes a step several times slower.
"""

import time
from typing import NamedTuple, Self

import psutil
import torch

from tuneloop.base.settings import EngineSettings
from tuneloop.engine.hardware import Hardware

_WINDOW_SECONDS = 0.2
# A core that others use for more than this share of the time costs more than it gives.
_SHARED = 0.35


class CpuReading(NamedTuple):
    at: float
    available: float  # Processor seconds that were this process's, or nobody's.

    @classmethod
    def now(cls) -> Self:
        process, cores = psutil.Process(), psutil.cpu_times(percpu=True)
        allowed = process.cpu_affinity() if hasattr(process, "cpu_affinity") else range(len(cores))
        idle = sum(core.idle for number, core in enumerate(cores) if number in allowed)
        return cls(time.monotonic(), time.process_time() + idle)


def threads_for(before: CpuReading, after: CpuReading, max_threads: int) -> int:
    cores = (after.available - before.available) / (after.at - before.at)
    return max(1, min(max_threads, int(cores + _SHARED)))


class ThreadTuner:
    def __init__(self, fixed: bool) -> None:
        self._fixed, self._last = fixed, CpuReading.now()
        self._threads = self._max_threads = torch.get_num_threads()
        time.sleep(0 if fixed else _WINDOW_SECONDS)
        self.update()

    @classmethod
    def of(cls, settings: EngineSettings, hardware: Hardware) -> Self:
        return cls(fixed=bool(settings.threads) or not hardware.is_cpu)

    def update(self) -> None:
        """To be called between steps, by each thread that computes."""
        if not self._fixed and time.monotonic() - (before := self._last).at >= _WINDOW_SECONDS:
            self._last = CpuReading.now()
            self._threads = threads_for(before, self._last, self._max_threads)
        if self._threads != torch.get_num_threads():
            torch.set_num_threads(self._threads)
