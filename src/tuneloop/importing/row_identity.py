"""Which sample each row of an import is, so that no row is stored twice and no deleted one comes back."""

import json
import re
from collections.abc import Mapping, Sequence

import sqlalchemy as sa

from tuneloop.importing.logs import identity
from tuneloop.importing.open_imports import ImportPage
from tuneloop.importing.readers.rows import FileRow
from tuneloop.importing.shapes.parser import ParsedRow
from tuneloop.installation import Installation
from tuneloop.providers.formats.reasoning import without_reasoning
from tuneloop.samples import duplicate_calls, filters, hashes
from tuneloop.samples.schema_0001 import rows as schema_0001
from tuneloop.store.database import Connection
from tuneloop.store.queries import batches
from tuneloop.store.secret import Secret
from tuneloop.store.tables import samples

# As `batches` makes it: the row's own ID, and then the one that it had under schema 0001.
_FILE_ROW_ID = re.compile(r"(?P<own>[0-9a-f]{32}-\d{1,12})/(?P<look>[0-9a-f]{32})-(?P<place>\d{1,12})")


def sample_ids(
    installation: Installation, page: ImportPage, rows: Sequence[FileRow], examples: Mapping[int, ParsedRow]
) -> dict[int, str]:
    """By each row's index: the ID of the stored or deleted sample that it is, or else the one that it is to have."""
    secret, names, file_rows = installation.secret, {}, {}
    for index, example in examples.items():
        row, as_call = rows[index], _ids_of_call(secret, page, example)
        if page.row_ids and (parts := _FILE_ROW_ID.fullmatch(page.row_ids[row.number - 1])) and not row.part:
            as_row = duplicate_calls.ids_for(secret, page.workspace_id, page.source, f"row {parts['own']}")
            file_rows[index] = schema_0001.FileRow(parts["look"], int(parts["place"]), example.prompt, example.answer)
        else:
            named = (page.workspace_id, page.source, _identity(page, row))
            as_row = [*duplicate_calls.ids_for(secret, *named), duplicate_calls.unkeyed_id(*named)]
        # An ID that the sender chose stands for its row, whatever the row comes to say.
        is_chosen = page.row_ids and index not in file_rows
        names[index] = [*as_row, *as_call] if is_chosen else [*as_call, *as_row]
    with installation.db.reading() as conn:
        asked = [name for its_names in names.values() for name in its_names]
        known = {name: name for name in duplicate_calls.deleted(conn, asked)} | duplicate_calls.stored(conn, asked)
        found = {index: known[name] for index in names for name in reversed(names[index]) if name in known}
        found |= _exported(conn, page, {index: row for index, row in examples.items() if index not in found})
        unknown = {index: row for index, row in file_rows.items() if index not in found}
        found |= schema_0001.old_ids(conn, page.workspace_id, page.source, unknown)
    return {index: found.get(index, its_names[0]) for index, its_names in names.items()}


def _ids_of_call(secret: Secret, page: ImportPage, example: ParsedRow) -> list[str]:
    """Those that it has whichever tool logged it, live or in a file, and then those of a capture under its ID."""
    if not (call_id := example.facts.id):
        return []
    said = (call_id, example.prompt, without_reasoning(example.answer))
    identities = identity.of_call(*said), duplicate_calls.identity_of_call(*said)
    return [name for one in identities for name in duplicate_calls.ids_for(secret, page.workspace_id, page.source, one)]


def _identity(page: ImportPage, row: FileRow) -> str:
    index, part = row.number - 1, f" part {row.part}" if row.part else ""
    if page.row_ids:
        return f"row {page.row_ids[index]}{part}"
    digest = hashes.digest(json.dumps(row.fields, sort_keys=True))
    return f"import {page.import_id} {page.row_offset + index} {digest}{part}"


def _exported(conn: Connection, page: ImportPage, examples: Mapping[int, ParsedRow]) -> dict[int, str]:
    """The rows whose `sample_id` names a sample that is deleted, or that is already where they are going."""
    named = {index: example.sample_id for index, example in examples.items() if example.sample_id}
    known = duplicate_calls.deleted(conn, named.values())
    there = samples.c.source == page.source if page.selected is None else page.selected
    for batch in batches(named.values()):
        query = sa.select(samples.c.id).where(samples.c.id.in_(batch), filters.in_workspace(page.workspace_id), there)
        known.update(conn.execute(query).scalars())
    return {index: sample_id for index, sample_id in named.items() if sample_id in known}
