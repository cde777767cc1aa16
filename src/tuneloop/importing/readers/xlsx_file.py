"""Excel workbooks, read through openpyxl's public API.

`load_workbook` is not used, even read-only: it keeps every text and a trace of every row in memory, reads a formula
without a result as an empty cell, and unescapes `_x005F_` too early. So the loop over the rows is here.
"""

import re
import sqlite3
import warnings
from collections.abc import Callable, Iterator
from contextlib import closing
from datetime import datetime, time
from decimal import ROUND_HALF_UP, Decimal, localcontext
from functools import cache, lru_cache
from io import BytesIO
from itertools import chain
from pathlib import Path
from typing import IO, Any, NamedTuple
from xml.etree.ElementTree import Element

from openpyxl.cell.read_only import ReadOnlyCell
from openpyxl.reader.excel import ExcelReader
from openpyxl.styles.numbers import is_date_format, is_timedelta_format
from openpyxl.styles.stylesheet import apply_stylesheet
from openpyxl.utils.cell import coordinate_to_tuple
from openpyxl.utils.datetime import from_excel, from_ISO8601
from openpyxl.utils.escape import unescape
from openpyxl.xml.constants import SHARED_STRINGS, SHEET_MAIN_NS

from tuneloop.base.errors import Invalid
from tuneloop.importing.readers import tables
from tuneloop.importing.readers.rows import MAX_ROW_BYTES, ColumnOptions, FileRow, check_expansion, too_large
from tuneloop.importing.readers.xlsx_archive import Archive, children
from tuneloop.importing.shapes.columns import listed

UPLOADED_TEXT_BYTES = 256 * 2**20

_NS = f"{{{SHEET_MAIN_NS}}}"
_PLAIN_FORMAT = re.compile(r"(0{1,99})(?:\.(0{1,99}))?(%?)")
_is_date, _is_duration = lru_cache(is_date_format), lru_cache(is_timedelta_format)


class _Row(NamedTuple):
    number: int
    cells: list[str]
    failed: list[int]  # The columns that show an error, or hold a formula that was never calculated.
    progress: float
    error: Invalid | None = None


class _Workbook:
    """A workbook's sheets and number formats in memory, and its shared strings in `database`."""

    def __init__(self, path: Path, file: IO[bytes], database: sqlite3.Connection) -> None:
        reader = ExcelReader(file, keep_links=False)
        self._archive = reader.archive = Archive(file)
        check_expansion(path.name, path.stat().st_size, sum(part.file_size for part in self._archive.infolist()))
        with warnings.catch_warnings(action="ignore"):
            reader.read_manifest()
            reader.read_workbook()
            apply_stylesheet(self._archive, reader.wb)
            self.sheets = list(reader.parser.find_sheets())
        self._epoch, self._database, blank = reader.wb.epoch, database, reader.wb.create_sheet()
        self._number_format = cache(lambda style: ReadOnlyCell(blank, 1, 1, None, style_id=style).number_format)
        database.execute("CREATE TABLE strings (text)")
        if part := reader.package.find(SHARED_STRINGS):
            with self._archive.open(part.PartName[1:]) as source:
                texts = ([_text(item)] for item in children(source, f"{_NS}sst"))
                database.executemany("INSERT INTO strings VALUES (?)", texts)

    def rows(self, part: str) -> Iterator[_Row]:
        number, size = 0, self._archive.getinfo(part).file_size
        with self._archive.open(part) as source:
            for row in children(source, f"{_NS}sheetData"):
                number = int(float(row.get("r", number + 1)))
                yield self._row(row, number, source.tell() / size)

    def _row(self, row: Element, number: int, progress: float) -> _Row:
        texts, failed, column, size = {}, [], -1, 0
        for cell in row:
            column = coordinate_to_tuple(name)[1] - 1 if (name := cell.get("r")) else column + 1
            texts[column] = text = self._cell(cell)
            if text is None:
                failed.append(column)
            if (size := size + len(text or "")) > MAX_ROW_BYTES:  # Every cell may name the same long text.
                return _Row(number, [], [], progress, too_large())
        filled = {
            column: tables.trimmed(unescape(text).replace("\r\n", "\n")) for column, text in texts.items() if text
        }
        return _Row(number, [filled.get(index, "") for index in range(max(filled, default=-1) + 1)], failed, progress)

    def _cell(self, cell: Element) -> str | None:
        """The cell as text, or None if it shows an error or is a formula without a saved result."""
        data_type, value = cell.get("t", "n"), cell.findtext(f"{_NS}v")
        if data_type == "e" or (not value and data_type != "str" and cell.find(f"{_NS}f") is not None):
            return None
        if data_type == "inlineStr":
            return "".join(map(_text, cell.findall(f"{_NS}is")))
        if not value:
            return ""
        match data_type:
            case "s":
                query = "SELECT text FROM strings WHERE rowid = ?"
                return str(self._database.execute(query, [int(value) + 1]).fetchone()[0])
            case "b":
                return "TRUE" if int(value) else "FALSE"
            case "d":
                return _date(from_ISO8601(value))
            case "n":
                number = float(value) if re.search("[.eE]", value) else int(value)
                return _number(number, self._number_format(int(cell.get("s") or 0)), self._epoch)
        return value


def read(path: Path, options: ColumnOptions, note: Callable[[str], None]) -> Iterator[FileRow]:
    with path.open("rb") as file, closing(_database_for(file)) as database:
        try:
            yield from _read_sheets(_Workbook(path, file, database), options, note, path.name)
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


def _read_sheets(book: _Workbook, options: ColumnOptions, note: Callable[[str], None], name: str) -> Iterator[FileRow]:
    sheets = book.sheets
    skipped: list[Invalid] = []
    for index, (sheet, link) in enumerate(sheets):
        where = f"The sheet {listed([sheet.name])} of {name}" if len(sheets) > 1 else name
        if sheet.state != "visible":
            skipped.append(Invalid(f"{where} is hidden.", "HIDDEN_SHEET"))
            continue
        rows = (row for row in book.rows(link.target) if any(row.cells) or row.failed or row.error)
        top = tables.top_of(rows)
        numbered = [(row.number, row.cells) for row in top]
        if (header := tables.find_header(numbered, options)) is None:
            skipped.append(tables.no_header(numbered, options, where))
            continue
        header.check(options, where, note)
        for row in chain(top, rows):
            if row.number > header.number and (row.failed or row.error or not header.is_filler(row.cells)):
                place = f"row {row.number}" + (f" of {listed([sheet.name])}" if len(sheets) > 1 else "")
                error = row.error or _failed_formula(row, header, options)
                fields = None if error else header.pair(row.cells)
                yield FileRow(row.number, place, (index + row.progress) / len(sheets), fields, error)
    not_empty = [error for error in skipped if error.code != "EMPTY_FILE"]
    if skipped and len(skipped) == len(sheets):
        raise (not_empty or skipped)[0]
    for error in not_empty:
        note(f"A sheet was skipped. {error.message}")


def _failed_formula(row: _Row, header: tables.Header, options: ColumnOptions) -> Invalid | None:
    if not any(column < len(header.names) and options.reads(header.names[column]) for column in row.failed):
        return None
    return Invalid(
        "A formula in the row shows an error or has no saved result. Fix it in the spreadsheet and save again.",
        "BAD_FORMULA",
    )


def _text(item: Element) -> str:
    """A string's plain and styled pieces, without its phonetic hints."""
    return "".join(piece.text or "" for piece in item.findall(f"{_NS}t") + item.findall(f"{_NS}r/{_NS}t"))


def _number(value: float, number_format: str, epoch: datetime) -> str | None:
    """A number as a plain format shows it, or as ISO 8601 under a date's format. None for a date out of range."""
    if _is_date(number_format):
        try:
            return _date(from_excel(value, epoch, _is_duration(number_format)))
        except (OverflowError, ValueError):
            return None
    bare = f"{value:.15g}" if isinstance(value, float) else str(value)
    if not (plain := _PLAIN_FORMAT.fullmatch(number_format)):
        return bare
    digits, decimals, percent = plain.groups("")
    width = len(digits) + (value < 0) + (len(decimals) + 1 if decimals else 0)
    with localcontext(rounding=ROUND_HALF_UP):  # A sheet shows 2.5 as 3, where Python writes 2.
        return f"{Decimal(bare):0{width + len(percent)}.{len(decimals)}{percent or 'f'}}"


def _date(value: Any) -> str:
    return str(value.date() if isinstance(value, datetime) and value.time() == time() else value)
