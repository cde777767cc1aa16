"""Imports that come in pages and have not said that they are over.

Part of a file is no fair draw from it: if the file is sorted, its first pages hold only some of the labels.
"""

from collections.abc import Sequence
from datetime import datetime, timedelta

import sqlalchemy as sa

from tuneloop.base import clock
from tuneloop.samples import hashes, tallies
from tuneloop.samples.filters import Where
from tuneloop.store.database import Connection
from tuneloop.store.queries import batches, upsert
from tuneloop.store.tables import samples, unfinished_imports, unfinished_samples

# An import that sends no page for this long has been abandoned.
EXPIRY = timedelta(minutes=15)

_ITS_SAMPLES = unfinished_samples.c.import_key == unfinished_imports.c.id


def key_of(workspace_id: str, import_id: str) -> str:
    return hashes.digest(f"{workspace_id} {import_id}")


def note_page(
    conn: Connection, workspace_id: str, import_id: str, sample_ids: Sequence[str], *, more_follows: bool
) -> None:
    """Call it in the write that stores the page. An import that is run again takes over the first one's samples."""
    key = key_of(workspace_id, import_id)
    if more_follows:
        upsert(conn, unfinished_imports, {"id": key, "workspace_id": workspace_id, "last_page_at": clock.now()})
    else:
        conn.execute(unfinished_imports.delete().where(unfinished_imports.c.id == key))
    for batch in batches(sample_ids):
        seqs = sa.select(samples.c.seq).where(samples.c.id.in_(batch))
        conn.execute(unfinished_samples.delete().where(unfinished_samples.c.sample_seq.in_(seqs)))
        if more_follows:
            marks = seqs.add_columns(sa.literal(key))
            conn.execute(unfinished_samples.insert().from_select(["sample_seq", "import_key"], marks))
    conn.execute(unfinished_imports.delete().where(~sa.exists().where(_ITS_SAMPLES)))


def awaited_until(conn: Connection, workspace_id: str, selected: Where) -> datetime | None:
    """When the last of the open imports that brought a selected sample expires. None if there is none."""
    recent = unfinished_imports.c.last_page_at > clock.now() - EXPIRY
    query = unfinished_imports.select().where(unfinished_imports.c.workspace_id == workspace_id, recent)
    for one in conn.execute(query.order_by(unfinished_imports.c.last_page_at.desc())).all():
        brought = sa.select(unfinished_samples).join(samples).where(unfinished_samples.c.import_key == one.id)
        if conn.execute(brought.where(tallies.narrowed(selected)).limit(1)).first():
            expires_at: datetime = one.last_page_at + EXPIRY
            return expires_at
    return None


def last_page(conn: Connection, selected: Where, until: datetime, within: timedelta) -> datetime | None:
    """When a selected sample was last imported, in the span of time that ends at `until`."""
    in_span = (samples.c.created_at > until - within, samples.c.created_at <= until)
    recent = tallies.narrowed(selected, samples.c.origin == "imported", *in_span)
    newest: datetime | None = conn.execute(sa.select(sa.func.max(samples.c.created_at)).where(recent)).scalar()
    return newest


def among(conn: Connection, seqs: Sequence[int]) -> int:
    """How many of these samples came with an import that has not ended."""
    counted = sa.select(sa.func.count()).select_from(unfinished_samples)
    return sum(
        conn.execute(counted.where(unfinished_samples.c.sample_seq.in_(batch))).scalar_one() for batch in batches(seqs)
    )
