"""Finds the log format that a row is in."""

from collections.abc import Callable
from typing import Any

from tuneloop.importing.logs import bedrock, helicone, langfuse, langsmith, litellm, openai_batch, pairs
from tuneloop.importing.logs.call import LoggedCall, NotACall
from tuneloop.importing.logs.spans import reader as spans
from tuneloop.importing.shapes.columns import INSTRUCTION, QUESTION, fold
from tuneloop.providers.formats import writers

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
# An app's own table can have a `call_type`, `request_model` or `span_id` too, but these logs have no question column.
_KNOWN_BY_COMMON_NAMES = (spans.read, litellm.read, helicone.read)
_QUESTION = {*QUESTION, *INSTRUCTION} - {"input"}


def read(row: dict[str, Any]) -> LoggedCall | None:
    """None if the row is no log's, as a row of a table or of a tuning file is not."""
    is_a_tables = not _QUESTION.isdisjoint(map(fold, row))
    for reader in _READERS:
        if is_a_tables and reader in _KNOWN_BY_COMMON_NAMES:
            continue
        if call := reader(row):
            if writers.is_own_id(call.facts.id or "") and not call.verdict:
                # Under a takeover it has the paid model's name, and would be learned and priced as that model's.
                raise NotACall("One of tuneloop's own models answered this call.")
            return call
    return None
