"""The loss, which is all that differs between training methods, and its supervised form."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Protocol

from tuneloop.engine.decoder.adapter import Adapter, LoraProjection
from tuneloop.engine.decoder.data_parallel import ProcessGroup
from tuneloop.engine.decoder.examples import TokenizedExample
from tuneloop.engine.decoder.model import Decoder
from tuneloop.engine.decoder.packing import PackLimits, mean_loss


@dataclass(frozen=True)
class TrainableModel:
    """A frozen decoder with the adapter that is being trained."""

    decoder: Decoder
    adapter: Adapter  # Each step changes it in place.
    gradient: Adapter
    limits: PackLimits

    @property
    def project(self) -> LoraProjection:
        return LoraProjection(self.adapter, self.gradient)


class LossFunction(Protocol):
    """What a training method minimises."""

    def backward(self, batch: Sequence[TokenizedExample], seed: int) -> float:
        """Accumulates the batch's gradient, and returns its loss. `seed` drives any sampling."""

    def evaluate(self, validation: Sequence[TokenizedExample]) -> float:
        """The validation loss. It is called with gradients switched off."""


class SupervisedLoss:
    """Cross-entropy on the answers' tokens."""

    def __init__(self, trainable: TrainableModel, group: ProcessGroup) -> None:
        self._trainable, self._group = trainable, group

    def backward(self, batch: Sequence[TokenizedExample], seed: int) -> float:
        return self.evaluate(batch)

    def evaluate(self, validation: Sequence[TokenizedExample]) -> float:
        trainable, rows = self._trainable, [row for tokenized in validation for row in tokenized.rows]
        return mean_loss(trainable.decoder, trainable.project, rows, trainable.limits, self._group)
