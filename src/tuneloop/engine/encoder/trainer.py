"""An encoder's training, from its rows to its folder."""

import math
import random
import time
from collections.abc import Callable
from dataclasses import replace

from tuneloop.base.errors import Unprocessable
from tuneloop.engine.encoder import rows, saving, shared_text, targets
from tuneloop.engine.encoder.candidates import Folds
from tuneloop.engine.encoder.rows import EncoderRow
from tuneloop.engine.encoder.search import Search
from tuneloop.engine.hardware import Hardware
from tuneloop.models.encoder.runtime import scope
from tuneloop.models.encoder.runtime.reading import Turn
from tuneloop.models.interface import EncoderRecipe, Step, TrainingJob, TrainingOutcome
from tuneloop.prompts import questions

_MIN_ROWS = 5
_CHARACTERS_PER_SECOND = 20_000  # Of the budget. Rows past that are left out, which also bounds memory.


def train(
    job: TrainingJob[EncoderRecipe], hardware: Hardware, on_step: Callable[[Step], None], save_seconds: float = 30
) -> TrainingOutcome:
    began, given = time.monotonic(), (*job.rows, *job.validation)
    examples = [row for row in given if not (scope.too_long(row.prompt.messages) or row.prompt.has_media)]
    examples = random.Random(job.recipe.seed).sample(examples, len(examples))
    # A fold is a run of rows, so this keeps the askings of a question in one.
    askings = questions.grouped([example.prompt for example in examples])
    labelled = targets.of(job.task, [examples[place] for places in askings for place in places])
    if len(labelled.rows) < _MIN_ROWS:
        message = f"An encoder needs {_MIN_ROWS} rows that fit its task, and has {len(labelled.rows)}; add samples."
        raise Unprocessable(message, "NOTHING_TO_TRAIN")
    prompts, choices = (
        [target.example.prompt for target in labelled.rows],
        labelled.matrix([target.choices for target in labelled.rows]),
    )
    shared = shared_text.learn(prompts, choices, [[value for _, value in target.copies] for target in labelled.rows])

    read, left = list[EncoderRow](), job.recipe.seconds * _CHARACTERS_PER_SECOND
    for target, prompt, own in zip(labelled.rows, prompts, choices, strict=True):
        read.append(rows.marked(shared.read(prompt.messages), own, target.copies))
        if (left := left - sum(len(turn.text) for turn in read[-1].turns)) < 0 and len(read) >= _MIN_ROWS:
            break
    named = labelled.matrix([{head: index} for _, head, index in labelled.names])
    names = [
        EncoderRow([Turn("user", name[0], True)], own, [], False)
        for name, own in zip(labelled.names, named, strict=True)
    ]

    search = Search(job, hardware, labelled.forms, [*read, *names], Folds(len(read), len(read) + len(names)), began)
    parts, trained = search.run(on_step, math.inf if job.recipe.quick else save_seconds)
    saving.write(job.output, parts, labelled.forms, shared, read, saw_tools=any(prompt.tools for prompt in prompts))
    search.checkpoint.unlink(missing_ok=True)
    return replace(trained, no_time_for=len(labelled.rows) - len(read))
