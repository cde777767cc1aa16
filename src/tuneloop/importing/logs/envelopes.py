"""Opens the rows that hold several others: an OTLP export, a trace, CloudWatch's events and a page of an API."""

from collections.abc import Iterable, Iterator
from typing import Any

from tuneloop.base.errors import Invalid
from tuneloop.importing.dialects import streams
from tuneloop.importing.logs import batch_join, formats, langfuse, langsmith, otlp
from tuneloop.importing.logs.call import NotACall
from tuneloop.importing.readers.rows import FileRow
from tuneloop.importing.shapes.columns import ASKING, fold

_LISTS_OF_A_PAGE = {"data", "items", "rows", "results", "records", "runs", "traces", "logs", "requests"}
_LISTS_OF_A_PAGE |= {"logEvents", "events"}
_FIELDS_OF_AN_EVENT = {"timestamp", "message", "id", "eventId", "ingestionTime", "logStreamName", "extractedFields"}
_MAX_DEPTH = 8


def opened(row: FileRow) -> Iterator[FileRow]:
    """The rows inside this one, numbered by `part`, or else the row itself."""
    try:
        if row.error or (inner := _unwrap(row.fields)) is None:
            yield row
            return
        for part, fields in enumerate(_flattened(inner, _MAX_DEPTH), 1):
            place = (row.number, f"{row.place}, entry {part}", row.progress)
            is_error = isinstance(fields, Invalid)
            yield FileRow(*place, None if is_error else fields, fields if is_error else None, part)
    except Invalid as error:
        yield FileRow(row.number, row.place, row.progress, error=error)
    except RecursionError:
        yield FileRow(row.number, row.place, row.progress, error=Invalid("The row is nested too deeply.", "TOO_DEEP"))


def is_log(row: Any) -> bool:
    """Whether this is one row of a log, even though it holds lists of objects as a wrapper of rows does."""
    try:
        return isinstance(row, dict) and (_calls_in(row) is not None or _is_call(row))
    except (Invalid, RecursionError):
        return True


def _is_call(row: dict[str, Any]) -> bool:
    try:
        return batch_join.is_line(row) or formats.read(row) is not None
    except (Invalid, RecursionError):
        return True


def _flattened(rows: Iterable[Any], depth: int) -> Iterator[Any]:
    for row in rows:
        try:
            inner = _unwrap(row) if depth else None
            yield from [row] if inner is None else _flattened(inner, depth - 1)
        except Invalid as error:
            yield error


def _unwrap(row: Any) -> Iterable[Any] | None:
    if isinstance(row, list):  # A line for each of a callback's posts.
        return row if row and is_log(row[0]) else None
    if not isinstance(row, dict):
        return None
    if (calls := _calls_in(row)) is not None:
        return calls
    if "message" in row and "timestamp" in row and row.keys() <= _FIELDS_OF_AN_EVENT:
        if isinstance(message := streams.decoded(row["message"]), dict):
            return [message]
        if len(row) > 2 and "id" not in row:
            raise NotACall("The event's message is not JSON.")
    if _LISTS_OF_A_PAGE.isdisjoint(row) or not ASKING.isdisjoint(map(fold, row)) or _is_call(row):
        return None
    lists = [name for name in row if name in _LISTS_OF_A_PAGE and isinstance(row[name], list)]
    if lists == ["logEvents"]:
        return map(_message_of, row["logEvents"])
    return row[lists[0]] if len(lists) == 1 and all(isinstance(one, dict) for one in row[lists[0]]) else None


def _calls_in(row: dict[str, Any]) -> Iterable[Any] | None:
    if otlp.is_export(row):
        return otlp.span_rows(row)
    if "scopeSpans" in row or "scopeLogs" in row:  # A large export is read a resource at a time.
        return otlp.span_rows({"resourceSpans": [row], "resourceLogs": [row]})
    return langfuse.unwrap(row) or langsmith.unwrap(row)


def _message_of(event: Any) -> Any:
    message = streams.decoded(event.get("message")) if isinstance(event, dict) else None
    return message if isinstance(message, dict) else NotACall("The event's message is not JSON.")
