"""The rows of files as JSON that the import takes, one at a time, whatever the files' types and sizes."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress
from dataclasses import replace
from functools import cache, partial
from itertools import accumulate
from pathlib import Path
from typing import Any

from tuneloop.base import strict_json
from tuneloop.base.errors import Invalid
from tuneloop.importing.logs import batch_join, envelopes
from tuneloop.importing.readers import csv_file, json_file, protobuf_file, streams
from tuneloop.importing.readers.rows import MAX_ROW_BYTES, ColumnOptions, FileRow, check_values, not_utf8, too_large
from tuneloop.importing.shapes import labels
from tuneloop.importing.shapes.columns import VERDICT, fold
from tuneloop.importing.shapes.parser import ParsedRow, parse_rows

Note = Callable[[str], None]

_TYPE_OF_EXTENSION = {".jsonl": "json", ".ndjson": "json", ".json": "json", ".csv": "csv", ".tsv": "csv", ".pb": "pb"}
_COMPRESSED_TYPES = {".xlsx": "xlsx", ".xlsm": "xlsx", ".parquet": "parquet"}
_MAX_FILES_NAMED = 10


def read_rows(
    path: Path,
    question: str | None = None,
    answer: str | None = None,
    system: str | None = None,
    note: Note = lambda _: None,
) -> Iterator[FileRow]:
    return read_files([path], ColumnOptions(question, answer, system), note)


def read_files(files: Sequence[Path], options: ColumnOptions, note: Note) -> Iterator[FileRow]:
    """A row that cannot be read comes with its error. Errors of whole files are raised after the last row.

    `note` is told what else a person should know, such as that a sheet was skipped.
    """
    faults = []
    for row in all_rows(files, options, note):
        if row.error and not row.number:
            faults.append(row.error)
        else:
            yield sendable(row)
    if faults:
        sentences = [fault.message for fault in faults[:_MAX_FILES_NAMED]]
        if len(files) > 1:
            sentences.insert(0, f"Of {len(files):,} files, {len(faults):,} could not be read to the end.")
        raise Invalid(" ".join(sentences), faults[0].code)


def all_rows(files: Sequence[Path], options: ColumnOptions, note: Note) -> Iterator[FileRow]:
    """A row for each call of an envelope or a batch. An error of a whole file comes as a row numbered 0."""
    note = cache(note)  # A batch's files are read again.
    if len(files) == 1:
        return batch_join.joined([batch_join.RowSource(str(files[0]), partial(_rows_of, files[0], options, note))])
    ends = list(accumulate(map(_size_of, files), initial=0))
    names_differ = len({path.name for path in files}) == len(files)

    def rows_among_others(index: int) -> Iterator[FileRow]:
        path, start, size = files[index], ends[index], ends[index + 1] - ends[index]
        name = path.name if names_differ else str(path)
        for row in _rows_of(path, options, note):
            place, progress = f"{row.place} of {name}" if row.number else name, (start + row.progress * size) / ends[-1]
            yield FileRow(row.number, place, progress, row.fields, row.error, row.part)

    return batch_join.joined([batch_join.RowSource(str(f), partial(rows_among_others, n)) for n, f in enumerate(files)])


def sendable(row: FileRow) -> FileRow:
    """One row past the limits of a body would have the whole body refused, so each is held to them here."""
    try:
        return row if row.error else replace(row, fields=_as_sent(row.fields))
    except Invalid as error:
        return replace(row, fields=None, error=error)


def type_to_read(path: Path) -> str | None:
    extension = streams.type_of(path)
    if extension in _COMPRESSED_TYPES:
        return None if streams.is_gzipped(path) else _COMPRESSED_TYPES[extension]
    if extension in _TYPE_OF_EXTENSION:
        return _TYPE_OF_EXTENSION[extension]
    # Logs are often named so, and also once they are rotated: app.log.1, app.log.2.gz.
    may_be_a_log = extension == ".txt" or streams.is_gzipped(path) or ".log." in f"{path.name.lower()}."
    is_rotated = ".jsonl." in path.name.lower()
    return "json" if (may_be_a_log or is_rotated) and json_file.has_json_lines(path) else None


def _rows_of(path: Path, options: ColumnOptions, note: Note) -> Iterator[FileRow]:
    # One call's rows cannot tell this: in a file that is sorted by class, the first calls hold only 0 and 1.
    on_a_scale = cache(lambda: labels.are_a_scale(_labels_of_file(path, options)))
    has_options = options != ColumnOptions()
    try:
        if path.exists() and not path.is_file():
            raise Invalid(f"{path} is not a file that can be read.", "UNREADABLE_FILE")
        for row in _opened(path, options, note):
            try:
                if has_options and not row.error:
                    row = replace(row, fields=options.apply(row.fields))
                if any(map(labels.as_number, _labels(row.fields))) and on_a_scale() and _has_verdict(row.fields):
                    raise labels.on_a_scale()
            except Invalid as error:
                row = replace(row, fields=None, error=error)
            yield row
        return
    except Invalid as error:
        fault = error
    except UnicodeDecodeError:
        fault = not_utf8(path.name)
    except OSError as error:
        fault = Invalid(f"{path} cannot be read: {error.strerror}.", "UNREADABLE_FILE")
    yield FileRow(0, path.name, 1, error=fault)


def _opened(path: Path, options: ColumnOptions, note: Note) -> Iterator[FileRow]:
    for row in _read(path, options, note):
        if options.question and isinstance(row.fields, dict) and any(map(options.asks, row.fields)):
            yield row  # Whatever else it holds, the person has said that this is the row.
        else:
            yield from envelopes.opened(row)


def _read(path: Path, options: ColumnOptions, note: Note) -> Iterator[FileRow]:
    # The libraries for workbooks and Parquet are slow to load and large, so they wait until they are needed.
    match type_to_read(path):
        case "json":
            return json_file.read(path, options)
        case "csv":
            return csv_file.read(path, options, note)
        case "pb":
            return protobuf_file.read(path)
        case "xlsx":
            from tuneloop.importing.readers import xlsx_file

            return xlsx_file.read(path, options, note)
        case "parquet":
            from tuneloop.importing.readers import parquet_file

            return parquet_file.read(path, options)
    raise Invalid(
        f"{path.name} is not of a type that can be imported. Save it as .jsonl, .json, .csv, .tsv, .xlsx or .parquet.",
        "UNKNOWN_FILE_TYPE",
    )


def _size_of(path: Path) -> int:
    with suppress(OSError):
        return path.stat().st_size + 1
    return 1


def _labels(fields: Any) -> list[Any]:
    if not isinstance(fields, dict):
        return []
    return [cell for name, cell in fields.items() if fold(name) in VERDICT and not isinstance(cell, list | dict)]


def _labels_of_file(path: Path, options: ColumnOptions) -> Iterator[Any]:
    with suppress(Invalid, UnicodeDecodeError):  # The reading proper reports these when it gets there.
        for row in _opened(path, options, lambda _: None):
            yield from _labels(row.fields)


def _has_verdict(fields: Any) -> bool:
    (example,) = parse_rows([_as_sent(fields)], keep_broken=True)
    return isinstance(example, ParsedRow) and example.verdict is not None


def _as_sent(fields: Any) -> Any:
    try:
        body = strict_json.dump_storable({"rows": [fields]})
    except RecursionError:
        raise Invalid("The row is nested too deeply.", "TOO_DEEP") from None
    if len(body.encode()) > MAX_ROW_BYTES:
        raise too_large()
    check_values(body)
    return strict_json.parse(body, "The row")["rows"][0]
