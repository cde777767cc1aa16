"""Runs TRL's trainers on the engine's model, one step at a time. They store and report nothing."""

from dataclasses import replace
from typing import Any, cast

import numpy as np
import torch
from datasets import Dataset
from torch import Tensor
from transformers import GenerationConfig, PreTrainedConfig, PreTrainedModel, PreTrainedTokenizerFast, Trainer
from trl.trainer.utils import FusedCausalLMOutput

from tuneloop.engine.decoder.adapter import Adapter
from tuneloop.engine.decoder.loss import TrainableModel
from tuneloop.engine.decoder.packing import TokenRow, token_losses
from tuneloop.models.renderer import Renderer

_NO_LABEL = -100
SETTINGS: dict[str, Any] = {
    "output_dir": ".",  # It has to exist, and stays untouched.
    "save_strategy": "no",
    "report_to": "none",
    "disable_tqdm": True,
    # TRL gets only log-probabilities. The device and the precision are the decoder's.
    "use_cpu": True,
    "bf16": False,
    "activation_checkpointing": False,
    "pad_to_multiple_of": None,
}


class Policy(PreTrainedModel):
    """The engine's model, as TRL calls it. It has no parameters: the backward pass adds to the adapter's gradient.

    TRL pads each answer behind its own copy of the prompt. Here the rows are packed again, to compute a prompt once.
    """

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


class Stepwise(Trainer):
    """A mixin that lets a TRL trainer be called for one batch."""

    model: Policy
    current_gradient_accumulation_steps = 1

    def step(self, batch: Any) -> float:
        return self.training_step(self.model, batch, None).item()

    def loss(self, batch: Any) -> float:
        return cast(Tensor, self.compute_loss(self.model, batch)).item()

    def _prepare_dataset(self, dataset: Dataset, *_: Any) -> Dataset:
        """Tokens come from the renderer, with each batch."""
        return dataset

    def _send_telemetry(self) -> None:
        pass


def arguments(trainable: TrainableModel, renderer: Renderer) -> dict[str, Any]:
    end = renderer.tokenizer.id_to_token(renderer.end_token)
    return {
        "model": Policy(trainable),
        "processing_class": PreTrainedTokenizerFast(tokenizer_object=renderer.tokenizer, eos_token=end),
        "train_dataset": Dataset.from_dict({"prompt": [""]}),  # A trainer insists on one. No sample passes through it.
    }


def reference(trainable: TrainableModel, start: Adapter) -> Policy:
    """The reference model: the adapter as it was before the first step."""
    frozen = start.flat.to(trainable.decoder.device, trainable.decoder.dtype)
    return Policy(replace(trainable, adapter=start.with_weights(frozen)))
