"""The samples that a pipeline selects, and those of them that it can use."""

from collections.abc import Iterable, Sequence
from contextlib import suppress
from dataclasses import dataclass
from datetime import datetime
from typing import Literal

import sqlalchemy as sa

from tuneloop.errors import Unavailable
from tuneloop.installation import Installation
from tuneloop.models.interface import Base
from tuneloop.pipelines.held_back import Links
from tuneloop.pipelines.records import Pipeline
from tuneloop.samples import datasets, filters, reading
from tuneloop.samples.filters import Conditions, Definition, Where
from tuneloop.store.database import Connection
from tuneloop.store.rows import batches, change_count
from tuneloop.store.tables import samples, trainings

Flaw = Literal["bad", "copy", "media", "benchmark", "too_long"]
# Whether a sample fits a model's context, by the model, the sample and its answer.
Fits = dict[tuple[Base, str, str], bool]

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

    @property
    def authority(self) -> tuple[bool, float, int]:
        """A person's word outranks any other, and a newer word an older."""
        return self.reviewed_at is not None, self.reviewed_at.timestamp() if self.reviewed_at else 0, self.seq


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


def last_change(conn: Connection, pipeline: Pipeline) -> tuple[int, int | None]:
    """It differs once the candidates may. Saving an unreviewed call is no change, except to a model's pupil."""
    query = sa.select(sa.func.max(samples.c.seq)).where(filters.in_workspace(pipeline.workspace_id))
    newest = conn.execute(query).scalar() if teacher_of(pipeline) else None
    return change_count(conn), newest


def candidates(site: Installation, conn: Connection, pipeline: Pipeline) -> list[Candidate]:
    """Oldest first."""
    has_verdict: Where = samples.c.feedback.in_(["good", "corrected", "bad"])
    has_verdict |= taught(pipeline) & answered_by_others(pipeline)
    if scores_automatically(site, pipeline):
        has_verdict |= filters.JUDGED["picked"] & answered_by_others(pipeline)
    query = sa.select(samples, filters.in_benchmark(pipeline.workspace_id).label("in_benchmark"))
    return [
        Candidate(
            row.id,
            row.seq,
            Links(row.id, row.conversation_id, row.turn_key, tuple(row.earlier_keys.split())),
            row.question_key,
            row.answer_key or "",
            row.feedback_id,
            row.feedback_at,
            row.feedback_at or row.judged_at or row.created_at,
            row.origin == "imported" and row.feedback_at == row.created_at,
            row.prompt_bytes + row.answer_bytes,
            "bad" if row.feedback == "bad" else "media" if row.has_media else "benchmark" if row.in_benchmark else None,
        )
        for row in conn.execute(
            query.where(where(conn, pipeline), has_verdict, filters.NO_AUDIT).order_by(samples.c.seq)
        )
    ]


def flaws(everyone: Sequence[Candidate]) -> dict[str, Flaw]:
    """Why each unusable candidate is so, its length aside."""
    counting = {one.question_key: one.id for one in sorted(everyone, key=lambda one: one.authority)}
    return {one.id: one.flaw or "copy" for one in everyone if one.flaw or counting[one.question_key] != one.id}


def too_long(site: Installation, conn: Connection, base: Base, among: Iterable[Candidate], known: Fits) -> set[str]:
    """Adds what it learns to `known`."""
    long = [one for one in among if one.size > _SURELY_FITS_BYTES]
    # A model that cannot be downloaded must not hide the pipeline. Its training is what fails, and says why.
    with suppress(Unavailable):
        for batch in batches(one for one in long if (base, one.id, one.answer_key) not in known):
            loaded = reading.by_ids(conn, [one.id for one in batch])
            for one in batch:
                known[base, one.id, one.answer_key] = site.engine.fits(base, loaded[one.id].example(one.feedback_id))
    return {one.id for one in long if not known.get((base, one.id, one.answer_key), True)}
