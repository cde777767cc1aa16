"""The benchmarks that a pipeline's trainings are run on, in order of priority."""

from dataclasses import dataclass
from datetime import datetime

import sqlalchemy as sa

from tuneloop.base import clock
from tuneloop.base.errors import Conflict, Invalid, NotFound
from tuneloop.evaluation import benchmarks, policies
from tuneloop.evaluation.benchmarks import Benchmark
from tuneloop.pipelines import records
from tuneloop.pipelines.records import Pipeline
from tuneloop.store.database import Connection
from tuneloop.store.queries import upsert
from tuneloop.store.tables import attachments

MAX_ATTACHED = 16


@dataclass(frozen=True)
class Attachment:
    """A benchmark that a pipeline has, or had."""

    benchmark: Benchmark
    priority: int | None  # 1 is the first. None once it is removed.
    added_by: str
    added_at: datetime
    removed_by: str | None
    removed_at: datetime | None


def ever_attached(conn: Connection, pipeline: Pipeline) -> list[Attachment]:
    """By priority, and then the removed ones, newest first."""
    order = (attachments.c.priority.nulls_last(), attachments.c.removed_at.desc())
    columns = attachments.c["benchmark_id", "priority", "added_by", "added_at", "removed_by", "removed_at"]
    rows = conn.execute(sa.select(*columns).where(attachments.c.pipeline_id == pipeline.id).order_by(*order)).all()
    return [Attachment(benchmarks.get(conn, pipeline.workspace_id, its_id), *rest) for its_id, *rest in rows]


def attached(conn: Connection, pipeline: Pipeline) -> list[Benchmark]:
    return [attachment.benchmark for attachment in ever_attached(conn, pipeline) if attachment.priority]


def attach(conn: Connection, pipeline: Pipeline, benchmark: Benchmark, priority: int | None, actor: str) -> None:
    present = attached(conn, pipeline)
    if benchmark.retired_at:
        raise Conflict("This benchmark is retired. Create a new one to attach.", "BENCHMARK_RETIRED")
    if benchmark in present:
        raise Conflict("The pipeline has this benchmark already. Move it instead.", "BENCHMARK_ALREADY_ATTACHED")
    if len(present) >= MAX_ATTACHED:
        raise Invalid(f"A pipeline has at most {MAX_ATTACHED} benchmarks. Remove one first.")
    row = {"pipeline_id": pipeline.id, "benchmark_id": benchmark.id, "added_by": actor, "added_at": clock.now()}
    upsert(conn, attachments, row | {"removed_by": None, "removed_at": None})
    present.insert(priority - 1 if priority else len(present), benchmark)
    _number(conn, pipeline, present)


def move(conn: Connection, pipeline: Pipeline, benchmark: Benchmark, priority: int) -> None:
    others = _others(conn, pipeline, benchmark)
    others.insert(priority - 1, benchmark)
    _number(conn, pipeline, others)


def remove(conn: Connection, pipeline: Pipeline, benchmark: Benchmark, actor: str) -> None:
    policies.check(pipeline.settings.policy, pipeline.settings.k, len(_others(conn, pipeline, benchmark)))
    _detach(conn, pipeline, benchmark, actor)


def retire_benchmark(conn: Connection, benchmark: Benchmark, actor: str) -> Benchmark:
    for pipeline in records.of_workspace(conn, benchmark.workspace_id):
        if benchmark in attached(conn, pipeline):
            _detach(conn, pipeline, benchmark, actor)
    benchmarks.erase_orphans(conn, benchmark.id)
    return benchmarks.retire(conn, benchmark, actor)


def _others(conn: Connection, pipeline: Pipeline, benchmark: Benchmark) -> list[Benchmark]:
    present = attached(conn, pipeline)
    if benchmark not in present:
        raise NotFound("The pipeline does not have this benchmark. Attach it first.")
    return [other for other in present if other != benchmark]


def _detach(conn: Connection, pipeline: Pipeline, benchmark: Benchmark, actor: str) -> None:
    _number(conn, pipeline, _others(conn, pipeline, benchmark))
    _set(conn, pipeline, benchmark, priority=None, removed_by=actor, removed_at=clock.now())


def _number(conn: Connection, pipeline: Pipeline, in_order: list[Benchmark]) -> None:
    for priority, benchmark in enumerate(in_order, 1):
        _set(conn, pipeline, benchmark, priority=priority)


def _set(conn: Connection, pipeline: Pipeline, benchmark: Benchmark, **columns: object) -> None:
    which = (attachments.c.pipeline_id == pipeline.id, attachments.c.benchmark_id == benchmark.id)
    conn.execute(attachments.update().where(*which).values(columns))
