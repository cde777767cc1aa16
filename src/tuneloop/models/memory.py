"""How much memory serving and training may use, and the signs that it has run out. It does not import torch."""

import platform
import re
import shutil
import subprocess
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Literal, Self

import psutil

from tuneloop.base.errors import Unavailable
from tuneloop.base.settings import EngineSettings

GB = 2**30
RUNTIME_BYTES = 600 * 2**20  # Torch, a tokenizer, and what the allocator keeps for reuse.
TRL_BYTES = 500 * 2**20  # TRL and the libraries that it imports.
_CONTAINER_LIMIT = Path("/sys/fs/cgroup/memory.max")
_KILL_COUNTS = (Path("/sys/fs/cgroup/memory.events"), Path("/proc/vmstat"))  # The container's, or else the machine's.
_OUT_OF_MEMORY = re.compile(
    r"out of memory|not enough memory|can(no|')t allocate memory|bad_alloc|_ALLOC_FAILED|MemoryError"
    r"|memory allocation (of \d+ bytes |still )?failed"  # Rust; OpenBLAS.
    r"|could not create a (primitive|memory)$"  # oneDNN, once it has accepted the shapes.
    r"|failed to map segment|can't start new thread|thread creation failed",  # No room for a library, or a stack.
    re.IGNORECASE | re.MULTILINE,
)

Purpose = Literal["serving", "training"]


@dataclass(frozen=True)
class Budgets:
    """Bytes on the device that computes."""

    serving: int
    training: int

    @classmethod
    def of(cls, settings: EngineSettings, device_bytes: int) -> Self:
        return cls(
            int(settings.serving_memory_gb * GB) if settings.serving_memory_gb else device_bytes * 4 // 10,
            int(settings.training_memory_gb * GB) if settings.training_memory_gb else device_bytes // 2,
        )


def main_memory() -> int:
    total: int = psutil.virtual_memory().total
    limit = _CONTAINER_LIMIT.read_text().strip() if _CONTAINER_LIMIT.exists() else ""
    return min(total, int(limit)) if limit.isdigit() else total


def likely_device(settings: EngineSettings) -> tuple[str, int]:
    """The device that the engine will choose, and its memory."""
    if settings.device in (None, "cuda") and shutil.which("nvidia-smi"):
        query = ["nvidia-smi", "--id=0", "--query-gpu=memory.total", "--format=csv,noheader,nounits"]
        mebibytes = subprocess.run(query, capture_output=True, text=True).stdout.strip()
        if mebibytes.isdigit():
            return "cuda", int(mebibytes) * 2**20
    apple = platform.system() == "Darwin" and platform.machine() == "arm64"
    return settings.device or ("mps" if apple else "cpu"), main_memory()


def mentions_out_of_memory(text: str) -> bool:
    return _OUT_OF_MEMORY.search(text) is not None


def oom_kills() -> int:
    """How many processes Linux has killed for lack of memory."""
    for path in _KILL_COUNTS:
        with suppress(OSError):
            if found := re.search(r"(?m)^oom_kill (\d+)", path.read_text()):
                return int(found[1])
    return 0


def out_of_memory(purpose: Purpose, detail: str = "") -> Unavailable:
    """The error for memory that really ran out."""
    return Unavailable(
        f"The engine ran out of memory while {purpose}{detail and f' ({detail})'}; stop other programs,"
        f" set engine.{purpose}_memory_gb to what is really free, or choose a smaller model.",
        "NOT_ENOUGH_MEMORY",
    )


def over_budget(purpose: str, model_id: str, need: int, budget: int) -> Unavailable:
    """The error for work whose estimate exceeds its budget. `purpose` is "serving" or "training"."""
    return Unavailable(
        f"{purpose.capitalize()} {model_id} needs about {need / GB:.2f} GB and has {budget / GB:.2f} GB;"
        f" raise engine.{purpose}_memory_gb or choose a smaller model.",
        "NOT_ENOUGH_MEMORY",
        need_gb=round(need / GB, 2),
        budget_gb=round(budget / GB, 2),
    )
