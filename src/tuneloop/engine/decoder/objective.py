"""What a training makes smaller. The methods differ in this alone."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Protocol

from tuneloop.engine.decoder.adapter import Adapter, LoraProjection
from tuneloop.engine.decoder.lessons import TokenizedExample
from tuneloop.engine.decoder.model import Decoder
from tuneloop.engine.decoder.packs import PackLimits, mean_loss
from tuneloop.engine.decoder.team import ProcessGroup


@dataclass(frozen=True)
class TrainableModel:
    """The model that is being trained."""

    decoder: Decoder
    adapter: Adapter  # Each step changes it in place.
    gradient: Adapter
    limits: PackLimits

    @property
    def project(self) -> LoraProjection:
        return LoraProjection(self.adapter, self.gradient)


class LossFunction(Protocol):
    def backward(self, batch: Sequence[TokenizedExample], seed: int) -> float:
        """Adds to the student's gradient, and returns the loss. `seed` decides whatever is left to chance."""

    def evaluate(self, validation: Sequence[TokenizedExample]) -> float:
        """The loss. It is called with gradients switched off."""


class SupervisedLoss:
    def __init__(self, trainable: TrainableModel, group: ProcessGroup) -> None:
        self._trainable, self._group = trainable, group

    def backward(self, batch: Sequence[TokenizedExample], seed: int) -> float:
        return self.evaluate(batch)

    def evaluate(self, validation: Sequence[TokenizedExample]) -> float:
        trainable, rows = self._trainable, [row for tokenized in validation for row in tokenized.rows]
        return mean_loss(trainable.decoder, trainable.project, rows, trainable.limits, self._group)
