"""Routes for datasets."""

from datetime import datetime
from typing import Annotated, Any

from fastapi import Query
from pydantic import Field, StrictInt, model_validator
from typing_extensions import TypedDict

from tuneloop.api.common import (
    Body,
    CanRead,
    CanWrite,
    Count,
    Deleted,
    Json,
    Limit,
    Name,
    Named,
    Offset,
    Total,
    new_router,
)
from tuneloop.api.samples.replies import FeedbackCounts
from tuneloop.api.views import From, Inline, View, same
from tuneloop.base.errors import Invalid
from tuneloop.operations import overview
from tuneloop.pipelines import actions, selection
from tuneloop.pipelines.records import Pipeline
from tuneloop.pipelines.settings import MAX_DATASETS
from tuneloop.samples import counts, datasets, filters
from tuneloop.samples.filters import Definition, Where
from tuneloop.scoring.selection import MAX_SAMPLES, SampleFilter
from tuneloop.store.database import Connection
from tuneloop.store.queries import Page

router = new_router("/api/loop/datasets", "datasets")

_TRAININGS_LISTED = 50


class DefinitionBody(Definition, Body):
    @model_validator(mode="before")
    @classmethod
    def _null_clears(cls, body: Any) -> Any:
        if not isinstance(body, dict):
            return body
        cleared = {"tags": [], "feedback": [], "match": "any"}
        return {key: cleared.get(key) if value is None else value for key, value in body.items()}

    def conditions_given(self) -> Json:
        return self.model_dump(include=set(Definition.model_fields), exclude_unset=True)


class DatasetCreateBody(DefinitionBody):
    name: Name


class DatasetEditBody(DefinitionBody):
    name: Name | None = None
    expected_revision: Count | None = None


class DatasetPreviewBody(DefinitionBody):
    datasets: Annotated[list[str], Field(max_length=MAX_DATASETS)] = []


class SampleChoiceBody(DatasetPreviewBody):
    """A dataset's conditions and these. The newest that match are taken."""

    pipeline_id: str | None = None
    trace_ids: Annotated[list[str], Field(max_length=MAX_SAMPLES, fail_fast=True)] | None = None
    limit: Annotated[StrictInt, Field(ge=1, le=MAX_SAMPLES)] | None = None

    def read(self, default_limit: int, max_limit: int = MAX_SAMPLES) -> SampleFilter:
        limit = self.limit or len(self.trace_ids or ()) or default_limit
        if limit > max_limit:
            raise Invalid(f"This takes at most {max_limit:,} samples. Set samples.limit to that or less.")
        return SampleFilter(self, self.datasets, self.pipeline_id, self.trace_ids, limit)


class PipelineName(TypedDict):
    rule_id: str
    name: str


class Learner(TypedDict):
    """A training that learned from a dataset."""

    pipeline_id: str
    pipeline_name: str
    run_id: str
    attempt: int
    version: int | None


class SampleCounts(TypedDict):
    samples: int
    feedback_counts: FeedbackCounts
    in_benchmarks: int


_saved = From[datasets.Dataset]()


class Dataset(View[datasets.Dataset]):
    """A saved filter, evaluated whenever it is read."""

    id: str = same()
    name: str = same()
    definition: Inline[Definition] = same()
    revision: int = same()
    counts: Inline[SampleCounts]
    used_by: list[PipelineName]
    learned_by: list[Learner]
    learned_by_total: int
    created_by: Named = _saved(lambda d: Named(id=d.created_by, name=d.created_by))
    created_at: datetime = same()
    updated_at: datetime = same()


class DatasetPage(TypedDict):
    datasets: list[Dataset]
    total: Total
    limit: int
    offset: int


class ModelCount(TypedDict):
    model: str
    samples: int


class Preview(SampleCounts):
    models: list[ModelCount]


class DeletedDataset(Deleted):
    removed_from: list[PipelineName]


@router.post("")
def create_dataset(ctx: CanWrite, body: DatasetCreateBody) -> Dataset:
    """Save a filter as a dataset."""
    with ctx.db.writing() as conn:
        dataset = datasets.create(
            conn, ctx.workspace_id, body.name, Definition(**body.conditions_given()), ctx.caller.name
        )
    with ctx.db.reading() as conn:
        return _dataset(conn, dataset)


@router.get("")
def list_datasets(
    ctx: CanRead, q: Annotated[str, Query(max_length=200)] = "", limit: Limit = 50, offset: Offset = 0
) -> DatasetPage:
    """List the datasets."""
    with ctx.db.reading() as conn:
        page = Page.of(datasets.named_like(conn, ctx.workspace_id, q), limit, offset)
        listed = [_dataset(conn, dataset) for dataset in page.items]
    return {"datasets": listed, "total": page.total, "limit": limit, "offset": offset}


@router.post("/preview")
def preview_dataset(ctx: CanRead, body: DatasetPreviewBody) -> Preview:
    """Count what a filter would select, without saving it."""
    with ctx.db.reading() as conn:
        where = selection.widened(conn, ctx.workspace_id, body, body.datasets)
        models: list[ModelCount] = [
            {"model": model, "samples": samples} for model, samples in counts.by_model(conn, where)
        ]
        return {**_sample_counts(conn, ctx.workspace_id, where), "models": models}


@router.get("/{dataset_id}")
def get_dataset(ctx: CanRead, dataset_id: str) -> Dataset:
    """Read a dataset and its counts."""
    with ctx.db.reading() as conn:
        return _dataset(conn, datasets.get(conn, ctx.workspace_id, dataset_id))


@router.put("/{dataset_id}")
def edit_dataset(ctx: CanWrite, dataset_id: str, body: DatasetEditBody) -> Dataset:
    """Rename a dataset or change its filter."""
    with ctx.db.writing() as conn:
        dataset = datasets.get(conn, ctx.workspace_id, dataset_id)
        dataset = datasets.edit(conn, dataset, body.name, body.conditions_given(), body.expected_revision)
    with ctx.db.reading() as conn:
        return _dataset(conn, dataset)


@router.delete("/{dataset_id}")
def delete_dataset(ctx: CanWrite, dataset_id: str) -> DeletedDataset:
    """Delete a dataset; its samples stay."""
    with ctx.db.writing() as conn:
        users = actions.delete_dataset(conn, datasets.get(conn, ctx.workspace_id, dataset_id), ctx.caller.name)
    return {"deleted": True, "removed_from": pipeline_names(users)}


def _dataset(conn: Connection, dataset: datasets.Dataset) -> Dataset:
    learners: list[Learner] = [
        {
            "pipeline_id": pipeline.id,
            "pipeline_name": pipeline.settings.name,
            "run_id": training.id,
            "attempt": training.number,
            "version": training.version,
        }
        for pipeline, training in overview.learned_from(conn, dataset)
    ]
    return Dataset(
        dataset,
        counts=_sample_counts(conn, dataset.workspace_id, dataset.where),
        used_by=pipeline_names(actions.using_dataset(conn, dataset)),
        learned_by=learners[:_TRAININGS_LISTED],
        learned_by_total=len(learners),
    )


def _sample_counts(conn: Connection, workspace_id: str, where: Where) -> SampleCounts:
    by_feedback = counts.by_feedback(conn, where)
    in_benchmarks = counts.total(conn, where, filters.in_benchmark(workspace_id))
    return {
        "samples": sum(by_feedback.values()),
        "feedback_counts": FeedbackCounts(by_feedback),
        "in_benchmarks": in_benchmarks,
    }


def pipeline_names(pipelines: list[Pipeline]) -> list[PipelineName]:
    return [{"rule_id": pipeline.id, "name": pipeline.settings.name} for pipeline in pipelines]
