"""How long a prompt may be. An encoder reads all of one, or none."""

from collections.abc import Mapping, Sequence
from typing import Any

MAX_CHARACTERS = 200_000
MAX_TURNS = 2_000


def characters(messages: Sequence[Mapping[str, Any]]) -> int:
    """Those of every turn's text and of its tool calls' arguments."""
    calls = (call["function"] for message in messages for call in message.get("tool_calls", []))
    return sum(len(message["content"]) for message in messages) + sum(len(call["arguments"]) for call in calls)


def too_long(messages: Sequence[Mapping[str, Any]]) -> str | None:
    """A sentence for the caller, if the prompt is over a limit."""
    if len(messages) <= MAX_TURNS and characters(messages) <= MAX_CHARACTERS:
        return None
    return (
        f"The prompt has {characters(messages):,} characters in {len(messages):,} messages, and an encoder"
        f" reads at most {MAX_CHARACTERS:,} in {MAX_TURNS:,}; shorten it."
    )
