"""The settings of a training that nobody set, chosen by the size and shape of its data."""

import math

from tuneloop.models.interface import Method, Recipe

BATCH_ROWS = 8
DEFAULT_RANK = 16
# With alpha fixed, the best learning rate hardly depends on the rank.
DEFAULT_ALPHA = 32
MIN_EPOCHS = 1
MAX_EPOCHS = 15

_FEWEST_STEPS = 40
_SHOWINGS_OF_A_LABEL = 64
_MOST_LABEL_EPOCHS = 6
_OPEN_EPOCHS = 3
_ENOUGH_SHOWINGS = 24_000
LEARNING_RATES: dict[Method, float] = {"sft": 1e-3, "dpo": 5e-4, "kto": 2e-4, "grpo": 3e-4}
# These mend a model that already answers, and a row costs them two to four times as much.
_FEEDBACK_EPOCHS: dict[Method, int] = {"dpo": 2, "kto": 1, "grpo": 1}
_FEWEST_FEEDBACK_STEPS = 20


def automatic_recipe(
    rows: int,
    distinct_answers: int,
    *,
    seed: int,
    method: Method = "sft",
    epochs: int | None = None,
    learning_rate: float | None = None,
    lora_rank: int | None = None,
    lora_alpha: int | None = None,
) -> Recipe:
    return Recipe(
        epochs=epochs or _epochs(max(rows, 1), distinct_answers, method),
        learning_rate=learning_rate or LEARNING_RATES[method],
        lora_rank=lora_rank or DEFAULT_RANK,
        lora_alpha=lora_alpha or DEFAULT_ALPHA,
        seed=seed,
        method=method,
    )


def _epochs(rows: int, distinct_answers: int, method: Method) -> int:
    steps = _FEWEST_STEPS
    if method != "sft":
        wanted, steps = _FEEDBACK_EPOCHS[method], _FEWEST_FEEDBACK_STEPS
    elif distinct_answers * 3 <= rows:
        # Answers that recur are labels, and each has to be seen often enough to be told from the others.
        wanted = min(max(2, math.ceil(_SHOWINGS_OF_A_LABEL * distinct_answers / rows)), _MOST_LABEL_EPOCHS)
    else:
        wanted = _OPEN_EPOCHS
    most = math.ceil(_ENOUGH_SHOWINGS / rows)
    fewest = math.ceil(steps / math.ceil(rows / BATCH_ROWS))
    return min(max(min(wanted, most), fewest, MIN_EPOCHS), MAX_EPOCHS)
