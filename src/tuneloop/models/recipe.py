"""A decoder's automatic hyperparameters, and the learning rate schedule of both kinds of model."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Literal

from tuneloop.base import strict_json
from tuneloop.models.interface import Method, Recipe
from tuneloop.prompts.conversation import Answer
from tuneloop.prompts.tasks import Task

AnswerStyle = Literal["labels", "structured", "prose"]

BATCH_ROWS = 8
DEFAULT_RANK = 16
# With alpha fixed, the best learning rate hardly depends on the rank.
DEFAULT_ALPHA = 32
MIN_EPOCHS = 1
MAX_EPOCHS = 15
LEARNING_RATES: dict[Method, float] = {"sft": 1e-3, "dpo": 5e-4, "kto": 2e-4, "grpo": 3e-4}

_MIN_STEPS = 40
_EXAMPLES_PER_LABEL = 64
_STRUCTURED_EXAMPLES = 6_000
_MAX_USUAL_EPOCHS = 6
_PROSE_EPOCHS = 3
_MAX_EXAMPLES_SEEN = 24_000
# These mend a model that already answers, and a row costs them two to four times as much.
_FEEDBACK_EPOCHS: dict[Method, int] = {"dpo": 2, "kto": 1, "grpo": 1}
_MIN_FEEDBACK_STEPS = 20
_STEPS_AT_BASE_LR = 160
_MAX_LR_SCALE = 2
_WARM_UP_SHARE = 0.1


@dataclass(frozen=True)
class RecipeOverrides:
    """The hyperparameters that a person has set. None is automatic."""

    method: Method = "sft"
    epochs: int | None = None
    learning_rate: float | None = None
    lora_rank: int | None = None
    lora_alpha: int | None = None


@dataclass(frozen=True)
class DatasetStats:
    """What the automatic recipe needs to know of a training's data."""

    task: Task
    rows: int
    distinct_answers: int
    some_answers: Sequence[Answer] = ()
    continues: bool = False


def automatic_recipe(data: DatasetStats, overrides: RecipeOverrides, seed: int) -> Recipe:
    """A decoder's recipe: the overrides, and the rest to suit its task and its number of rows."""
    rows, method, style = max(data.rows, 1), overrides.method, _answer_style(data.task, data.some_answers)
    epochs = overrides.epochs or _epochs(rows, data.task.labels or data.distinct_answers, style, method)
    scale = 1.0
    if method == "sft" and style != "prose" and not data.continues:
        # A new adapter starts from nothing, and few steps do not take it far enough. Prose would overfit instead.
        scale = min(max(1, math.sqrt(_STEPS_AT_BASE_LR / (epochs * math.ceil(rows / BATCH_ROWS)))), _MAX_LR_SCALE)
    return Recipe(
        epochs=epochs,
        learning_rate=overrides.learning_rate or round(LEARNING_RATES[method] * scale, 4),
        lora_rank=overrides.lora_rank or DEFAULT_RANK,
        lora_alpha=overrides.lora_alpha or DEFAULT_ALPHA,
        seed=seed,
        method=method,
    )


def _answer_style(task: Task, some_answers: Sequence[Answer]) -> AnswerStyle:
    if task.kind == "label":
        return "labels"
    if task.kind == "fields":
        return "labels" if all(field.kind == "choice" for field in task.fields) else "structured"
    # Lists, several calls at once, and calls among prose are no `fields` task, but are as easily spoilt.
    return "structured" if 2 * sum(map(_is_structured, some_answers)) > len(some_answers) else "prose"


def _epochs(rows: int, distinct_answers: int, style: AnswerStyle, method: Method) -> int:
    steps = _MIN_STEPS
    if method != "sft":
        wanted, steps = _FEEDBACK_EPOCHS[method], _MIN_FEEDBACK_STEPS
    elif style == "labels":
        # Each has to be seen often enough to be told from the others.
        wanted = max(2, math.ceil(_EXAMPLES_PER_LABEL * distinct_answers / rows))
    elif style == "structured":
        # One wrong field spoils the answer, so it gains from epochs that prose would overfit on.
        wanted = max(_PROSE_EPOCHS, math.ceil(_STRUCTURED_EXAMPLES / rows))
    else:
        wanted = _PROSE_EPOCHS
    ceiling = min(math.ceil(_MAX_EXAMPLES_SEEN / rows), _MAX_USUAL_EPOCHS)
    floor = math.ceil(steps / math.ceil(rows / BATCH_ROWS))
    return min(max(min(wanted, ceiling), floor, MIN_EPOCHS), MAX_EPOCHS)


def _is_structured(answer: Answer) -> bool:
    return bool(answer.tool_calls) or isinstance(strict_json.parse_or(answer.text, None), dict | list)


def lr_scale(number: int, steps: int) -> float:
    """Linear warm-up to 1, then linear decay. It is never zero, so that every step counts."""
    warm_up = math.ceil(_WARM_UP_SHARE * steps)
    return min(number / warm_up, (steps + 1 - number) / (steps + 1 - warm_up))
