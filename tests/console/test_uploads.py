import io
import json
import tempfile

import openpyxl
import psutil
import pyarrow
import pytest
import xlsxwriter
from pyarrow import parquet

from tests.console.visiting import Session
from tests.support.logged_calls import batch_request, batch_result, write
from tests.support.samples import error_of
from tuneloop.base import http
from tuneloop.console.uploads import Upload
from tuneloop.importing.readers import xlsx_file
from tuneloop.importing.readers.files import read_rows

ROWS = [{"question": f"Mail ana@example.com about {number}", "answer": "007"} for number in range(3)]


def as_file(suffix):
    file = io.BytesIO()
    if suffix == "xlsx":
        book = openpyxl.Workbook()
        for cells in (list(ROWS[0]), *(list(row.values()) for row in ROWS)):
            book.active.append(cells)
        book.save(file)
    elif suffix == "parquet":
        parquet.write_table(pyarrow.Table.from_pylist(ROWS), file)
    elif suffix == "csv":
        file.write(
            "\ufeffQuestion;Answer\r\n".encode() + "".join(f"{row['question']};007\r\n" for row in ROWS).encode()
        )
    else:
        file.write("\n".join(map(json.dumps, ROWS)).encode())
    return file.getvalue()


@pytest.fixture
def session(server):
    server.pipeline()
    return Session(server)


@pytest.mark.slow
def test_every_type_is_read_from_memory_and_makes_the_samples_of_the_command(server, session, tmp_path, monkeypatch):
    (scratch := tmp_path / "scratch").mkdir()
    monkeypatch.setattr(tempfile, "tempdir", str(scratch))
    files = {f"rows.{suffix}": as_file(suffix) for suffix in ("csv", "jsonl", "xlsx", "parquet")}
    (tmp_path / "rows.csv").write_bytes(files["rows.csv"])
    assert server.cli("import", "support", tmp_path / "rows.csv").returncode == 0
    for name, content in files.items():
        preview = session.request("POST", "/pipelines/support/import/preview", content, params={"name": name}).text
        assert "[redacted:email]" in preview and "ana@" not in preview and ">007<" in preview
        assert "Already present, and not copied: 3." in session.upload("support", name, content, good="yes")[-1]["html"]
    assert server.loop.stats()["feedback"]["good"] == server.loop.stats()["traces"] == 3
    assert not server.holds("ana@example.com") and not list(scratch.iterdir())


def test_an_import_reports_progress_refusals_and_where_a_file_breaks_off(server, session):
    rows = [{"question": f"Question {number}", "answer": "So."} for number in range(1500)]
    content = json.dumps([*rows[:1200], {"text": "Prose."}, *rows[1200:]])[:-20]
    *progress, outcome = session.upload("support", "rows.json", content.encode())
    assert [line["rows"] for line in progress] == [1000, 1500]
    assert 0 < progress[0]["progress"] <= progress[1]["progress"] <= 1
    for sentence in ("Imported 1,499 samples", "Refused: row 1201.", "rows.json is not valid JSON"):
        assert sentence in outcome["html"]
    assert server.loop.stats()["traces"] == 1499


def test_a_file_past_the_limit_is_pointed_to_the_command(session, monkeypatch):
    monkeypatch.setattr(http, "MAX_BODY_BYTES", 100)
    reply = session.request("POST", "/pipelines/support/import", b"x" * 101, params={"name": "rows.csv"})
    assert error_of(reply) == (413, "TOO_LARGE") and "`tuneloop import`" in reply.text


def workbook_of_many_texts():
    """More than SQLite would keep in memory by itself."""
    with xlsxwriter.Workbook(file := io.BytesIO(), {"in_memory": True}) as book:
        sheet = book.add_worksheet()
        sheet.write_row(0, 0, ["question", "answer"])
        for number in range(1, 301):
            sheet.write_row(number, 0, [f"Mail ana@example.com about {number}. " * 600, "007"])
    return file.getvalue()


def test_reading_a_large_workbook_writes_nothing():
    upload, process = Upload("rows.xlsx", workbook_of_many_texts()), psutil.Process()
    before = process.io_counters().write_chars
    assert len(list(read_rows(upload))) == 300
    assert process.io_counters().write_chars - before < 2**20


def test_a_workbook_with_more_text_than_memory_is_kept_for_is_refused(session, monkeypatch):
    monkeypatch.setattr(xlsx_file, "UPLOADED_TEXT_BYTES", 2**20)
    assert (
        "more text than there is room for" in session.upload("support", "a.xlsx", workbook_of_many_texts())[-1]["html"]
    )


def test_several_files_are_dropped_together(server, session, tmp_path):
    requests = write(tmp_path / "in.jsonl.gz", batch_request("a", "Where is A1?")).read_bytes()
    results = write(tmp_path / "out.jsonl", batch_result("a", "shipping")).read_bytes()
    params = {"name": ["in.jsonl.gz", "out.jsonl"], "size": len(requests)}
    assert (
        "Imported 1 sample"
        in session.request("POST", "/pipelines/support/import", requests + results, params=params).text
    )
    assert [sample["completion"] for sample in server.loop.list_traces()["traces"]] == ["shipping"]
