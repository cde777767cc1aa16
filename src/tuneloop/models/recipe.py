"""The settings of a training that nobody set, chosen by the size and shape of its data."""

import math
from collections.abc import Sequence
from typing import Literal

from tuneloop.base import strict_json
from tuneloop.base.errors import Invalid
from tuneloop.models.interface import Method, Recipe
from tuneloop.prompts.conversation import Answer
from tuneloop.prompts.tasks import Task

Shape = Literal["labels", "structured", "prose"]

BATCH_ROWS = 8
DEFAULT_RANK = 16
# With alpha fixed, the best learning rate hardly depends on the rank.
DEFAULT_ALPHA = 32
MIN_EPOCHS = 1
MAX_EPOCHS = 15
LEARNING_RATES: dict[Method, float] = {"sft": 1e-3, "dpo": 5e-4, "kto": 2e-4, "grpo": 3e-4}

_FEWEST_STEPS = 40
_SHOWINGS_OF_A_LABEL = 64
_STRUCTURED_SHOWINGS = 6_000
_MOST_WANTED_EPOCHS = 6
_PROSE_EPOCHS = 3
_ENOUGH_SHOWINGS = 24_000
# These mend a model that already answers, and a row costs them two to four times as much.
_FEEDBACK_EPOCHS: dict[Method, int] = {"dpo": 2, "kto": 1, "grpo": 1}
_FEWEST_FEEDBACK_STEPS = 20
_UNHURRIED_STEPS = 160
_MOST_HURRY = 2


def automatic_recipe(
    task: Task,
    rows: int,
    distinct_answers: int,
    some_answers: Sequence[Answer] = (),
    *,
    seed: int,
    continues: bool = False,
    method: Method = "sft",
    epochs: int | None = None,
    learning_rate: float | None = None,
    lora_rank: int | None = None,
    lora_alpha: int | None = None,
) -> Recipe:
    """A decoder's recipe: the settings that are given, and the rest to suit its task and its number of rows."""
    rows = max(rows, 1)
    shape = _shape(task, some_answers)
    epochs = epochs or _epochs(rows, task.labels or distinct_answers, shape, method)
    hurry = 1.0
    if method == "sft" and shape != "prose" and not continues:
        # A new adapter starts from nothing, and few steps do not take it far enough. Prose would overfit instead.
        hurry = min(max(1, math.sqrt(_UNHURRIED_STEPS / (epochs * math.ceil(rows / BATCH_ROWS)))), _MOST_HURRY)
    return Recipe(
        epochs=epochs,
        learning_rate=learning_rate or round(LEARNING_RATES[method] * hurry, 4),
        lora_rank=lora_rank or DEFAULT_RANK,
        lora_alpha=lora_alpha or DEFAULT_ALPHA,
        seed=seed,
        method=method,
    )


def _shape(task: Task, some_answers: Sequence[Answer]) -> Shape:
    if task.kind == "label":
        return "labels"
    if task.kind == "fields":
        return "labels" if all(field.kind == "choice" for field in task.fields) else "structured"
    # Lists, several calls at once, and calls among prose are no `fields` task, but are as easily spoilt.
    return "structured" if 2 * sum(map(_is_structured, some_answers)) > len(some_answers) else "prose"


def _epochs(rows: int, distinct_answers: int, shape: Shape, method: Method) -> int:
    steps = _FEWEST_STEPS
    if method != "sft":
        wanted, steps = _FEEDBACK_EPOCHS[method], _FEWEST_FEEDBACK_STEPS
    elif shape == "labels":
        # Each has to be seen often enough to be told from the others.
        wanted = max(2, math.ceil(_SHOWINGS_OF_A_LABEL * distinct_answers / rows))
    elif shape == "structured":
        # One wrong field spoils the answer, so it gains from epochs that prose would overfit on.
        wanted = max(_PROSE_EPOCHS, math.ceil(_STRUCTURED_SHOWINGS / rows))
    else:
        wanted = _PROSE_EPOCHS
    most = min(math.ceil(_ENOUGH_SHOWINGS / rows), _MOST_WANTED_EPOCHS)
    fewest = math.ceil(steps / math.ceil(rows / BATCH_ROWS))
    return min(max(min(wanted, most), fewest, MIN_EPOCHS), MAX_EPOCHS)


def _is_structured(answer: Answer) -> bool:
    try:
        return bool(answer.tool_calls) or isinstance(strict_json.parse(answer.text), dict | list)
    except Invalid:
        return False
