"""Groups a file's rows into calls, and gives each row an ID that it keeps when the file is sent again."""

import hashlib
import hmac
import json
import os
import sqlite3
from collections.abc import Iterable, Iterator
from contextlib import closing
from dataclasses import dataclass

from tuneloop.base import strict_json
from tuneloop.base.errors import Invalid
from tuneloop.importing.readers.rows import MAX_ROW_VALUES, FileRow
from tuneloop.importing.shapes.parser import ParsedRow, parse_rows
from tuneloop.samples.schema_0001.rows import look_of

# Well below the API's limits, so that no call holds the write lock for long.
BATCH_ROWS = 1000
BATCH_BYTES = 4 * 2**20
_SALT = os.urandom(16)


@dataclass(frozen=True)
class Batch:
    """One call's rows with their IDs, and the rows among them that could not be read."""

    rows: list[FileRow]
    row_ids: list[str]
    unreadable: list[FileRow]
    progress: float


def batches(rows: Iterable[FileRow]) -> Iterator[Batch]:
    # The count of each row's copies grows with the file, so it is kept in a temporary database. The console's
    # import resumes this generator on any thread of its pool.
    with closing(sqlite3.connect("", check_same_thread=False)) as seen:
        seen.execute("CREATE TABLE copies (digest PRIMARY KEY, count) WITHOUT ROWID")
        for group in groups(rows):
            readable = [row for row in group if not row.error]
            row_ids = [_row_id(seen, example) for example in parse_rows([row.fields for row in readable])]
            yield Batch(readable, row_ids, [row for row in group if row.error], group[-1].progress)


def groups(rows: Iterable[FileRow]) -> Iterator[list[FileRow]]:
    """Groups rows within the limits of a call: in rows, bytes and JSON values."""
    group: list[FileRow] = []
    size = values = 0
    try:
        for row in rows:
            text = strict_json.dump(row.fields)
            its_values = strict_json.values_upper_bound(text)
            if group and values + its_values > MAX_ROW_VALUES:
                yield group
                group, size, values = [], 0, 0
            group.append(row)
            size, values = size + len(text.encode()), values + its_values
            if len(group) == BATCH_ROWS or size >= BATCH_BYTES:
                yield group
                group, size, values = [], 0, 0
    except Invalid:
        if group:
            yield group  # A file that breaks off does not lose the rows before the break.
        raise
    if group:
        yield group


def _row_id(seen: sqlite3.Connection, example: ParsedRow | Invalid) -> str:
    """What the row says, and which copy of that it is. Neither moves when other rows or columns come and go.

    The ID that it had under schema 0001 follows. The server stores only a keyed digest of the first.
    """
    if isinstance(example, Invalid):
        return _numbered(seen, "unreadable")
    said = json.dumps([example.prompt.to_json(), example.answer.to_json(), example.conversation_id], sort_keys=True)
    # Personalised, since a row with nothing redacted would otherwise be counted twice under one digest.
    digest = hashlib.blake2b(said.encode(), digest_size=16, person=b"row").hexdigest()
    look = look_of(example.prompt, example.answer, example.conversation_id)
    return f"{_numbered(seen, digest)}/{_numbered(seen, look)}"


def _numbered(seen: sqlite3.Connection, digest: str) -> str:
    """`digest`, followed by how many times it has been seen."""
    # The temporary database may spill to disk, so it is not given the digest itself.
    salted = hmac.digest(_SALT, digest.encode(), "sha256")[:16]
    counted = "INSERT INTO copies VALUES (?, 1) ON CONFLICT DO UPDATE SET count = count + 1 RETURNING count"
    return f"{digest}-{seen.execute(counted, (salted,)).fetchone()[0]}"
