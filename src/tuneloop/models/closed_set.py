"""The answers that a version is held to, where every right answer comes from a small set.

They lie beside its adapter as tokens, so that they go when the weights go and no file holds a sample's text.
"""

import json
from collections import Counter
from collections.abc import Iterable, Sequence
from pathlib import Path

from tuneloop.prompts.conversation import Prompt
from tuneloop.store import checksums

FILE = "closed_set.json"
MAX_ANSWERS = 1000
MAX_ANSWER_TOKENS = 32
_FEWEST_ROWS = 100
# The share of rows whose answer was seen only once estimates how often a new one will be needed (Good-Turing).
_MAX_SHARE_SEEN_ONCE = 0.01

Tokens = tuple[int, ...]


def among(answers: Sequence[Tokens], known: Iterable[Tokens] = ()) -> list[Tokens] | None:
    """The set, if `answers` look closed. `known` is the set of the version that is being continued."""
    known = set(known)
    uses = Counter(answers)
    seen_once = sum(count == 1 and answer not in known for answer, count in uses.items())
    found = sorted(known | uses.keys())
    closed = (
        (bool(known) or len(answers) >= _FEWEST_ROWS)
        and seen_once <= _MAX_SHARE_SEEN_ONCE * len(answers)
        and 2 <= len(found) <= MAX_ANSWERS
        and max(map(len, found)) <= MAX_ANSWER_TOKENS
    )
    return found if closed else None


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
    if (
        not answers
        or not all(answers)
        or any(type(token) is not int or token < 0 for each in answers for token in each)
    ):
        raise checksums.damaged(adapter)
    return answers
