"""The samples that a run or a preview is about."""

from collections.abc import Sequence
from dataclasses import dataclass

import sqlalchemy as sa

from tuneloop.base.errors import NotFound
from tuneloop.evaluation.grading import ScopedGrader
from tuneloop.pipelines import records as pipelines
from tuneloop.pipelines import selection
from tuneloop.samples import duplicate_calls, filters, group_queries
from tuneloop.samples.filters import Definition, Where
from tuneloop.store.database import Connection
from tuneloop.store.tables import samples

MAX_SAMPLES = 10_000
HAS_ANSWER: Where = samples.c.given_key.is_not(None)
TEXT_ONLY: Where = ~samples.c.has_media


@dataclass(frozen=True)
class SampleFilter:
    """Which samples to take. Every part that is given must match, except that datasets add to the tags."""

    definition: Definition
    datasets: Sequence[str]
    pipeline: str | None
    sample_ids: Sequence[str] | None
    limit: int


def covered_by(grader: ScopedGrader) -> Where:
    return filters.with_any_tag(grader.tags) if grader.tags else sa.true()


def existing(conn: Connection, sample_ids: Sequence[str]) -> list[str]:
    found = set(conn.execute(sa.select(samples.c.id).where(samples.c.id.in_(sample_ids))).scalars())
    return [sample_id for sample_id in sample_ids if sample_id in found]


def newest_ids(conn: Connection, workspace_id: str, choice: SampleFilter, *also: Where) -> list[str]:
    where = [selection.widened(conn, workspace_id, choice.definition, choice.datasets), *also]
    if choice.pipeline:
        where.append(selection.where(conn, pipelines.get(conn, workspace_id, choice.pipeline)))
    if choice.sample_ids is not None:
        sample_ids = duplicate_calls.resolve(conn, choice.sample_ids)
        where.append(samples.c.id.in_(sample_ids))
        known = conn.execute(sa.select(samples.c.id).where(where[-1], filters.in_workspace(workspace_id))).scalars()
        if unknown := set(sample_ids) - set(known):
            raise NotFound(f"No sample has the ID {min(unknown)[:80]!r}. Leave it out.")
    query = sa.select(samples.c.id).where(group_queries.narrowed(*where)).limit(choice.limit)
    return list(conn.execute(query.order_by(samples.c.created_at.desc(), samples.c.seq.desc())).scalars())
