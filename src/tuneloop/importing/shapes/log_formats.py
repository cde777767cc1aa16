"""What is peculiar to the rows that logging and tracing tools export."""

from typing import Any

from tuneloop.base.errors import Invalid
from tuneloop.importing.shapes import conversations
from tuneloop.importing.shapes.columns import Columns


def is_langfuse(columns: Columns) -> bool:
    marked = columns.has("traceid", "projectid", "datasetid", "observations") or "GENERATION" in columns.all("type")
    return marked and columns.has("input")


def decoded(columns: Columns, cell: Any) -> Any:
    """Langfuse's exports encode every input and output as JSON once more, plain text included."""
    if isinstance(cell, str) and (cell.startswith('"') or cell == "null") and is_langfuse(columns):
        try:
            return conversations.parsed(cell, "The cell")
        except Invalid:
            return cell
    return cell
