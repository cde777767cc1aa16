"""Importing any number of rows, a batch at a time."""

from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Mapping
from dataclasses import dataclass, field
from os import PathLike
from typing import Any
from uuid import uuid4

from tuneloop_client import types
from tuneloop_client._api import Api, Json, encode, given
from tuneloop_client._steps import Steps
from tuneloop_client.errors import Invalid, TuneloopError

# Well below the server's limits, so that no call holds its write lock for long.
BATCH_ROWS = 1000
BATCH_BYTES = 4 * 2**20

Row = Mapping[str, Any]


@dataclass
class ImportResult:
    """What became of the rows so far. A batch whose reply was lost and sent again counts as `already_present`."""

    import_id: str
    rows: int = 0
    imported: int = 0
    already_present: int = 0
    skipped: int = 0
    """Rows of a log that are no calls to a chat model."""
    reviewed: int = 0
    needs_review: int = 0
    by_shape: Counter[str] = field(default_factory=Counter)
    refused: list[types.RefusedRow] = field(default_factory=list)
    """Each with its row's number, counted from 1, and a sentence."""
    sample_ids: list[str] = field(default_factory=list, repr=False)
    """Of the new samples."""
    replies: list[types.Imported] = field(default_factory=list, repr=False)
    """The server's reply to each batch, with its notes and the columns that it read."""

    def _add(self, rows: int, reply: types.Imported) -> None:
        self.rows += rows
        self.imported += reply["imported"]
        self.already_present += reply["already_present"]
        self.skipped += reply["skipped"]
        self.reviewed += reply["reviewed"]
        self.needs_review += reply["needs_review"]
        self.by_shape.update(reply["by_shape"])
        self.refused += reply["refused_rows"]
        self.sample_ids += reply["trace_ids"]
        self.replies.append(reply)


def send(
    api: Api,
    path: str,
    rows: Iterable[Row],
    shared: Json,
    import_id: str | None,
    row_id: Callable[[Any], object] | None,
    on_progress: Callable[[ImportResult], object] | None,
) -> Steps[ImportResult]:
    if isinstance(rows, str | bytes | PathLike | Mapping):
        raise Invalid("rows takes a list or an iterator of dicts. To import a file, use `tuneloop import`.")
    result = ImportResult(import_id or f"imp_{uuid4().hex}")
    try:
        for batch, more_follows in _batches(rows):
            row_ids = [str(row_id(row)) for row in batch] if row_id else None
            body = given(**shared, rows=batch, row_ids=row_ids, import_id=result.import_id, row_offset=result.rows)
            reply = yield from api.call("POST", path, body | {"more_follows": more_follows}, repeatable=True)
            result._add(len(batch), reply)
            if on_progress:
                on_progress(result)
    except TuneloopError as error:
        error.facts |= {"import_id": result.import_id, "rows_sent": result.rows}
        if result.rows:
            error.add_note(f"{result.rows:,} rows were sent. Send all again with import_id={result.import_id!r}.")
        raise
    return result


def _batches(rows: Iterable[Row]) -> Iterator[tuple[list[Row], bool]]:
    """Each with whether another follows it."""
    batch: list[Row] = []
    size = 0
    for number, row in enumerate(rows, 1):
        try:
            row_bytes = len(encode(row))
        except Invalid as error:
            raise Invalid(f"Row {number:,}: {error}") from None
        if batch and (len(batch) == BATCH_ROWS or size + row_bytes > BATCH_BYTES):
            yield batch, True
            batch, size = [], 0
        batch.append(row)
        size += row_bytes
    if batch:
        yield batch, False
