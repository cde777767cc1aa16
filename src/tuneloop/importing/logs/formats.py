"""Finds the log format that a row is in."""

from collections.abc import Callable
from typing import Any

from tuneloop.importing.logs import bedrock, helicone, langfuse, langsmith, litellm, openai_batch, pairs
from tuneloop.importing.logs.call import LoggedCall
from tuneloop.importing.logs.spans import reader as spans

# Each gives None for a row that is not of its format, and raises `Invalid` for one of its own that it cannot read.
_READERS: tuple[Callable[[dict[str, Any]], LoggedCall | None], ...] = (
    langfuse.read,
    langsmith.read,
    spans.read,
    bedrock.read,
    openai_batch.read,
    litellm.read,
    helicone.read,
    pairs.read,
)


def read(row: dict[str, Any]) -> LoggedCall | None:
    """None if the row is no log's, as a row of a table or of a tuning file is not."""
    for reader in _READERS:
        if call := reader(row):
            return call
    return None
