"""Stored samples as the calls that a scan reads."""

import time
from collections.abc import Iterable, Iterator

import sqlalchemy as sa

from tuneloop.importing.logs.call import CallFacts
from tuneloop.jobs.calls import Call
from tuneloop.jobs.scans import Scope
from tuneloop.pipelines import records as pipelines
from tuneloop.pipelines import selection
from tuneloop.prompts.conversation import Answer
from tuneloop.samples import filters, group_queries, records
from tuneloop.samples.filters import Where
from tuneloop.samples.records import Sample
from tuneloop.samples.sources import MODEL_PREFIX
from tuneloop.store.database import Connection, Database
from tuneloop.store.queries import batches
from tuneloop.store.tables import samples

_AT_A_TIME = 100
_MAX_REST_SECONDS = 0.1
_NO_VERSIONS_ANSWER = samples.c.answered_by.is_(None) & ~sa.func.coalesce(samples.c.model, "").startswith(MODEL_PREFIX)


def where(conn: Connection, workspace_id: str, scope: Scope) -> Where:
    """What a version answered was not paid for, and shows nothing of what the paid model would say."""
    found = filters.in_workspace(workspace_id) & _NO_VERSIONS_ANSWER
    if scope.source:
        found &= samples.c.source == scope.source
    if scope.pipeline_id:
        found &= selection.where(conn, pipelines.get(conn, workspace_id, scope.pipeline_id))
    return found


def newest_ids(conn: Connection, among: Where, limit: int | None) -> list[str]:
    """Oldest first."""
    query = sa.select(samples.c.id).where(group_queries.narrowed(among)).order_by(samples.c.seq.desc()).limit(limit)
    return list(conn.execute(query).scalars())[::-1]


def sources_keeping_calls(conn: Connection, workspace_id: str) -> set[str]:
    """Those of the takeovers whose versions have answered calls."""
    kept = [filters.in_workspace(workspace_id), samples.c.route == "kept"]
    return {name for (name,) in group_queries.count(conn, kept, [samples.c.source])}


def read(db: Database, sample_ids: Iterable[str]) -> Iterator[Sample]:
    """Those that still exist. No transaction stays open, and it rests between batches, for the gateway's sake."""
    for batch in batches(sample_ids, _AT_A_TIME):
        began = time.thread_time()
        with db.reading() as conn:
            found = records.by_ids(conn, batch)
        yield from (found[sample_id] for sample_id in batch if sample_id in found)
        time.sleep(min(time.thread_time() - began, _MAX_REST_SECONDS))


def as_call(sample: Sample) -> Call:
    """With its stored text."""
    imported = sample.origin == "imported"
    facts = CallFacts(
        called_at=None if imported and not sample.logged_time else sample.called_at,
        model=sample.model,
        model_version=sample.model_version,
        usage=sample.usage,
        latency_ms=sample.latency_ms,
        job_name=sample.job_name,
    )
    return Call(sample.prompt, Answer() if sample.broken else sample.answer, facts, sample.is_from_log, sample.id)
