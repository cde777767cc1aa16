"""The engine's model, in the shape that TRL's trainers call.

They pad each answer behind its own copy of the prompt. Here the rows are packed again, so that a prompt is computed
once however many answers follow it, and logits only at the answers.
"""

from typing import Any

import numpy as np
import torch
from torch import Tensor
from transformers import GenerationConfig, PreTrainedConfig, PreTrainedModel
from trl.trainer.utils import FusedCausalLMOutput

from tuneloop.engine.decoder.objective import TrainableModel
from tuneloop.engine.decoder.packs import TokenRow, token_losses

_NO_LABEL = -100


class Policy(PreTrainedModel):
    """It has no parameters of its own: the backward pass adds to the student's gradient."""

    def __init__(self, trainable: TrainableModel) -> None:
        super().__init__(PreTrainedConfig())
        self._trainable = trainable
        self.generation_config = GenerationConfig()

    def __call__(self, input_ids: Tensor, attention_mask: Tensor, labels: Tensor, **_: Any) -> FusedCausalLMOutput:
        """Not `forward`, which a trainer replaces with its own head."""
        labelled = labels[:, 1:] != _NO_LABEL
        rows = [
            TokenRow(tokens[present.bool()].numpy().astype(np.int32), int(answer.sum()))
            for tokens, present, answer in zip(input_ids, attention_mask, labelled, strict=True)
        ]
        trainable = self._trainable
        with torch.no_grad():
            losses = token_losses(trainable.decoder, trainable.project, rows, trainable.limits)
        if torch.is_grad_enabled():
            # A second pass, once each token's weight is known, needs the memory of one pack and not of the batch.
            losses.requires_grad_().register_hook(lambda weights: self._backward(rows, weights))
        log_probs = torch.zeros(labelled.shape).masked_scatter(labelled, -losses)
        unused = torch.zeros(labelled.shape)  # They feed only TRL's logs.
        return FusedCausalLMOutput(log_probs=log_probs, entropy=unused, mean_logits=unused, is_top1=unused.bool())

    @torch.enable_grad()
    def _backward(self, rows: list[TokenRow], weights: Tensor) -> None:
        trainable, parts = self._trainable, weights.split([row.answer_length for row in rows])
        # Where all answers to a question earn the same, GRPO gives them no weight.
        if weighted := [at for at, part in enumerate(parts) if part.any()]:
            rows, weights = [rows[at] for at in weighted], torch.cat([parts[at] for at in weighted])
            token_losses(trainable.decoder, trainable.project, rows, trainable.limits, weights)
