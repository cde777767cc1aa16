"""The samples that a pipeline selects, and those of them that it can use."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from datetime import datetime
from typing import Literal

import sqlalchemy as sa

from tuneloop.conversation import Answer, Prompt
from tuneloop.errors import Unavailable
from tuneloop.installation import Installation
from tuneloop.models.interface import Base, Example
from tuneloop.pipelines.held_back import Links
from tuneloop.pipelines.records import Pipeline
from tuneloop.samples import datasets, filters, keys, reading, tallied
from tuneloop.samples.filters import Conditions, Definition, Where
from tuneloop.store.database import Connection
from tuneloop.store.rows import batches
from tuneloop.store.tables import benchmark_questions, benchmarks, samples, trainings

Flaw = Literal["bad", "copy", "media", "benchmark", "too_long"]

# A token is at least a byte, so a sample this short need not be read to know that it fits.
_SURELY_FITS_BYTES = 600


@dataclass(frozen=True, slots=True)
class Candidate:
    """What planning knows of a sample that someone or something has passed a verdict on."""

    id: str
    seq: int
    links: Links
    question_key: str
    answer_key: str
    feedback_id: str | None  # None where no person has reviewed it.
    reviewed_at: datetime | None
    ready_at: datetime  # When it arrived or got its verdict, whichever was later.
    imported: bool  # With its verdict.
    size: int
    flaw: Flaw | None


def where(conn: Connection, pipeline: Pipeline) -> Where:
    own = Definition.model_construct(**dict(pipeline.setup.conditions), tags=pipeline.tags)
    return widened(conn, pipeline.workspace_id, own, pipeline.setup.datasets)


def widened(conn: Connection, workspace_id: str, definition: Definition, dataset_ids: Sequence[str]) -> Where:
    """The datasets add to what the tags select, and the other conditions narrow both."""
    any_of = [dataset.where for dataset in datasets.get_all(conn, workspace_id, dataset_ids)]
    if definition.tags:
        any_of.append(definition.by_tags(workspace_id))
    narrowed = Conditions.where(definition, workspace_id)
    return narrowed & sa.or_(*any_of) if any_of else narrowed


def answered_by_others(pipeline: Pipeline) -> Where:
    own = sa.select(trainings.c.id).where(trainings.c.pipeline_id == pipeline.id)
    by_name = samples.c.model.is_distinct_from(pipeline.model_name)
    return sa.case((samples.c.answered_by.is_(None), by_name), else_=samples.c.answered_by.not_in(own))


def scores_automatically(site: Installation, pipeline: Pipeline) -> bool:
    return pipeline.setup.auto_scoring and site.settings.judge.model is not None


def teacher_of(pipeline: Pipeline) -> str | None:
    """The model whose unreviewed answers count as right."""
    takeover = pipeline.setup.takeover
    return takeover.model if takeover and takeover.learn_from_model else None


def taught(pipeline: Pipeline) -> Where:
    teacher = teacher_of(pipeline)
    return samples.c.model.is_not_distinct_from(teacher) & samples.c.answer_key.is_not(None) if teacher else sa.false()


def benchmark_ids(conn: Connection, pipeline: Pipeline) -> list[str]:
    query = sa.select(benchmarks.c.id).where(benchmarks.c.workspace_id == pipeline.workspace_id)
    return sorted(conn.execute(query).scalars())


def benchmarked(conn: Connection, pipeline: Pipeline) -> set[str]:
    """The questions that a benchmark keeps it from using."""
    query = sa.select(benchmark_questions.c.question_key).join(benchmarks)
    return set(conn.execute(query.where(benchmarks.c.workspace_id == pipeline.workspace_id)).scalars())


def candidate_seqs(site: Installation, conn: Connection, pipeline: Pipeline) -> Iterable[int]:
    return conn.execute(sa.select(samples.c.seq).where(tallied.narrowed(_is_candidate(site, conn, pipeline)))).scalars()


def candidates(site: Installation, conn: Connection, pipeline: Pipeline, among: Sequence[int]) -> list[Candidate]:
    """Oldest first."""
    query = sa.select(samples, filters.in_benchmark(pipeline.workspace_id).label("in_benchmark"))
    query = query.where(samples.c.seq.in_(among), _is_candidate(site, conn, pipeline)).order_by(samples.c.seq)
    return [_candidate(row) for row in conn.execute(query).mappings()]


def too_long(site: Installation, conn: Connection, base: Base, among: Iterable[Candidate]) -> set[str] | None:
    """None where the model cannot be had. That must not hide the pipeline: its training is what fails, and says why."""
    found = set()
    for batch in batches(one for one in among if one.size > _SURELY_FITS_BYTES):
        loaded = reading.by_ids(conn, [one.id for one in batch])
        examples = {one.id: loaded[one.id].example(one.feedback_id) for one in batch if one.id in loaded}
        try:
            found |= {sample_id for sample_id, example in examples.items() if not site.engine.fits(base, example)}
        except Unavailable:
            return None
    return found


def measures(site: Installation, base: Base) -> bool:
    """Whether `too_long` would have an answer."""
    try:
        site.engine.fits(base, Example(Prompt([{"role": "user", "content": "Hello"}]), Answer("Hello")))
    except Unavailable:
        return False
    return True


def _is_candidate(site: Installation, conn: Connection, pipeline: Pipeline) -> Where:
    has_verdict: Where = samples.c.feedback.in_(["good", "corrected", "bad"])
    if teacher_of(pipeline):
        has_verdict |= taught(pipeline) & answered_by_others(pipeline)
    if scores_automatically(site, pipeline):
        has_verdict |= filters.JUDGED["picked"] & answered_by_others(pipeline)
    return where(conn, pipeline) & has_verdict & filters.NO_AUDIT


def _candidate(row: sa.RowMapping) -> Candidate:
    # A digest, since a sample's side outlives it.
    conversation = row["conversation_id"] and keys.digest(row["conversation_id"])
    flaw: Flaw | None = "media" if row["has_media"] else "benchmark" if row["in_benchmark"] else None
    return Candidate(
        row["id"],
        row["seq"],
        Links(row["id"], conversation, row["turn_key"], tuple(row["earlier_keys"].split())),
        row["question_key"],
        row["answer_key"] or "",
        row["feedback_id"],
        row["feedback_at"],
        row["feedback_at"] or row["judged_at"] or row["created_at"],
        row["origin"] == "imported" and row["feedback_at"] == row["created_at"],
        row["prompt_bytes"] + row["answer_bytes"],
        "bad" if row["feedback"] == "bad" else flaw,
    )
