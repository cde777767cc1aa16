"""What TRL's three trainers are all given. They are asked for one step at a time, and store and report nothing."""

from dataclasses import replace
from typing import Any, cast

from datasets import Dataset
from torch import Tensor
from transformers import PreTrainedTokenizerFast, Trainer

from tuneloop.engine.decoder.adapter import Adapter
from tuneloop.engine.decoder.feedback.policy import Policy
from tuneloop.engine.decoder.objective import TrainableModel
from tuneloop.models.renderer import Renderer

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


class Stepwise(Trainer):
    """Comes before one of TRL's trainers among a class's bases."""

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
    """The model as it was before the first step."""
    frozen = start.flat.to(trainable.decoder.device, trainable.decoder.dtype)
    return Policy(replace(trainable, adapter=start.with_weights(frozen)))
