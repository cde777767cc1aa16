"""Groups a file's rows into calls, and gives each row an ID that it keeps when the file is sent again."""

import hashlib
import json
from collections.abc import Iterable, Iterator
from contextlib import closing
from dataclasses import dataclass

from tuneloop.base import strict_json
from tuneloop.base.errors import Invalid
from tuneloop.importing.copies import Copies
from tuneloop.importing.logs import identity
from tuneloop.importing.logs.call import NotACall
from tuneloop.importing.readers.rows import MAX_ROW_VALUES, FileRow
from tuneloop.importing.shapes.parser import ParsedRow, parse_rows, parse_table_row
from tuneloop.samples.schema_0001.rows import look_of

# Well below the API's limits, so that no call holds the write lock for long.
BATCH_ROWS = 1000
BATCH_BYTES = 4 * 2**20


@dataclass(frozen=True)
class Batch:
    """One call's rows with their IDs, and the rows among them that could not be read."""

    rows: list[FileRow]
    row_ids: list[str]
    unreadable: list[FileRow]
    progress: float
    skipped: int  # Rows that were seen to be no calls before they were parsed.


def batches(rows: Iterable[FileRow]) -> Iterator[Batch]:
    with closing(Copies()) as seen:
        for group in groups(rows):
            readable = [row for row in group if not row.error]
            examples = zip(readable, parse_rows([row.fields for row in readable]), strict=True)
            row_ids = [_row_id(seen, _as_first_imported(row, example)) for row, example in examples]
            unreadable = [row for row in group if row.error and not isinstance(row.error, NotACall)]
            yield Batch(readable, row_ids, unreadable, group[-1].progress, len(group) - len(readable) - len(unreadable))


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


def _as_first_imported(row: FileRow, example: ParsedRow | Invalid) -> ParsedRow | Invalid:
    """Stored samples of logs may have been read as a table's rows, with other tools or another conversation ID."""
    if isinstance(example, Invalid) or not example.from_log:
        return example
    plain = parse_table_row(row.fields)
    is_same = isinstance(plain, ParsedRow) and (
        identity.of_content(plain.prompt, plain.answer) == identity.of_content(example.prompt, example.answer)
    )
    return plain if is_same else example


def _row_id(seen: Copies, example: ParsedRow | Invalid) -> str:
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


def _numbered(seen: Copies, digest: str) -> str:
    return f"{digest}-{seen.add(digest)}"
