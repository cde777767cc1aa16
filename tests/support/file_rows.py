"""Imports rows the way a file is, and makes rows that differ only in a redacted value."""

import io

from rich.console import Console

from tuneloop.cli.connection import ServerConnection
from tuneloop.cli.import_file import send_rows
from tuneloop.importing.readers.rows import FileRow


def send(server, rows, slug="support", good=False):
    """How many rows were imported, and how many were present."""
    in_file = [FileRow(number, f"line {number}", 1, row) for number, row in enumerate(rows, 1)]
    connection, console = ServerConnection(server.url, server.key), Console(file=io.StringIO())
    summary = send_rows(connection, slug, "rows.jsonl", in_file, good=good, console=console)
    assert not summary.refused, summary.causes
    return summary.imported, summary.already_present


def about_hosts(numbers, answer="yes"):
    return [{"question": f"Is 10.1.{number // 250}.{number % 250 + 1} ours?", "answer": answer} for number in numbers]
