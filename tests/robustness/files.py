"""Files of each type that can be imported, as bytes."""

import csv
import io
import json
import zipfile
from datetime import datetime

import pyarrow
import xlsxwriter
from pyarrow import parquet

SHEET, STRINGS, STYLES = "xl/worksheets/sheet1.xml", "xl/sharedStrings.xml", "xl/styles.xml"


def as_table(rows, delimiter=","):
    rows = [row for row in rows if isinstance(row, dict)]
    names, file = list(dict.fromkeys(name for row in rows for name in row)), io.StringIO()
    cells = [[c if isinstance(c := row.get(name, ""), str) else json.dumps(c) for name in names] for row in rows]
    csv.writer(file, delimiter=delimiter).writerows([names, *cells])
    return file.getvalue().encode(errors="surrogatepass")


def as_parquet(table, **options):
    parquet.write_table(
        table if isinstance(table, pyarrow.Table) else pyarrow.table(table), file := io.BytesIO(), **options
    )
    return file.getvalue()


def workbook_parts():
    """By name, the XML of a workbook that has a cell of every kind."""
    with xlsxwriter.Workbook(file := io.BytesIO(), {"in_memory": True}) as book:
        book.set_properties({"created": datetime(2026, 1, 1)})
        sheet, _ = book.add_worksheet(), book.add_worksheet().hide()
        sheet.write_column(0, 0, ["question", "When?", "How much?", "Is it?", "The sum?", "Who?"])
        sheet.write(0, 1, "answer")
        sheet.write_datetime(1, 1, datetime(2026, 1, 2), book.add_format({"num_format": "yyyy-mm-dd"}))
        sheet.write_number(2, 1, 0.5, book.add_format({"num_format": "000.0%"}))
        sheet.write_boolean(3, 1, True)
        sheet.write_formula(4, 1, "=1+1", value=2)
        sheet.write_rich_string(5, 1, "A ", book.add_format({"bold": True}), "walrus")
    with zipfile.ZipFile(file) as archive:
        return {name: archive.read(name) for name in archive.namelist()}


def zipped(parts):
    """A part is bytes, or a list of pieces."""
    with zipfile.ZipFile(file := io.BytesIO(), "w", zipfile.ZIP_DEFLATED, compresslevel=1) as archive:
        for name, content in parts.items():
            with archive.open(name, "w") as part:
                part.writelines([content] if isinstance(content, bytes) else content)
    return file.getvalue()
