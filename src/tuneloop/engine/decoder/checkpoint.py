"""A decoder's checkpoint. It holds no text."""

import json
from contextlib import suppress
from dataclasses import astuple, dataclass, field
from pathlib import Path
from typing import Self

import torch
from safetensors import SafetensorError, safe_open
from safetensors.torch import save
from torch import Tensor

from tuneloop.base.errors import Unavailable
from tuneloop.engine.disk import write_atomically
from tuneloop.models.interface import Step

_TENSORS = ("weights", "best", "momentum")


@dataclass
class Checkpoint:
    """The state of a training: weights, best weights, optimizer momentum and losses."""

    digest: str  # A digest of the rows and the settings.
    weights: Tensor
    best: Tensor  # The weights after `kept_step`.
    momentum: Tensor
    steps: list[Step] = field(default_factory=list)

    @classmethod
    def resume(cls, path: Path, digest: str, start: Tensor) -> Self:
        """Loads the file at `path` if its digest matches, or else begins from the weights `start`."""
        with suppress(FileNotFoundError, SafetensorError), safe_open(path, "pt") as file:
            if file.metadata()["job"] == digest:
                weights, best, momentum = (file.get_tensor(name).to(start, copy=True) for name in _TENSORS)
                steps = [Step(*step) for step in json.loads(file.metadata()["steps"])]
                return cls(digest, weights, best, momentum, steps)
        return cls(digest, start, start.clone(), torch.zeros_like(start))

    def save(self, path: Path) -> None:
        """A failed write is ignored, and leaves the last checkpoint in place."""
        metadata = {"job": self.digest, "steps": json.dumps([astuple(step) for step in self.steps])}
        with suppress(Unavailable, OSError):
            write_atomically(path.parent, {path.name: save({name: getattr(self, name) for name in _TENSORS}, metadata)})

    def record(self, step: Step) -> None:
        self.steps.append(step)
        if (step.practice_loss is not None or step.number == step.of) and self.kept_step == step.number:
            self.best.copy_(self.weights)

    @property
    def kept_step(self) -> int:
        """The step with the lowest validation loss, or the last where there are no validation rows."""
        checked = [(step.practice_loss, -step.number) for step in self.steps if step.practice_loss is not None]
        return -min(checked)[1] if checked else len(self.steps)
