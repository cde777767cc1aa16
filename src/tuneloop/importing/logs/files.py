"""The calls in some files, for work that needs no server."""

from collections.abc import Iterator, Sequence
from pathlib import Path

from tuneloop.base.errors import Invalid
from tuneloop.importing.readers.files import read_rows
from tuneloop.importing.readers.rows import FileRow
from tuneloop.importing.shapes.parser import ParsedRow, parse_rows


def read_calls(paths: Sequence[Path]) -> Iterator[tuple[FileRow, ParsedRow | Invalid]]:
    """Each row with what it says, or why it is not read. Unlike an import, it gives calls whose answer is broken.

    A call that is logged again comes as an error with the code `LOGGED_TWICE`.
    """
    for path in paths:
        for row in read_rows(path):
            yield row, row.error or parse_rows([row.fields])[0]
