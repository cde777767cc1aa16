"""What Langfuse's observations and LangSmith's runs share: each is one step of a trace, and a row of a table too."""

import re
from collections import defaultdict
from collections.abc import Callable
from datetime import datetime, timedelta
from typing import Any

from tuneloop.base.errors import Invalid
from tuneloop.importing.logs.call import LoggedCall
from tuneloop.importing.logs.own_columns import as_count
from tuneloop.importing.shapes import columns as names
from tuneloop.importing.shapes.columns import Columns

Json = dict[str, Any]

_SETTINGS = {
    "system": names.SYSTEM,
    "tools": ("tools",),
    "tool_choice": ("toolchoice",),
    "response_format": ("responseformat",),
}
# The names that integrations give a call when the app gives it none.
_DEFAULT_NAME = re.compile(
    r"openai|anthropic|gemini|bedrock|vertex|ollama|llm|^(?-i:Chat[A-Z])|^chat([. ]|$)|^ai\.|"
    r"generat(ion$|e_?content)|completion|^response$|^messages?\b|^claude\.",
    re.IGNORECASE,
)


def is_a_tables_row(columns: Columns) -> bool:
    """Whether a person has named the columns to read, or has added answers that only a table's row can hold."""
    right = columns.all(*names.CORRECTION, *names.GOLD)
    has_messages = any(isinstance(cell, list | dict) and cell for cell in right)
    return has_messages or columns.has("question", "answer", *names.CHOSEN, *names.REJECTED)


def given_settings(columns: Columns) -> Json:
    """The parts of the request that the row has columns for."""
    given = {name: columns.get(*synonyms) for name, synonyms in _SETTINGS.items()}
    return {name: cell for name, cell in given.items() if cell}


def repeats(calls: list[Json], parent_of: Callable[[Json], Any], read: Callable[[Json], LoggedCall | None]) -> set[int]:
    """The `id()` of each row whose call another has too, since two instrumentations saw it.

    The innermost is kept, unless it cannot be read and the one around it can.
    """
    children = defaultdict(list)
    for call in calls:
        children[str(parent_of(call))].append(call)
    found = set()
    for call in calls:
        if call.get("id") and (inner := [one for one in children.get(str(call["id"]), ()) if one is not call]):
            keeps_outer = len(inner) == 1 and not _is_readable(inner[0], read) and _is_readable(call, read)
            found.add(id(inner[0] if keeps_outer else call))
    return found


def job_name(name: Any) -> str | None:
    return name if isinstance(name, str) and name and not _DEFAULT_NAME.search(name) else None


def milliseconds(began: datetime | None, ended: datetime | None) -> int | None:
    return as_count(round((ended - began) / timedelta(milliseconds=1))) if began and ended else None


def _is_readable(row: Json, read: Callable[[Json], LoggedCall | None]) -> bool:
    try:
        return read(row) is not None
    except Invalid:
        return False
