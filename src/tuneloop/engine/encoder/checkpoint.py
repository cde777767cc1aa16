"""An encoder's fine-tuning checkpoint, with the optimizer's state. It holds no text."""

import json
import zlib
from collections.abc import Callable, Iterable
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import safetensors.torch
from safetensors import SafetensorError, safe_open
from torch import Tensor, nn
from torch.optim import Optimizer

from tuneloop.base.errors import Unavailable
from tuneloop.engine.disk import write_atomically

_OPTIMIZER_STATE = ("step", "exp_avg", "exp_avg_sq")


@dataclass(frozen=True)
class Checkpoint:
    """The file from which a fine-tuning resumes."""

    path: Path
    digest: str  # Of the rows and the settings. A file with another is ignored.

    def save(self, network: nn.Module, optimizer: Optimizer, extra: dict[str, Any]) -> None:
        """A failed write is ignored, and leaves the last checkpoint in place."""
        tensors: dict[str, Tensor] = {}
        for name, weights in network.named_parameters():
            if state := optimizer.state.get(weights):
                tensors |= {name: weights.detach()} | {f"{name}/{part}": state[part] for part in _OPTIMIZER_STATE}
        metadata = {"job": self.digest, "facts": json.dumps(extra)}
        metadata["checksum"] = _checksum(metadata["facts"], tensors, tensors.__getitem__)
        with suppress(Unavailable, OSError):
            write_atomically(self.path.parent, {self.path.name: safetensors.torch.save(tensors, metadata)})

    def load(self, network: nn.Module, optimizer: Optimizer) -> dict[str, Any] | None:
        """Restores both, and returns the saved `extra`. None if the file is missing, damaged or another job's."""
        try:
            with safe_open(self.path, "pt") as file:
                metadata, saved = file.metadata() or {}, set(file.keys())
                if metadata.get("job") != self.digest:
                    return None
                if metadata.get("checksum") != _checksum(metadata.get("facts", ""), saved, file.get_tensor):
                    return None
                extra: dict[str, Any] = json.loads(metadata["facts"])
                for name, weights in network.named_parameters():
                    if name in saved:
                        weights.data.copy_(file.get_tensor(name))
                        state = {part: file.get_tensor(f"{name}/{part}") for part in _OPTIMIZER_STATE}
                        optimizer.state[weights] = {
                            part: value.to(weights.device, copy=True) for part, value in state.items()
                        }
                return extra
        except (FileNotFoundError, SafetensorError):
            return None


def _checksum(extra: str, names: Iterable[str], tensor: Callable[[str], Tensor]) -> str:
    checksum = zlib.crc32(extra.encode())
    for name in sorted(names):
        checksum = zlib.crc32(tensor(name).cpu().numpy().data, zlib.crc32(name.encode(), checksum))
    return str(checksum)
