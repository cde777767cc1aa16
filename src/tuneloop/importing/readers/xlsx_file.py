"""Excel workbooks.

openpyxl reads the workbook's parts and cells. Its own loop over them keeps every text and a trace of every row in
memory, even when read-only, so the loop is here and the texts wait in a database of their own.
"""

import re
import sqlite3
import warnings
from collections.abc import Callable, Iterator
from contextlib import closing
from dataclasses import dataclass
from datetime import datetime, time
from decimal import ROUND_HALF_UP, Decimal, localcontext
from io import BytesIO
from itertools import chain
from pathlib import Path
from typing import IO, Any
from xml.etree.ElementTree import Element

from openpyxl.reader.excel import ExcelReader
from openpyxl.styles.numbers import BUILTIN_FORMATS, BUILTIN_FORMATS_MAX_SIZE
from openpyxl.styles.stylesheet import apply_stylesheet
from openpyxl.utils.escape import unescape
from openpyxl.worksheet._reader import WorkSheetParser
from openpyxl.xml.constants import SHARED_STRINGS, SHEET_MAIN_NS

from tuneloop.base.errors import Invalid
from tuneloop.importing.readers import tables
from tuneloop.importing.readers.rows import MAX_ROW_BYTES, ColumnOptions, FileRow, check_expansion, too_large
from tuneloop.importing.readers.xlsx_parts import Archive, children
from tuneloop.importing.shapes.columns import listed

UPLOADED_TEXT_BYTES = 256 * 2**20

_NS = f"{{{SHEET_MAIN_NS}}}"
_PLAIN_FORMAT = re.compile(r"(0{1,99})(?:\.(0{1,99}))?(%?)")


@dataclass(frozen=True, slots=True)
class _Row:
    number: int
    cells: list[str]
    failed: list[int]  # The columns that show an error, or hold a formula that was never worked out.
    progress: float
    error: Invalid | None = None


class _Book(ExcelReader):  # type: ignore[misc]
    """Everything of a workbook but its cells."""

    def __init__(self, file: IO[bytes], name: str, size: int) -> None:
        super().__init__(file, keep_links=False)
        self.archive = Archive(file)
        check_expansion(name, size, self.archive.expanded_bytes)
        with warnings.catch_warnings(action="ignore"):
            self.read_manifest()
            self.read_workbook()
            apply_stylesheet(self.archive, self.wb)
            self.sheets = list(self.parser.find_sheets())


class _SharedStrings:
    def __init__(self, book: _Book, database: sqlite3.Connection) -> None:
        self._database = database
        self.room = 0  # For the row in hand, whose every cell may name the same long text.
        database.execute("CREATE TABLE strings (text)")
        if part := book.package.find(SHARED_STRINGS):
            with book.archive.open(part.PartName[1:]) as source:
                database.executemany("INSERT INTO strings VALUES (?)", map(self._text, children(source, f"{_NS}sst")))

    @staticmethod
    def _text(item: Element) -> tuple[str]:
        return ("".join(piece.text or "" for piece in item.findall(f"{_NS}t") + item.findall(f"{_NS}r/{_NS}t")),)

    def __getitem__(self, index: int) -> str:
        if self.room < 0:
            return ""
        text = str(self._database.execute("SELECT text FROM strings WHERE rowid = ?", (index + 1,)).fetchone()[0])
        self.room -= len(text)
        return text


def read(path: Path, naming: ColumnOptions, note: Callable[[str], None]) -> Iterator[FileRow]:
    with path.open("rb") as file, closing(_database_for(file)) as database:
        try:
            book = _Book(file, path.name, path.stat().st_size)
            yield from _read_sheets(book, _SharedStrings(book, database), naming, note, path.name)
        except Invalid:
            raise
        except Exception as error:  # openpyxl checks little, so damage can surface as any error.
            if getattr(error, "sqlite_errorcode", None) == sqlite3.SQLITE_FULL:
                message = f"{path.name} holds more text than there is room for. Split it, or save it as CSV."
                raise Invalid(message, "TOO_LARGE") from None
            raise Invalid(
                f"{path.name} is damaged, has a password, or is not an xlsx workbook. Save it again as xlsx or CSV.",
                "UNREADABLE_FILE",
            ) from None


def _database_for(file: IO[bytes]) -> sqlite3.Connection:
    """A temporary file, unless the workbook is only in memory: its text is not redacted, and must stay off the disk."""
    uploaded = isinstance(file, BytesIO)
    # An upload's rows are asked for by one thread after another.
    database = sqlite3.connect(":memory:" if uploaded else "", check_same_thread=False)
    if uploaded:
        database.executescript(f"PRAGMA page_size=4096; PRAGMA max_page_count={UPLOADED_TEXT_BYTES // 4096}")
    return database


def _read_sheets(
    book: _Book, strings: _SharedStrings, naming: ColumnOptions, note: Callable[[str], None], name: str
) -> Iterator[FileRow]:
    sheets = book.sheets
    skipped: list[Invalid] = []
    for index, (sheet, link) in enumerate(sheets):
        where = f"The sheet {listed([sheet.name])} of {name}" if len(sheets) > 1 else name
        if sheet.state != "visible":
            skipped.append(Invalid(f"{where} is hidden.", "HIDDEN_SHEET"))
            continue
        rows = (row for row in _read_cells(book, strings, link.target) if any(row.cells) or row.failed or row.error)
        top = tables.top_of(rows)
        numbered = [(row.number, row.cells) for row in top]
        if (header := tables.find_header(numbered, naming)) is None:
            skipped.append(tables.no_header(numbered, naming, where))
            continue
        header.check(naming, where, note)
        for row in chain(top, rows):
            if row.number > header.number and (row.failed or row.error or not header.is_filler(row.cells)):
                place = f"row {row.number}" + (f" of {listed([sheet.name])}" if len(sheets) > 1 else "")
                error = row.error or _failed_formula(row, header, naming)
                fields = None if error else header.pair(row.cells)
                yield FileRow(row.number, place, (index + row.progress) / len(sheets), fields, error)
    worth_saying = [error for error in skipped if error.code != "EMPTY_FILE"]
    if skipped and len(skipped) == len(sheets):
        raise (worth_saying or skipped)[0]
    for error in worth_saying:
        note(f"A sheet was skipped. {error.message}")


def _failed_formula(row: _Row, header: tables.Header, naming: ColumnOptions) -> Invalid | None:
    if not any(column < len(header.names) and naming.reads(header.names[column]) for column in row.failed):
        return None
    return Invalid(
        "A formula in the row shows an error or has no saved result. Fix it in the spreadsheet and save again.",
        "BAD_FORMULA",
    )


def _read_cells(book: _Book, strings: _SharedStrings, part: str) -> Iterator[_Row]:
    workbook, size = book.wb, book.archive.getinfo(part).file_size
    formats = [
        BUILTIN_FORMATS.get(style.numFmtId, "")
        if style.numFmtId < BUILTIN_FORMATS_MAX_SIZE
        else workbook._number_formats[style.numFmtId - BUILTIN_FORMATS_MAX_SIZE]
        for style in workbook._cell_styles
    ]
    parser = WorkSheetParser(None, strings, True, workbook.epoch, workbook._date_formats, workbook._timedelta_formats)
    with book.archive.open(part) as source:
        for element in children(source, f"{_NS}sheetData"):
            strings.room = MAX_ROW_BYTES
            with warnings.catch_warnings(action="ignore"):
                number, parsed = parser.parse_row(element)
            parser.row_dimensions.clear()
            if strings.room < 0:
                yield _Row(number, [], [], source.tell() / size, too_large())
                continue
            texts, failed = {}, []
            for cell, xml in zip(parsed, element, strict=True):
                if cell["data_type"] == "e" or _lacks_its_result(xml):
                    failed.append(cell["column"] - 1)
                elif cell["value"] is not None:
                    texts[cell["column"] - 1] = _as_shown(cell["value"], formats[cell["style_id"] or 0])
            cells = [texts.get(column, "") for column in range(max(texts, default=-1) + 1)]
            yield _Row(number, cells, failed, source.tell() / size)


def _lacks_its_result(cell: Element) -> bool:
    return cell.find(f"{_NS}f") is not None and not cell.findtext(f"{_NS}v") and cell.get("t") != "str"


def _as_shown(value: Any, number_format: str) -> str:
    """A cell as text: plain numbers as the sheet shows them, and dates as ISO 8601 whatever the locale."""
    match value:
        case str():
            return tables.trimmed(unescape(value).replace("\r\n", "\n"))
        case bool():
            return str(value).upper()
        case int() | float() if plain := _PLAIN_FORMAT.fullmatch(number_format):
            digits, decimals, percent = plain.groups("")
            width = len(digits) + (value < 0) + (len(decimals) + 1 if decimals else 0)
            exact = Decimal(f"{value:.15g}" if isinstance(value, float) else value)
            with localcontext(rounding=ROUND_HALF_UP):  # A sheet shows 2.5 as 3, where Python writes 2.
                return f"{exact:0{width + len(percent)}.{len(decimals)}{percent or 'f'}}"
        case float():
            return f"{value:.15g}"
        case datetime() if value.time() == time():
            return value.date().isoformat()
    return str(value)
