"""Supervised fine-tuning of a LoRA adapter."""

import hashlib
import json
import math
import random
import time
from collections.abc import Callable, Sequence
from contextlib import nullcontext
from pathlib import Path

import numpy as np
import torch

from tuneloop.engine import muon
from tuneloop.engine.adapter import Adapter, Learning
from tuneloop.engine.decoder import Decoder
from tuneloop.engine.disk import room_kept
from tuneloop.engine.hardware import Hardware
from tuneloop.engine.packs import PackLimits, Row, mean_loss
from tuneloop.engine.progress import Progress
from tuneloop.engine.team import ALONE, Team
from tuneloop.errors import Invalid, Unavailable, Unprocessable
from tuneloop.models import closed_set, files
from tuneloop.models.architecture import Architecture
from tuneloop.models.interface import Example, Recipe, Step, Trained, TrainingJob
from tuneloop.models.recipe import BATCH_ROWS
from tuneloop.models.renderer import Renderer, renderer_for

_WARM_UP_SHARE = 0.1
_PRACTICE_AT = (0.25, 0.5, 0.75, 0.9, 1.0)
_LARGEST_GRADIENT = 1.0


def train(
    job: TrainingJob, hardware: Hardware, on_step: Callable[[Step], None], save_seconds: float = 20, team: Team = ALONE
) -> Trained:
    base, recipe = job.start.base, job.recipe
    renderer = renderer_for(base, job.start.rendering)
    rows, practice = tokenised(renderer, job.rows), tokenised(renderer, job.practice)
    if not rows:
        message = f"No row is text of at most {renderer.training_limit} tokens; add shorter samples."
        raise Unprocessable(message, "NOTHING_TO_TRAIN")
    longest = max(len(row.tokens) for row in rows + practice)
    limits = PackLimits.within(hardware, renderer.architecture, recipe.lora_rank, longest, base.id)
    decoder = Decoder(files.full_folder(base), renderer.architecture, hardware, forward_only=False)

    start = _starting_adapter(job, renderer.architecture)
    saved = job.checkpoints / "checkpoint.safetensors"
    progress = Progress.resume(saved, _digest(job, start, rows + practice), start.flat.to(hardware.device))
    weights, gradient = start.holding(progress.weights), start.holding(torch.zeros_like(progress.weights))
    # In fp32 this is the very tensor that a step moves. In bf16 it is a copy.
    working = start.holding(progress.weights.to(hardware.dtype))
    project = Learning(working, gradient)

    batches = _batches(rows, recipe)
    practised = {math.ceil(share * len(batches)) for share in _PRACTICE_AT} if practice else set()
    saved_at = time.monotonic()
    answers = _closed_set(job, rows + practice)
    beside = {closed_set.FILE: json.dumps(answers).encode()} if answers else {}
    # A disk that is full refuses the training before any work, and one that fills meanwhile still takes the adapter.
    with (
        room_kept(job.output.parent, start.file_bytes + sum(map(len, beside.values()))) if team.leads else nullcontext()
    ):
        for number in range(len(progress.steps) + 1, len(batches) + 1):
            gradient.flat.zero_()
            loss = _finite(mean_loss(decoder, project, batches[number - 1], limits, team), number)
            team.add_up(gradient.flat)
            gradient.flat.div_(max(1.0, _finite(gradient.flat.norm().item(), number) / _LARGEST_GRADIENT))
            muon.descend(weights, progress.momentum, gradient, recipe.learning_rate * rate_share(number, len(batches)))
            working.flat.copy_(progress.weights)
            with torch.no_grad():
                check = mean_loss(decoder, project, practice, limits, team) if number in practised else None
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
    return Trained(progress.steps, progress.kept_step)


def tokenised(renderer: Renderer, examples: Sequence[Example]) -> list[Row]:
    """A row that is too long is left out: cutting it could cut its answer."""
    rows = []
    for example in examples:
        try:
            prompt, answer = renderer.prompt_tokens(example.prompt), renderer.answer_tokens(example.answer)
        except Invalid:
            continue
        if len(prompt) + len(answer) <= renderer.training_limit:
            rows.append(Row(np.array(prompt + answer, np.int32), len(answer)))
    return rows


def rate_share(number: int, steps: int) -> float:
    """Rises in a line to 1, then falls in a line. It is never zero, so that every step counts."""
    warm_up = math.ceil(_WARM_UP_SHARE * steps)
    return min(number / warm_up, (steps + 1 - number) / (steps + 1 - warm_up))


def _batches(rows: list[Row], recipe: Recipe) -> list[list[Row]]:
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


def _closed_set(job: TrainingJob, rows: list[Row]) -> list[closed_set.Tokens] | None:
    """A version that continues one with open answers still has to be able to give them."""
    known = closed_set.read(Path(job.start.adapter)) if job.start.adapter else []
    if known is None or not all(closed_set.applies(one.prompt) for one in (*job.rows, *job.practice)):
        return None
    return closed_set.among([tuple(row.tokens[-row.answer_length :].tolist()) for row in rows], known)


def _digest(job: TrainingJob, start: Adapter, rows: list[Row]) -> str:
    digest = hashlib.sha256(repr((job.start.base.revision, job.recipe, len(job.rows))).encode())
    digest.update(start.flat.numpy().data)
    for row in rows:
        digest.update(row.tokens.tobytes())
    return digest.hexdigest()


def _finite(value: float, step: int) -> float:
    if not math.isfinite(value):
        raise Unprocessable(f"The loss stopped being a number at step {step}; lower the learning rate.", "DIVERGED")
    return value
