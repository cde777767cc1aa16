"""A dataset's samples as JSON lines that the import reads back."""

from collections.abc import Iterator
from contextlib import suppress
from typing import Any

from tuneloop.base import strict_json
from tuneloop.base.errors import Invalid
from tuneloop.importing.shapes import conversations
from tuneloop.prompts.conversation import Answer, Message
from tuneloop.samples import records
from tuneloop.samples.datasets import Dataset
from tuneloop.samples.records import Sample
from tuneloop.store.database import Database

# JSON allows these bare, but many programs end a line at them.
_LINE_BREAKS = {code: f"\\u{code:04x}" for code in (0x85, 0x2028, 0x2029)}


def rows(db: Database, dataset: Dataset, limit: int | None = None) -> Iterator[dict[str, Any]]:
    """Oldest first."""
    return map(as_row, records.oldest_first(db, dataset.workspace_id, dataset.where, limit=limit))


def as_line(row: dict[str, Any]) -> str:
    return strict_json.dump_storable(row).translate(_LINE_BREAKS) + "\n"


def as_row(sample: Sample) -> dict[str, Any]:
    fields = sample.prompt.to_json()
    messages = fields.pop("messages")
    if sample.answer:
        row: dict[str, Any] = {"messages": [*messages, sample.answer.to_message()]}
    else:
        # The empty completion tells the import that a label is a verdict, and not the answer.
        row = {"prompt": messages, "completion": None}
    row |= fields
    if sample.feedback:
        newest = sample.feedback[-1]
        if newest.correction:
            row["correction" if newest.verdict == "corrected" else "ground_truth"] = _as_cell(newest.correction)
        else:
            row["label"] = newest.verdict == "good"
        if newest.reason:
            row["feedback_reason"] = newest.reason
    notes = {"conversation_id": sample.conversation_id, "model": sample.model, "metadata": sample.metadata}
    return row | {name: value for name, value in notes.items() if value} | {"sample_id": sample.id}


def _as_cell(answer: Answer) -> str | Message:
    """Bare text, unless the import would read it as something else."""
    with suppress(Invalid):
        if not answer.tool_calls and conversations.unwrapped(answer.text) == answer.text:
            return answer.text
    return answer.to_message()
