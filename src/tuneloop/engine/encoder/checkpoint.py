"""The state of a fine-tuning, saved so that it can resume. It holds no text."""

import json
from contextlib import suppress
from pathlib import Path
from typing import Any

import safetensors.torch
from safetensors import SafetensorError, safe_open
from torch import Tensor, nn
from torch.optim import Optimizer

from tuneloop.engine.disk import write_whole
from tuneloop.errors import Unavailable

_OPTIMIZER_STATE = ("step", "exp_avg", "exp_avg_sq")


def save(path: Path, job: str, network: nn.Module, optimizer: Optimizer, facts: dict[str, Any]) -> None:
    """A checkpoint is not worth a training: if it cannot be written, the last one stays."""
    tensors: dict[str, Tensor] = {}
    for name, weights in network.named_parameters():
        if state := optimizer.state.get(weights):
            tensors |= {name: weights.detach()} | {f"{name}/{part}": state[part] for part in _OPTIMIZER_STATE}
    with suppress(Unavailable, OSError):
        write_whole(path.parent, {path.name: safetensors.torch.save(tensors, {"job": job, "facts": json.dumps(facts)})})


def load(path: Path, job: str, network: nn.Module, optimizer: Optimizer) -> dict[str, Any] | None:
    """The facts that were saved with it, or None if `path` has no checkpoint of this job."""
    try:
        with safe_open(path, "pt") as file:
            if file.metadata()["job"] != job:
                return None
            facts: dict[str, Any] = json.loads(file.metadata()["facts"])
            saved = set(file.keys())
            for name, weights in network.named_parameters():
                if name in saved:
                    weights.data.copy_(file.get_tensor(name))
                    state = {part: file.get_tensor(f"{name}/{part}") for part in _OPTIMIZER_STATE}
                    optimizer.state[weights] = {part: one.to(weights.device, copy=True) for part, one in state.items()}
            return facts
    except (FileNotFoundError, SafetensorError):
        return None
