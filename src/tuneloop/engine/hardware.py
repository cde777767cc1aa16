"""The device, precision and number of threads to compute with."""

import time
from dataclasses import dataclass
from typing import NamedTuple, Self

import psutil
import torch

from tuneloop.base.errors import Unavailable
from tuneloop.base.settings import EngineSettings
from tuneloop.models import memory

_WINDOW_SECONDS = 0.2
# A core that others use for more than this share of the time costs more than it gives.
_SHARED = 0.35


@dataclass(frozen=True)
class Hardware:
    """A process's device, precision and memory budgets."""

    device: torch.device
    dtype: torch.dtype
    budgets: memory.Budgets

    @classmethod
    def choose(cls, settings: EngineSettings) -> Self:
        present = {"cuda": torch.cuda.is_available(), "mps": torch.backends.mps.is_available(), "cpu": True}
        best = next(kind for kind, found in present.items() if found)
        kind = settings.device or best
        if not present[kind]:
            advice = "unset it, or install a torch that does"
            raise Unavailable(f"engine.device is {kind}, but torch finds no such device; {advice}.", "ENGINE_FAULT")
        if settings.threads:
            torch.set_num_threads(settings.threads)
        bf16 = settings.precision == "bf16" if settings.precision else _has_bf16(kind)
        total = torch.cuda.get_device_properties().total_memory if kind == "cuda" else memory.main_memory()
        return cls(torch.device(kind), torch.bfloat16 if bf16 else torch.float32, memory.Budgets.of(settings, total))

    @property
    def is_cpu(self) -> bool:
        return self.device.type == "cpu"

    @property
    def gpus(self) -> int:
        """Of its kind, among those that CUDA_VISIBLE_DEVICES leaves."""
        return torch.cuda.device_count() if self.device.type == "cuda" else int(not self.is_cpu)


def _has_bf16(kind: str) -> bool:
    """Emulated, bf16 is several times slower than fp32."""
    if kind == "cuda":
        return bool(torch.cuda.is_bf16_supported(including_emulation=False))
    capabilities = torch.cpu.get_capabilities()
    return kind == "cpu" and bool(capabilities.get("avx512_bf16") or capabilities.get("amx_bf16"))


class CpuReading(NamedTuple):
    """The processor time that had been available by some moment."""

    at: float
    available: float  # Processor seconds that were this process's, or nobody's.

    @classmethod
    def now(cls) -> Self:
        process, cores = psutil.Process(), psutil.cpu_times(percpu=True)
        allowed = process.cpu_affinity() if hasattr(process, "cpu_affinity") else range(len(cores))
        idle = sum(core.idle for number, core in enumerate(cores) if number in allowed)
        return cls(time.monotonic(), time.process_time() + idle)


def threads_for(before: CpuReading, after: CpuReading, max_threads: int) -> int:
    """How many cores were free between two readings."""
    cores = (after.available - before.available) / (after.at - before.at)
    return max(1, min(max_threads, int(cores + _SHARED)))


class ThreadTuner:
    """Keeps torch's threads to the cores that nothing else wants.

    Threads spin briefly between operations, because waking them each time costs all that a second core gives. But one
    that spins for a thread that has lost its core makes a step several times slower.
    """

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
