"""Fine-tuning of a LoRA adapter: the steps, the practice and the checkpoints, which all methods share."""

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
from tuneloop.engine.decoder import labels, muon
from tuneloop.engine.decoder.adapter import Adapter
from tuneloop.engine.decoder.lessons import Lesson, lessons
from tuneloop.engine.decoder.model import Decoder
from tuneloop.engine.decoder.objective import Objective, Student, Supervised
from tuneloop.engine.decoder.packs import PackLimits
from tuneloop.engine.decoder.progress import Progress
from tuneloop.engine.decoder.team import ALONE, Team
from tuneloop.engine.disk import room_kept
from tuneloop.engine.faults import diverged
from tuneloop.engine.hardware import Hardware
from tuneloop.engine.learning_rate import rate_share
from tuneloop.models import closed_set, files, memory
from tuneloop.models.architecture import Architecture
from tuneloop.models.interface import Recipe, Step, TrainingJob, TrainingOutcome
from tuneloop.models.recipe import BATCH_ROWS
from tuneloop.models.renderer import renderer_for

_PRACTICE_EARLY, _PRACTICE_LATE = (0.25, 0.5), (0.75, 0.9, 1.0)
# Among fewer practice rows, one that is hard can outweigh the rest and have a half-trained step kept.
_FEWEST_TO_STOP_EARLY = 20
_LARGEST_GRADIENT = 1.0
_NEEDED = {"sft": "", "dpo": " with two different answers", "kto": " with a good or a bad answer", "grpo": ""}


def train(
    job: TrainingJob, hardware: Hardware, on_step: Callable[[Step], None], save_seconds: float = 20, team: Team = ALONE
) -> TrainingOutcome:
    base, recipe = job.start.base, job.recipe
    renderer = renderer_for(base, job.start.rendering)
    job, answers = labels.prepare(job, renderer)
    rows, validation = (lessons(renderer, each, recipe.method, job.reward) for each in (job.rows, job.validation))
    if not rows:
        needed = _NEEDED[recipe.method]
        message = f"No row is text of at most {renderer.training_limit} tokens{needed}; add such samples."
        raise Unprocessable(message, "NOTHING_TO_TRAIN")
    limits = _limits(job, hardware, renderer.architecture, max(lesson.longest for lesson in rows + validation))
    decoder = Decoder(files.full_folder(base), renderer.architecture, hardware, forward_only=False)

    start = _starting_adapter(job, renderer.architecture)
    saved = job.checkpoints / "checkpoint.safetensors"
    progress = Progress.resume(saved, _digest(job, start, rows + validation), start.flat.to(hardware.device, copy=True))
    weights, gradient = start.holding(progress.weights), start.holding(torch.zeros_like(progress.weights))
    # In fp32 this is the very tensor that a step moves. In bf16 it is a copy.
    working = start.holding(progress.weights.to(hardware.dtype))
    objective = _objective(job, Student(decoder, working, gradient, limits), start, rows + validation, answers, team)

    batches = _batches(rows, recipe)
    shares = _PRACTICE_LATE + (_PRACTICE_EARLY if len(validation) >= _FEWEST_TO_STOP_EARLY else ())
    practised = {math.ceil(share * len(batches)) for share in shares} if validation else set()
    saved_at = time.monotonic()
    beside = {closed_set.FILE: json.dumps(answers).encode()} if answers else {}
    # A disk that is full refuses the training before any work, and one that fills meanwhile still takes the adapter.
    with (
        room_kept(job.output.parent, start.file_bytes + sum(map(len, beside.values()))) if team.leads else nullcontext()
    ):
        for number in range(len(progress.steps) + 1, len(batches) + 1):
            gradient.flat.zero_()
            loss = _finite(objective.learn(batches[number - 1], hash((recipe.seed, number))), number)
            team.add_up(gradient.flat)
            gradient.flat.div_(max(1.0, _finite(gradient.flat.norm().item(), number) / _LARGEST_GRADIENT))
            muon.descend(weights, progress.momentum, gradient, recipe.learning_rate * rate_share(number, len(batches)))
            working.flat.copy_(progress.weights)
            with torch.no_grad():
                check = objective.check(validation) if number in practised else None
            progress.record(Step(number, len(batches), loss, check and _finite(check, number)))
            if team.leads and time.monotonic() - saved_at >= save_seconds:
                progress.save(saved)
                saved_at = time.monotonic()
            on_step(progress.steps[-1])
    if team.leads:
        try:
            start.holding(progress.best).save(job.output, base, beside)
        except (Unavailable, OSError):
            progress.save(saved)  # If this fits, the next try has only the adapter to write.
            raise
        saved.unlink(missing_ok=True)
    return TrainingOutcome(progress.steps, progress.kept_step)


def _batches(rows: list[Lesson], recipe: Recipe) -> list[list[Lesson]]:
    """Each epoch is cut evenly, so that it does not end in a step of one or two rows."""
    chance, count = random.Random(recipe.seed), math.ceil(len(rows) / BATCH_ROWS)
    epochs = [chance.sample(rows, len(rows)) for _ in range(recipe.epochs)]
    return [shuffled[start::count] for shuffled in epochs for start in range(count)]


def _starting_adapter(job: TrainingJob, shape: Architecture) -> Adapter:
    recipe = job.recipe
    if job.start.adapter is None:
        return Adapter.fresh(shape, recipe.lora_rank, recipe.lora_alpha, recipe.seed)
    adapter = Adapter.load(Path(job.start.adapter), shape)
    if adapter.rank != recipe.lora_rank:
        message = f"An adapter of rank {adapter.rank} cannot continue at rank {recipe.lora_rank}; start from the base."
        raise Unprocessable(message, "RANK_CHANGED")
    return adapter.with_alpha(recipe.lora_alpha)


def _limits(job: TrainingJob, hardware: Hardware, shape: Architecture, longest: int) -> PackLimits:
    recipe = job.recipe
    # The adapter as it started, and the one that answers are sampled from.
    besides = 0 if recipe.method == "sft" else memory.TRL_BYTES + shape.adapter_parameters(recipe.lora_rank) * 4 * 3
    return PackLimits.within(hardware, shape, recipe.lora_rank, longest, job.start.base.id, besides)


def _objective(
    job: TrainingJob,
    student: Student,
    start: Adapter,
    taught: list[Lesson],
    answers: list[closed_set.Tokens] | None,
    team: Team,
) -> Objective:
    method, renderer = job.recipe.method, renderer_for(job.start.base, job.start.rendering)
    if method == "sft":
        return Supervised(student, team)
    if method == "grpo":
        from tuneloop.engine.decoder.feedback.rewards import Grpo

        return Grpo(student, renderer, job, answers)
    from tuneloop.engine.decoder.feedback.preferences import Dpo, Kto

    return Dpo(student, start, renderer) if method == "dpo" else Kto(student, start, renderer, taught)


def _digest(job: TrainingJob, start: Adapter, taught: list[Lesson]) -> str:
    digest = hashlib.sha256(repr((job.start.base.revision, job.recipe, len(job.rows))).encode())
    digest.update(start.flat.numpy().data)
    for lesson in taught:
        digest.update(repr((lesson.longest, lesson.right is None)).encode())
        for tokens in (lesson.prompt, *(row.answer for row in lesson.rows)):
            digest.update(tokens.tobytes())
    return digest.hexdigest()


def _finite(value: float, step: int) -> float:
    if not math.isfinite(value):
        raise diverged(f"The loss stopped being a number at step {step}")
    return value
