"""The device and precision to compute with."""

from dataclasses import dataclass
from typing import Self

import torch

from tuneloop.base.errors import Unavailable
from tuneloop.base.settings import EngineSettings
from tuneloop.models import memory


@dataclass(frozen=True)
class Hardware:
    device: torch.device
    dtype: torch.dtype
    budgets: memory.Budgets

    @classmethod
    def choose(cls, settings: EngineSettings) -> Self:
        present = {"cuda": torch.cuda.is_available(), "mps": torch.backends.mps.is_available(), "cpu": True}
        best = next(kind for kind, found in present.items() if found)
        kind = settings.device or best
        if not present[kind]:
            message = (
                f"engine.device is {kind}, but torch finds no such device; unset it, or install a torch that does."
            )
            raise Unavailable(message, "ENGINE_FAULT")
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
