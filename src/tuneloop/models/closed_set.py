"""The closed set: the only answers that a version can give, where its task is `label`.

They lie beside its adapter as tokens, so that they go when the weights go and no file holds a sample's text.
"""

import json
from collections.abc import Iterable
from pathlib import Path

from tuneloop.prompts.conversation import Prompt
from tuneloop.store import checksums

FILE = "closed_set.json"
MAX_ANSWERS = 1000
MAX_ANSWER_TOKENS = 32
MIN_ROWS = 100  # Fewer may lack many of the labels.

Tokens = tuple[int, ...]


def of(answers: Iterable[Tokens]) -> list[Tokens] | None:
    """The set of these answers, unless it leaves no choice or is too large to hold a model to."""
    found = sorted(set(answers))
    return found if 2 <= len(found) <= MAX_ANSWERS and max(map(len, found)) <= MAX_ANSWER_TOKENS else None


def applies(prompt: Prompt) -> bool:
    """A call that has tools or a schema says for itself what its answer may be."""
    return not prompt.tools and (prompt.response_format or {}).get("type", "text") == "text"


def read(adapter: Path) -> list[Tokens] | None:
    try:
        answers = [tuple(answer) for answer in json.loads((adapter / FILE).read_bytes())]
    except FileNotFoundError:
        return None
    except (OSError, ValueError, TypeError):
        raise checksums.damaged(adapter) from None
    are_tokens = all(type(token) is int and token >= 0 for answer in answers for token in answer)
    if not (answers and all(answers) and are_tokens):
        raise checksums.damaged(adapter)
    return answers
