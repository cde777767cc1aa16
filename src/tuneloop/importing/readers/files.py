"""A file's rows as JSON that the import takes, one at a time, whatever the file's type and size."""

from collections.abc import Callable, Iterator
from contextlib import suppress
from dataclasses import replace
from functools import cache
from pathlib import Path
from typing import Any

from tuneloop.base import strict_json
from tuneloop.base.errors import Invalid
from tuneloop.importing.readers import csv_file, json_file
from tuneloop.importing.readers.rows import MAX_ROW_BYTES, ColumnOptions, FileRow, check_values, not_utf8, too_large
from tuneloop.importing.shapes import labels
from tuneloop.importing.shapes.columns import VERDICT, Columns
from tuneloop.importing.shapes.parser import ParsedRow, parse_rows


def read_rows(
    path: Path,
    question: str | None = None,
    answer: str | None = None,
    system: str | None = None,
    note: Callable[[str], None] = lambda _: None,
) -> Iterator[FileRow]:
    """A row that cannot be read comes with its error. An error of the whole file is raised, possibly after some rows.

    `note` is told what else a person should know, such as that a sheet was skipped.
    """
    options = ColumnOptions(question, answer, system)
    # One call's rows cannot tell this: in a file that is sorted by class, the first calls hold only 0 and 1.
    on_a_scale = cache(lambda: labels.are_a_scale(_labels_of_file(path, options)))
    try:
        if path.exists() and not path.is_file():
            raise Invalid(f"{path} is not a file. Name one file to import.", "UNREADABLE_FILE")
        for row in _read(path, options, note):
            try:
                fields = None if row.error else _sendable(options.apply(row.fields))
                if any(map(labels.as_number, _labels(fields))) and on_a_scale() and _has_verdict(fields):
                    raise labels.on_a_scale()
                yield replace(row, fields=fields)
            except Invalid as error:
                yield replace(row, fields=None, error=error)
    except UnicodeDecodeError:
        raise not_utf8(path.name) from None
    except OSError as error:
        raise Invalid(f"{path} cannot be read: {error.strerror}.", "UNREADABLE_FILE") from None


def _read(path: Path, options: ColumnOptions, note: Callable[[str], None]) -> Iterator[FileRow]:
    # The libraries for workbooks and Parquet are slow to load and large, so they wait until they are needed.
    match path.suffix.lower():
        case ".jsonl" | ".ndjson" | ".json":
            return json_file.read(path, options)
        case ".csv" | ".tsv":
            return csv_file.read(path, options, note)
        case ".xlsx" | ".xlsm":
            from tuneloop.importing.readers import xlsx_file

            return xlsx_file.read(path, options, note)
        case ".parquet":
            from tuneloop.importing.readers import parquet_file

            return parquet_file.read(path, options)
    raise Invalid(
        f"{path.name} is not of a type that can be imported. Save it as .jsonl, .json, .csv, .tsv, .xlsx or .parquet.",
        "UNKNOWN_FILE_TYPE",
    )


def _labels(fields: Any) -> list[Any]:
    return Columns(fields).all(*VERDICT) if isinstance(fields, dict) else []


def _labels_of_file(path: Path, options: ColumnOptions) -> Iterator[Any]:
    with suppress(Invalid, UnicodeDecodeError):  # The reading proper reports these when it gets there.
        for row in _read(path, options, lambda _: None):
            yield from _labels(row.fields)


def _has_verdict(fields: Any) -> bool:
    (example,) = parse_rows([fields])
    return isinstance(example, ParsedRow) and example.verdict is not None


def _sendable(fields: Any) -> Any:
    """One row past the limits of a body would have the whole body refused, so each is held to them here."""
    try:
        body = strict_json.dump_storable({"rows": [fields]})
    except RecursionError:
        raise Invalid("The row is nested too deeply.", "TOO_DEEP") from None
    if len(body.encode()) > MAX_ROW_BYTES:
        raise too_large()
    check_values(body)
    return strict_json.parse(body, "The row")["rows"][0]
