"""Tells ratings from verdicts across the pages of one import.

In a file that is sorted by a rating of 1 to 5, a whole page can hold only 1s, which by themselves mean good.
"""

from collections import Counter
from collections.abc import Iterable

import sqlalchemy as sa

from tuneloop.importing.job import Import
from tuneloop.importing.open_imports import key_of
from tuneloop.importing.shapes import labels
from tuneloop.samples import pairs
from tuneloop.store.database import Connection
from tuneloop.store.queries import batches, upsert
from tuneloop.store.tables import feedback, import_labels, numeric_verdicts, samples

_UNREVIEWED = {"feedback": "unreviewed", "feedback_id": None, "feedback_at": None}


def counted_before(conn: Connection, job: Import) -> Counter[str]:
    """The numeric labels of the import's earlier pages."""
    counts = conn.execute(
        sa.select(import_labels.c.counts).where(import_labels.c.id == key_of(job.workspace_id, job.import_id))
    ).scalar()
    return Counter(counts or {})


def note_page(conn: Connection, job: Import, counts: Counter[str], feedback_ids: Iterable[str]) -> int:
    """Returns how many earlier verdicts it withdrew. `counts` include this page, whose numbers gave `feedback_ids`."""
    key = key_of(job.workspace_id, job.import_id)
    withdrawn = _withdraw(conn, key) if labels.make_a_scale(counts) else 0
    if not job.more_follows:
        forget(conn, job.workspace_id, job.import_id)
    elif counts:
        upsert(conn, import_labels, {"id": key, "counts": dict(counts)})
        for batch in batches(feedback_ids):
            stored = sa.select(feedback.c.id, sa.literal(key)).where(feedback.c.id.in_(batch))
            conn.execute(numeric_verdicts.insert().from_select(["feedback_id", "import_key"], stored))
    return withdrawn


def forget(conn: Connection, workspace_id: str, import_id: str) -> None:
    conn.execute(import_labels.delete().where(import_labels.c.id == key_of(workspace_id, import_id)))


def _withdraw(conn: Connection, key: str) -> int:
    """A sample on which someone has spoken since keeps their word."""
    given = sa.select(numeric_verdicts.c.feedback_id).where(numeric_verdicts.c.import_key == key)
    query = sa.select(samples.c.id, samples.c.feedback_id).join(feedback).where(feedback.c.id.in_(given))
    misread = conn.execute(query.where(samples.c.feedback_id == feedback.c.id)).all()
    for sample_id, feedback_id in misread:
        conn.execute(feedback.delete().where(feedback.c.id == feedback_id))
        pairs.update(conn, sample_id, _UNREVIEWED)
    return len(misread)
