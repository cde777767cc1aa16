"""How much memory serving and training may use, found without importing torch."""

import platform
import shutil
import subprocess
from dataclasses import dataclass
from pathlib import Path
from typing import Self

import psutil

from tuneloop.errors import Unavailable
from tuneloop.settings import EngineSettings

GB = 2**30
RUNTIME_BYTES = 600 * 2**20  # Torch, a tokenizer, and what the allocator keeps for reuse.
_CONTAINER_LIMIT = Path("/sys/fs/cgroup/memory.max")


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


def shortage(purpose: str, model_id: str, need: int, budget: int) -> Unavailable:
    """`purpose` is "serving" or "training"."""
    return Unavailable(
        f"{purpose.capitalize()} {model_id} needs about {need / GB:.2f} GB and has {budget / GB:.2f} GB;"
        f" raise engine.{purpose}_memory_gb or choose a smaller model.",
        "NOT_ENOUGH_MEMORY",
        need_gb=round(need / GB, 2),
        budget_gb=round(budget / GB, 2),
    )
