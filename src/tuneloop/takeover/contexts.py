"""A call's context is its system prompt, tools and schema. A threshold says nothing about another context."""

import json
import re
from collections import Counter
from collections.abc import Sequence

from tuneloop.conversation import Prompt
from tuneloop.samples import keys

PARTS = ("system prompt", "tool list", "schema")
# A part is one that calls share when its few commonest values cover most audits. Otherwise it varies by call.
_FEW_VALUES = 4
_MOST_AUDITS = 0.8
_DIGITS = re.compile(r"\d+")


def of(prompt: Prompt) -> str:
    """Digits aside, so that today's date in a system prompt is no change."""
    system = [message["content"] for message in prompt.messages if message["role"] == "system"]
    parts = (system, prompt.tools, prompt.response_format)
    return " ".join(
        keys.digest(_DIGITS.sub("0", json.dumps(part, sort_keys=True, ensure_ascii=False)))[:12] for part in parts
    )


def shared_parts(audited: Sequence[str]) -> list[bool]:
    columns = (Counter(context.split()[index] for context in audited) for index in range(len(PARTS)))
    return [sum(n for _, n in values.most_common(_FEW_VALUES)) >= _MOST_AUDITS * len(audited) for values in columns]


def narrowed(context: str, shared: Sequence[bool]) -> str:
    """`context` without the parts that vary by call."""
    return " ".join(part if counts else "*" for part, counts in zip(context.split(), shared, strict=True))
