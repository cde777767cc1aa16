"""Preference losses: DPO on pairs of answers, and KTO on single good or bad answers."""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from typing import Any

import torch
from trl import DPOConfig, DPOTrainer, KTOConfig, KTOTrainer

from tuneloop.engine.decoder.adapter import Adapter
from tuneloop.engine.decoder.examples import TokenizedExample
from tuneloop.engine.decoder.feedback import trl_setup
from tuneloop.engine.decoder.loss import TrainableModel
from tuneloop.models.recipe import BATCH_ROWS
from tuneloop.models.renderer import Renderer

DPO: dict[str, Any] = {"beta": 0.1, "loss_type": ["sigmoid", "sft"]}
# At this beta, a bad answer is left alone once it is a few times rarer than it was.
KTO: dict[str, Any] = {"beta": 1.0}
_SFT_WEIGHT = 2.0
_MAX_CLASS_WEIGHT = 8.0


class _DpoTrainer(trl_setup.Stepwise, DPOTrainer):
    pass


class _KtoTrainer(trl_setup.Stepwise, KTOTrainer):
    def _compute_loss(self, model: Any, inputs: Any, return_outputs: bool = False) -> Any:
        """Adds the supervised loss of the good answers.

        KTO's own gives up on one that has fallen far, and what it takes from bad answers then goes to any text at all.
        """
        passes = []

        def watched(**arguments: Any) -> Any:
            passes.append(model(**arguments))
            return passes[-1]

        loss = super()._compute_loss(watched, inputs, return_outputs)  # type: ignore[no-untyped-call]
        # The last pass is over the judged answers.
        return loss - _SFT_WEIGHT * (passes[-1].log_probs.sum(1) * torch.as_tensor(inputs["label"])).mean()


class _PreferenceLoss(ABC):
    _trainer: trl_setup.Stepwise

    def backward(self, batch: Sequence[TokenizedExample], seed: int) -> float:
        return self._trainer.step(self._trainer.data_collator(self._columns(batch)))

    def evaluate(self, validation: Sequence[TokenizedExample]) -> float:
        trainer, total = self._trainer, 0.0
        for start in range(0, len(validation), BATCH_ROWS):
            batch = validation[start : start + BATCH_ROWS]
            total += len(batch) * trainer.loss(trainer.data_collator(self._columns(batch)))
        return total / len(validation)

    @abstractmethod
    def _columns(self, batch: Sequence[TokenizedExample]) -> list[dict[str, Any]]:
        """The rows as the trainer's collator takes them."""


class DpoLoss(_PreferenceLoss):
    """The loss on pairs of a chosen and a rejected answer."""

    def __init__(self, trainable: TrainableModel, start: Adapter, renderer: Renderer) -> None:
        self._trainer = _DpoTrainer(
            ref_model=trl_setup.reference(trainable, start),
            args=DPOConfig(max_length=None, **DPO, **trl_setup.SETTINGS),
            **trl_setup.arguments(trainable, renderer),
        )

    def _columns(self, batch: Sequence[TokenizedExample]) -> list[dict[str, Any]]:
        return [
            {
                "prompt_ids": chosen.prompt.tolist(),
                "chosen_ids": chosen.answer.tolist(),
                "rejected_ids": rejected.answer.tolist(),
            }
            for chosen, rejected in (tokenized.rows for tokenized in batch)
        ]


class KtoLoss(_PreferenceLoss):
    """The loss on single answers, each good or bad."""

    def __init__(
        self, trainable: TrainableModel, start: Adapter, renderer: Renderer, examples: Sequence[TokenizedExample]
    ) -> None:
        good = sum(bool(example.chosen) for example in examples)
        bad = sum(bool(example.rejected) for example in examples)
        self._trainer = _KtoTrainer(
            ref_model=trl_setup.reference(trainable, start),
            args=KTOConfig(
                # Where the prompt and another's answer are longer together, the answer is cut.
                max_length=max(example.max_length for example in examples),
                desirable_weight=_class_weight(good, bad),
                undesirable_weight=_class_weight(bad, good),
                **KTO,
                **trl_setup.SETTINGS,
            ),
            **trl_setup.arguments(trainable, renderer),
        )

    def _columns(self, batch: Sequence[TokenizedExample]) -> list[dict[str, Any]]:
        judged = [(row, row is tokenized.chosen) for tokenized in batch for row in tokenized.rows]
        return [
            {
                "prompt_ids": row.prompt.tolist(),
                "completion_ids": row.answer.tolist(),
                # KTO measures its drift from the start on answers to other questions.
                "KL_completion_ids": judged[at - 1][0].answer.tolist(),
                "label": good,
            }
            for at, (row, good) in enumerate(judged)
        ]


def _class_weight(own: int, other: int) -> float:
    """Weights the rarer of good and bad answers up, to balance the two."""
    return min(max(1.0, other / max(own, 1)), _MAX_CLASS_WEIGHT)
