"""Reading an answer as fields: a JSON object, or the arguments of one tool call."""

import re
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

from tuneloop.base import strict_json
from tuneloop.base.errors import Invalid
from tuneloop.prompts.conversation import Answer

Path = tuple[str, ...]  # The keys that lead to a value, through nested objects.

_FENCE = re.compile(r"```(?:json)?(.*)```", re.DOTALL | re.IGNORECASE)


@dataclass(frozen=True)
class FieldValues:
    """An answer's values, each under its path."""

    tool: str | None  # None for JSON in the answer's text.
    values: dict[Path, Any]  # No value is an object, though a list may hold some.


def read(answer: Answer) -> FieldValues | None:
    """None if the answer is neither one JSON object nor one tool call."""
    found = read_object(answer)
    return FieldValues(found[0], dict(_leaves(found[1], ()))) if found else None


def read_object(answer: Answer) -> tuple[str | None, dict[str, Any]] | None:
    """As `read`, but the tool and the object as it is nested."""
    if len(answer.tool_calls) > 1:
        return None
    function = answer.tool_calls[0]["function"] if answer.tool_calls else None
    value = read_json(function["arguments"] if function else answer.text)
    if not isinstance(value, dict):
        return None
    return function["name"] if function else None, value


def read_json(text: str) -> Any:
    """The object or list that the whole of `text` is, or None."""
    text = text.strip()
    if fenced := _FENCE.fullmatch(text):
        text = fenced[1].strip()
    try:
        return strict_json.parse(text) if text.startswith(("{", "[")) else None
    except Invalid:
        return None


def _leaves(value: dict[str, Any], path: Path) -> Iterator[tuple[Path, Any]]:
    for name, inner in value.items():
        if isinstance(inner, dict):
            yield from _leaves(inner, (*path, name))
        else:
            yield (*path, name), inner
