"""CSV and TSV files."""

import csv
from collections import deque
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from pathlib import Path
from statistics import median
from typing import TextIO

from tuneloop.base.errors import Invalid
from tuneloop.importing.readers import rows, streams, tables
from tuneloop.importing.readers.rows import MAX_ROW_BYTES, ColumnOptions, FileRow, cut_lines, is_comment

# Each broken quote has the lines that it swallowed read again. This keeps the whole of that linear in the file.
_MAX_REREADS = 20


@dataclass(frozen=True, slots=True)
class _Record:
    number: int
    line: int
    cells: list[str]
    error: Invalid | None = None
    follows_an_error: bool = False


class _Lines:
    """A file's lines, of which those of the record in hand can be put back."""

    def __init__(self, file: TextIO) -> None:
        self._file = cut_lines(file, MAX_ROW_BYTES)
        self._read = self._reread = 0
        self._size = 0
        self.held: list[str] = []
        self.put_back: deque[str] = deque()

    def __iter__(self) -> "_Lines":
        return self

    def __next__(self) -> str:
        if self._size > MAX_ROW_BYTES:
            raise csv.Error("too large")
        if self.put_back:
            line = self.put_back.popleft()
        else:
            line = next(self._file)
            self._read += len(line)
        self.held.append(line)
        self._size += len(line)
        return line

    def start_record(self) -> None:
        self.held, self._size = [], 0

    def keep_first_only(self) -> None:
        self._reread += self._size
        if self._reread > _MAX_REREADS * self._read + MAX_ROW_BYTES:
            raise Invalid("The file's quotes do not pair up. Save it again from the program that made it.", "BAD_QUOTE")
        self.put_back.extendleft(reversed(self.held[1:]))
        del self.held[1:]


def read(path: Path, options: ColumnOptions, note: Callable[[str], None]) -> Iterator[FileRow]:
    csv.field_size_limit(MAX_ROW_BYTES)
    with streams.open_text(path) as (file, progress):
        delimiter, header = _find_layout(file, options, path.name)
        header.check(options, path.name, note)
        for record in _records(file, delimiter, len(header.names)):
            if record.number <= header.number or (not record.error and header.is_filler(record.cells)):
                continue
            if len(record.cells) == 1 < len(header.names) and is_comment(record.cells[0]):
                continue
            place = f"row {record.number}" + (f" (line {record.line})" if record.line != record.number else "")
            error = record.error or _ragged_row(record, header)
            fields = None if error else header.pair(record.cells)
            yield FileRow(record.number, place, progress(), fields, error)


def _find_layout(file: TextIO, options: ColumnOptions, name: str) -> tuple[str, tables.Header]:
    """The delimiter that makes a table of most rows; among equals, the best header, and the fewest ragged rows."""
    layouts, seen = [], list[tuple[int, list[str]]]()
    for delimiter in ",;\t|":
        top = tables.top_of(r for r in _records(file, delimiter) if r.error or any(r.cells))
        numbered = [(record.number, record.cells) for record in top]
        seen = max(seen, numbered[:10], key=_usual_width)
        if header := tables.find_header(numbered, options):
            below = [record for record in top if record.number > header.number]
            even = sum(len(record.cells) == len(header.names) for record in below)
            is_table = len(header.names) > 1 and 2 * even >= len(below)
            ragged = sum(bool(_ragged_row(record, header)) for record in below)
            layouts.append(((is_table, header.rank, len(header.names), even - len(below), -ragged), delimiter, header))
    if not layouts:
        if any("\0" in cell for _, cells in seen for cell in cells):
            raise rows.not_utf8(name)
        raise tables.no_header(seen, options, name)
    return max(layouts, key=lambda layout: layout[0])[1:]


def _usual_width(numbered: list[tuple[int, list[str]]]) -> float:
    return median(len(cells) for _, cells in numbered) if numbered else -1


def _records(file: TextIO, delimiter: str, width: int = 0) -> Iterator[_Record]:
    """The file's records from its start, numbered as a spreadsheet numbers them."""
    lines = _Lines(file)
    reader = csv.reader(lines, delimiter=delimiter, strict=True, skipinitialspace=True)
    number, line = 0, 1
    while True:
        number += 1
        lines.start_record()
        follows_an_error, error = bool(lines.put_back), None
        try:
            cells = next(reader)
            if delimiter == "\t" and _are_whole_rows(lines.held, width):
                raise csv.Error("two stray quotes")
        except StopIteration:
            return
        except csv.Error:
            lines.keep_first_only()
            cells, error = _split_again(lines.held[0], delimiter)
        if len(lines.held[0]) > MAX_ROW_BYTES:
            cells, error = [], rows.too_large()
        elif len(cells) > tables.MAX_COLUMNS:
            cells, error = [], tables.too_wide()
        yield _Record(number, line, [tables.trimmed(cell) for cell in cells], error, follows_an_error)
        line += len(lines.held)


def _are_whole_rows(lines: list[str], width: int) -> bool:
    """Whether the lines of a quoted cell are rows by themselves. Text holds tabs only at the start of a line."""
    filled = [line for line in lines if line.strip()]
    return len(filled) > 1 < width and all(line.count("\t") == width - 1 and line[0] != "\t" for line in filled)


def _split_again(line: str, delimiter: str) -> tuple[list[str], Invalid | None]:
    """A line whose quotes break the rules of CSV. Many programs write TSV without such rules."""
    if delimiter == "\t":
        return line.split("\t"), None
    return [], Invalid(
        'A quote is not closed, or text follows it. Put the whole cell in quotes, and double each quote inside ("").',
        "BAD_QUOTE",
    )


def _ragged_row(record: _Record, header: tables.Header) -> Invalid | None:
    if any(record.cells[len(header.names) :]):
        return Invalid(
            f"The row has more cells than the header's {len(header.names)}. Put a cell that holds the separator in "
            "quotes.",
            "RAGGED_ROW",
        )
    if record.follows_an_error and len(record.cells) < len(header.names):
        return Invalid("The row seems to be part of a cell whose quote, further up, is broken.", "RAGGED_ROW")
    return None
