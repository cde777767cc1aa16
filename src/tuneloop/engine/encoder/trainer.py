"""An encoder's training, from its rows to its folder."""

import random
import time
from collections.abc import Callable
from dataclasses import replace

from tuneloop.base.errors import Unprocessable
from tuneloop.engine.encoder import rows, saving, shared_text, targets
from tuneloop.engine.encoder.folds import Folds
from tuneloop.engine.encoder.rows import Row
from tuneloop.engine.encoder.search import Search
from tuneloop.engine.hardware import Hardware
from tuneloop.models.encoder import limits
from tuneloop.models.encoder.runtime.reading import Turn
from tuneloop.models.interface import EncoderRecipe, Step, TrainingJob, TrainingOutcome

_FEWEST_ROWS = 5
_CHARACTERS_A_SECOND = 20_000  # Of the budget. Rows past that are left out, which also bounds memory.


def train(
    job: TrainingJob[EncoderRecipe], hardware: Hardware, on_step: Callable[[Step], None], save_seconds: float = 30
) -> TrainingOutcome:
    began = time.monotonic()
    examples = [one for one in (*job.rows, *job.validation) if limits.fits(one.prompt) and not one.prompt.has_media]
    taught = targets.of(job.task, random.Random(job.recipe.seed).sample(examples, len(examples)))
    if len(taught.rows) < _FEWEST_ROWS:
        message = f"An encoder needs {_FEWEST_ROWS} rows that fit its task, and has {len(taught.rows)}; add samples."
        raise Unprocessable(message, "NOTHING_TO_TRAIN")
    prompts, choices = [one.example.prompt for one in taught.rows], taught.matrix([one.choices for one in taught.rows])
    shared = shared_text.learn(prompts, choices, [[value for _, value in one.copies] for one in taught.rows])

    read, left = list[Row](), job.recipe.seconds * _CHARACTERS_A_SECOND
    for target, prompt, own in zip(taught.rows, prompts, choices, strict=True):
        read.append(rows.marked(shared.read(prompt.messages), own, target.copies))
        if (left := left - sum(len(turn.text) for turn in read[-1].turns)) < 0 and len(read) >= _FEWEST_ROWS:
            break
    named = taught.matrix([{head: index} for _, head, index in taught.names])
    names = [Row([Turn("user", name[0], True)], own, [], False) for name, own in zip(taught.names, named, strict=True)]

    search = Search(job, hardware, taught.forms, [*read, *names], Folds(len(read), len(read) + len(names)), began)
    parts, trained = search.run(on_step, save_seconds)
    saving.write(job.output, parts, taught.forms, shared, read, saw_tools=any(prompt.tools for prompt in prompts))
    search.checkpoint.unlink(missing_ok=True)
    return replace(trained, no_time_for=len(taught.rows) - len(read))
