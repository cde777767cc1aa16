"""Learns which questions a decoder's version is familiar with."""

import random
from pathlib import Path

import numpy as np

from tuneloop.engine import familiarity
from tuneloop.engine.encoder import shared_text
from tuneloop.models import decoder_familiarity
from tuneloop.models.decoder_familiarity import KnownQuestions
from tuneloop.models.interface import TrainingJob
from tuneloop.prompts.conversation import Prompt

_MAX_ROWS = 20_000
_REPEATED_SHARE = 0.1
_MIN_ROWS_TO_ADD = 50  # Fewer may not show the job's shared text.


def files(job: TrainingJob) -> dict[str, bytes]:
    """To save beside the adapter. There is none if the job continues a version whose questions are not known."""
    earlier = decoder_familiarity.read(Path(job.start.adapter)) if job.start.adapter else None
    if job.start.adapter and not earlier:
        return {}
    if earlier and len(job.rows) < _MIN_ROWS_TO_ADD:
        return {decoder_familiarity.FILE: earlier.to_bytes()}
    prompts = [row.prompt for row in random.Random(job.recipe.seed).sample(job.rows, min(len(job.rows), _MAX_ROWS))]
    # The system prompt holds the question only where the user's words seldom change.
    if len({prompt.question for prompt in prompts}) > _REPEATED_SHARE * len(prompts):
        prompts = list(map(_without_system, prompts))
    shared = shared_text.learn(prompts, np.zeros((len(prompts), 1), int), [[]] * len(prompts))
    rows = [shared.read(one.messages) for one in prompts]
    fitted = familiarity.fit(rows, earlier=earlier.familiarity if earlier else None)
    return {decoder_familiarity.FILE: KnownQuestions(shared, fitted).to_bytes()} if fitted else {}


def _without_system(prompt: Prompt) -> Prompt:
    return Prompt([message for message in prompt.messages if message["role"] != "system"] or prompt.messages)
