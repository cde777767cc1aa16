"""The training loop of a LoRA adapter, with validation and checkpoints. All methods share it."""

import hashlib
import json
import math
import random
import time
from collections.abc import Callable
from contextlib import nullcontext
from pathlib import Path

import torch

from tuneloop.base.errors import Unavailable, Unprocessable
from tuneloop.engine.decoder import known_questions, muon
from tuneloop.engine.decoder.adapter import Adapter
from tuneloop.engine.decoder.checkpoint import Checkpoint
from tuneloop.engine.decoder.data_parallel import SINGLE_PROCESS, ProcessGroup
from tuneloop.engine.decoder.examples import TokenizedExample, prepare_labels, tokenize
from tuneloop.engine.decoder.loss import LossFunction, SupervisedLoss, TrainableModel
from tuneloop.engine.decoder.model import Decoder
from tuneloop.engine.decoder.packing import PackLimits
from tuneloop.engine.disk import reserved_space
from tuneloop.engine.hardware import Hardware
from tuneloop.models import closed_set, files, memory
from tuneloop.models.architecture import Architecture
from tuneloop.models.errors import diverged
from tuneloop.models.interface import Recipe, Step, TrainingJob, TrainingOutcome
from tuneloop.models.recipe import BATCH_ROWS, lr_scale
from tuneloop.models.renderer import renderer_for

_EARLY_VALIDATIONS, _LATE_VALIDATIONS = (0.25, 0.5), (0.75, 0.9, 1.0)
# Among fewer validation rows, one that is hard can outweigh the rest and have a half-trained step kept.
_MIN_ROWS_TO_STOP_EARLY = 20
_MAX_GRAD_NORM = 1.0
_NEEDED = {"sft": "", "dpo": " with two different answers", "kto": " with a good or a bad answer", "grpo": ""}


def train(
    job: TrainingJob,
    hardware: Hardware,
    on_step: Callable[[Step], None],
    save_seconds: float = 20,
    group: ProcessGroup = SINGLE_PROCESS,
) -> TrainingOutcome:
    """Trains an adapter, resuming from a checkpoint if there is one, and saves the best step's to `job.output`."""
    base, recipe = job.start.base, job.recipe
    renderer = renderer_for(base, job.start.rendering)
    job, answers = prepare_labels(job, renderer)
    rows, validation = (tokenize(renderer, split, recipe.method, job.reward) for split in (job.rows, job.validation))
    if not rows:
        needed = _NEEDED[recipe.method]
        message = f"No row is text of at most {renderer.training_limit} tokens{needed}; add such samples."
        raise Unprocessable(message, "NOTHING_TO_TRAIN")
    examples = rows + validation
    limits = _limits(job, hardware, renderer.architecture, max(tokenized.max_length for tokenized in examples))
    decoder = Decoder(files.full_folder(base), renderer.architecture, hardware, forward_only=False)

    start = _starting_adapter(job, renderer.architecture)
    path = job.checkpoints / "checkpoint.safetensors"
    checkpoint = Checkpoint.resume(path, _digest(job, start, examples), start.flat.to(hardware.device, copy=True))
    weights, gradient = start.with_weights(checkpoint.weights), start.with_weights(torch.zeros_like(checkpoint.weights))
    # In fp32 this is the very tensor that a step moves. In bf16 it is a copy.
    working = start.with_weights(checkpoint.weights.to(hardware.dtype))
    trainable = TrainableModel(decoder, working, gradient, limits)
    loss_function = _loss_function(job, trainable, start, examples, answers, group)

    batches = _batches(rows, recipe)
    shares = _LATE_VALIDATIONS + (_EARLY_VALIDATIONS if len(validation) >= _MIN_ROWS_TO_STOP_EARLY else ())
    validation_steps = {math.ceil(share * len(batches)) for share in shares} if validation else set()
    saved_at = time.monotonic()
    extra_files = {closed_set.FILE: json.dumps(answers).encode()} if answers else {}
    extra_files |= known_questions.files(job) if group.is_main else {}
    # A disk that is full refuses the training before any work, and one that fills meanwhile still takes the adapter.
    size = start.file_bytes + sum(map(len, extra_files.values()))
    with reserved_space(job.output.parent, size) if group.is_main else nullcontext():
        for number in range(len(checkpoint.steps) + 1, len(batches) + 1):
            gradient.flat.zero_()
            loss = _finite(loss_function.backward(batches[number - 1], hash((recipe.seed, number))), number)
            group.all_reduce(gradient.flat)
            gradient.flat.div_(max(1.0, _finite(gradient.flat.norm().item(), number) / _MAX_GRAD_NORM))
            muon.step(weights, checkpoint.momentum, gradient, recipe.learning_rate * lr_scale(number, len(batches)))
            working.flat.copy_(checkpoint.weights)
            with torch.no_grad():
                validation_loss = loss_function.evaluate(validation) if number in validation_steps else None
            checkpoint.record(Step(number, len(batches), loss, validation_loss and _finite(validation_loss, number)))
            if group.is_main and time.monotonic() - saved_at >= save_seconds:
                checkpoint.save(path)
                saved_at = time.monotonic()
            on_step(checkpoint.steps[-1])
    if group.is_main:
        try:
            start.with_weights(checkpoint.best).save(job.output, base, extra_files)
        except (Unavailable, OSError):
            checkpoint.save(path)  # If this fits, the next try has only the adapter to write.
            raise
        path.unlink(missing_ok=True)
    return TrainingOutcome(checkpoint.steps, checkpoint.kept_step)


def _batches(rows: list[TokenizedExample], recipe: Recipe) -> list[list[TokenizedExample]]:
    """Each epoch is cut evenly, so that it does not end in a step of one or two rows."""
    rng, count = random.Random(recipe.seed), math.ceil(len(rows) / BATCH_ROWS)
    epochs = [rng.sample(rows, len(rows)) for _ in range(recipe.epochs)]
    return [shuffled[start::count] for shuffled in epochs for start in range(count)]


def _starting_adapter(job: TrainingJob, arch: Architecture) -> Adapter:
    recipe = job.recipe
    if job.start.adapter is None:
        return Adapter.initialize(arch, recipe.lora_rank, recipe.lora_alpha, recipe.seed)
    adapter = Adapter.load(Path(job.start.adapter), arch)
    if adapter.rank != recipe.lora_rank:
        message = f"An adapter of rank {adapter.rank} cannot continue at rank {recipe.lora_rank}; start from the base."
        raise Unprocessable(message, "RANK_CHANGED")
    return adapter.with_alpha(recipe.lora_alpha)


def _limits(job: TrainingJob, hardware: Hardware, arch: Architecture, max_length: int) -> PackLimits:
    recipe = job.recipe
    # The adapter as it started, and the one that answers are sampled from.
    reserved = 0 if recipe.method == "sft" else memory.TRL_BYTES + arch.adapter_parameters(recipe.lora_rank) * 4 * 3
    return PackLimits.within(hardware, arch, recipe.lora_rank, max_length, job.start.base.id, reserved)


def _loss_function(
    job: TrainingJob,
    trainable: TrainableModel,
    start: Adapter,
    examples: list[TokenizedExample],
    answers: list[closed_set.Tokens] | None,
    group: ProcessGroup,
) -> LossFunction:
    method, renderer = job.recipe.method, renderer_for(job.start.base, job.start.rendering)
    if method == "sft":
        return SupervisedLoss(trainable, group)
    if method == "grpo":
        from tuneloop.engine.decoder.feedback.grpo import GrpoLoss

        return GrpoLoss(trainable, renderer, job, answers)
    from tuneloop.engine.decoder.feedback.preferences import DpoLoss, KtoLoss

    return DpoLoss(trainable, start, renderer) if method == "dpo" else KtoLoss(trainable, start, renderer, examples)


def _digest(job: TrainingJob, start: Adapter, examples: list[TokenizedExample]) -> str:
    digest = hashlib.sha256(repr((job.start.base.revision, job.recipe, len(job.rows))).encode())
    digest.update(start.flat.numpy().data)
    for tokenized in examples:
        digest.update(repr((tokenized.max_length, tokenized.chosen is None)).encode())
        for tokens in (tokenized.prompt, *(row.answer for row in tokenized.rows)):
            digest.update(tokens.tobytes())
    return digest.hexdigest()


def _finite(value: float, step: int) -> float:
    if not math.isfinite(value):
        raise diverged(f"The loss became NaN or infinite at step {step}")
    return value
