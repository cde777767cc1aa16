"""Imports that come in pages and have not ended: their samples, and the numeric labels seen so far.

Part of a sorted file is not a fair sample. Its first pages hold only some of the classes, and where it is sorted by a
rating of 1 to 5, a page can hold only 1s, which by themselves mean good.
"""

from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from datetime import datetime, timedelta
from typing import Any

import sqlalchemy as sa

from tuneloop.base import clock
from tuneloop.importing.shapes import labels
from tuneloop.samples import group_queries, hashes, pairs
from tuneloop.samples.filters import Where
from tuneloop.store.database import Connection
from tuneloop.store.queries import batches, count, upsert
from tuneloop.store.tables import (
    feedback,
    import_labels,
    numeric_verdicts,
    samples,
    unfinished_imports,
    unfinished_samples,
)

# An import that sends no page for this long has been abandoned.
EXPIRY = timedelta(minutes=15)

_UNREVIEWED = {"feedback": "unreviewed", "feedback_id": None, "feedback_at": None}
_ITS_SAMPLES = unfinished_samples.c.import_key == unfinished_imports.c.id


@dataclass(frozen=True)
class ImportPage:
    """One call's rows to import, and its options."""

    workspace_id: str
    source: str
    rows: list[Any]
    import_id: str
    row_offset: int = 0
    row_ids: Sequence[str] | None = None
    model: str | None = None
    tags: Sequence[str] = ()
    attributes: Mapping[str, str] = field(default_factory=dict)
    good_by_default: bool = False
    more_follows: bool = False  # Otherwise these rows are the import's last.
    selected: Where | None = None  # The samples that are already where these rows are going. By default, the source's.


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
    for unfinished in conn.execute(query.order_by(unfinished_imports.c.last_page_at.desc())).all():
        brought = sa.select(unfinished_samples).join(samples).where(unfinished_samples.c.import_key == unfinished.id)
        if conn.execute(brought.where(group_queries.narrowed(selected)).limit(1)).first():
            expires_at: datetime = unfinished.last_page_at + EXPIRY
            return expires_at
    return None


def last_page(conn: Connection, selected: Where, until: datetime, within: timedelta) -> datetime | None:
    """When a selected sample was last imported, in the span of time that ends at `until`."""
    in_span = (samples.c.created_at > until - within, samples.c.created_at <= until)
    recent = group_queries.narrowed(selected, samples.c.origin == "imported", *in_span)
    newest: datetime | None = conn.scalar(sa.select(sa.func.max(samples.c.created_at)).where(recent))
    return newest


def among(conn: Connection, seqs: Sequence[int]) -> int:
    """How many of these samples came with an import that has not ended."""
    return sum(count(conn, unfinished_samples, unfinished_samples.c.sample_seq.in_(batch)) for batch in batches(seqs))


def earlier_labels(conn: Connection, page: ImportPage) -> Counter[str]:
    """The numeric labels of the import's earlier pages."""
    its_row = import_labels.c.id == key_of(page.workspace_id, page.import_id)
    return Counter(conn.scalar(sa.select(import_labels.c.counts).where(its_row)) or {})


def record_labels(conn: Connection, page: ImportPage, counts: Counter[str], feedback_ids: Iterable[str]) -> int:
    """Saves `counts`, which include this page, whose numbers gave `feedback_ids`. Returns the verdicts withdrawn."""
    key = key_of(page.workspace_id, page.import_id)
    withdrawn = _withdraw(conn, key) if labels.make_a_scale(counts) else 0
    if not page.more_follows:
        forget_labels(conn, page.workspace_id, page.import_id)
    elif counts:
        upsert(conn, import_labels, {"id": key, "counts": dict(counts)})
        for batch in batches(feedback_ids):
            stored = sa.select(feedback.c.id, sa.literal(key)).where(feedback.c.id.in_(batch))
            conn.execute(numeric_verdicts.insert().from_select(["feedback_id", "import_key"], stored))
    return withdrawn


def forget_labels(conn: Connection, workspace_id: str, import_id: str) -> None:
    conn.execute(import_labels.delete().where(import_labels.c.id == key_of(workspace_id, import_id)))


def _withdraw(conn: Connection, key: str) -> int:
    """Deletes the verdicts that were read from ratings, except on samples that were reviewed since."""
    given = sa.select(numeric_verdicts.c.feedback_id).where(numeric_verdicts.c.import_key == key)
    query = sa.select(samples.c.id, samples.c.feedback_id).join(feedback).where(feedback.c.id.in_(given))
    misread = conn.execute(query.where(samples.c.feedback_id == feedback.c.id)).all()
    for sample_id, feedback_id in misread:
        conn.execute(feedback.delete().where(feedback.c.id == feedback_id))
        pairs.update(conn, sample_id, _UNREVIEWED)
    return len(misread)
