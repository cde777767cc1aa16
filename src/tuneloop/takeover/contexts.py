"""A call's context is its system prompt, tools and schema. A threshold says nothing about another context."""

import json
import re
from collections.abc import Sequence
from statistics import fmean

from tuneloop.prompts import dates
from tuneloop.prompts.conversation import Prompt
from tuneloop.samples import hashes

PARTS = ("system prompt", "tool list", "schema")
# Edits of a prompt follow one another, while a prompt that varies by call has many values in any short stretch.
_STRETCH = 20
_FEW_VALUES = 4
_DIGITS = re.compile(r"\d+")


def of(prompt: Prompt) -> str:
    """Digits and the words of dates aside, so that today's date in a system prompt is no change."""
    system = [dates.masked(message["content"]) for message in prompt.messages if message["role"] == "system"]
    parts = (system, prompt.tools, prompt.response_format)
    return " ".join(
        hashes.digest(_DIGITS.sub("0", json.dumps(part, sort_keys=True, ensure_ascii=False)))[:12] for part in parts
    )


def shared_parts(audited: Sequence[str]) -> list[bool]:
    """`audited` is in the order of the calls."""
    starts = range(0, max(1, len(audited) - _STRETCH + 1), _STRETCH)
    stretches = [[context.split() for context in audited[start : start + _STRETCH]] for start in starts]
    return [
        fmean(len({parts[index] for parts in one}) for one in stretches) <= _FEW_VALUES for index in range(len(PARTS))
    ]


def narrowed(context: str, shared: Sequence[bool]) -> str:
    """`context` without the parts that vary by call."""
    return " ".join(part if counts else "*" for part, counts in zip(context.split(), shared, strict=True))
