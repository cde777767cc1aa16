"""Leaves words out of a question, so that a label that is shown again and again is not learned from one word alone."""

import random
import re
from dataclasses import replace

from tuneloop.models.interface import Example

SHARE = 0.2
_FEWEST_EPOCHS = 3
_WORD = re.compile(r"\S+\s*")


def thinned_epochs(epochs: int) -> int:
    """The last epoch is whole: it corrects what a missing "not" has taught, and sets the model's confidence."""
    return epochs - 1 if epochs >= _FEWEST_EPOCHS else 0


def thinned(example: Example, chance: random.Random) -> Example:
    """Only the user's last message changes, so that rows still share all that comes before it."""
    *earlier, last = example.prompt.messages
    if last["role"] != "user":
        return example
    left = _WORD.sub(lambda word: "" if chance.random() < SHARE else word[0], last["content"]).strip()
    messages = [*earlier, last | {"content": left or last["content"]}]
    return replace(example, prompt=replace(example.prompt, messages=messages))
