"""Routes for datasets."""

from typing import Annotated, Any

from fastapi import APIRouter, Query
from pydantic import Field, model_validator

from tuneloop.api.common import Body, Count, CurrentInstallation, Json, Limit, Name, Offset, Reader, Writer
from tuneloop.operations import overview
from tuneloop.pipelines import actions, selection
from tuneloop.pipelines.records import Pipeline
from tuneloop.pipelines.settings import MAX_DATASETS
from tuneloop.samples import counts, datasets, filters
from tuneloop.samples.datasets import Dataset
from tuneloop.samples.filters import Definition, Where
from tuneloop.store.database import Connection
from tuneloop.store.queries import Page

router = APIRouter(prefix="/api/loop/datasets", tags=["datasets"])

_TRAININGS_LISTED = 50


class DefinitionBody(Definition, Body):
    @model_validator(mode="before")
    @classmethod
    def _null_clears(cls, body: Any) -> Any:
        cleared = {"tags": [], "feedback": [], "match": "any"}
        return (
            {key: cleared.get(key) if value is None else value for key, value in body.items()}
            if isinstance(body, dict)
            else body
        )

    def conditions_given(self) -> Json:
        return self.model_dump(include=set(Definition.model_fields), exclude_unset=True)


class CreateBody(DefinitionBody):
    name: Name


class EditBody(DefinitionBody):
    name: Name | None = None
    expected_revision: Count | None = None


class PreviewBody(DefinitionBody):
    datasets: Annotated[list[str], Field(max_length=MAX_DATASETS)] = []


@router.post("")
def create_dataset(installation: CurrentInstallation, caller: Writer, body: CreateBody) -> Json:
    with installation.db.writing() as conn:
        dataset = datasets.create(
            conn, caller.workspace_id, body.name, Definition(**body.conditions_given()), caller.name
        )
    with installation.db.reading() as conn:
        return _dataset(conn, dataset)


@router.get("")
def list_datasets(
    installation: CurrentInstallation,
    caller: Reader,
    q: Annotated[str, Query(max_length=200)] = "",
    limit: Limit = 50,
    offset: Offset = 0,
) -> Json:
    with installation.db.reading() as conn:
        page = Page.of(datasets.named_like(conn, caller.workspace_id, q), limit, offset)
        listed = [_dataset(conn, dataset) for dataset in page.items]
    return {"datasets": listed, "total": page.total, "limit": limit, "offset": offset}


@router.post("/preview")
def preview_dataset(installation: CurrentInstallation, caller: Reader, body: PreviewBody) -> Json:
    with installation.db.reading() as conn:
        where = selection.widened(conn, caller.workspace_id, body, body.datasets)
        models = [{"model": model, "samples": samples} for model, samples in counts.by_model(conn, where)]
        return _counted(conn, caller.workspace_id, where) | {"models": models}


@router.get("/{dataset_id}")
def get_dataset(installation: CurrentInstallation, caller: Reader, dataset_id: str) -> Json:
    with installation.db.reading() as conn:
        return _dataset(conn, datasets.get(conn, caller.workspace_id, dataset_id))


@router.put("/{dataset_id}")
def edit_dataset(installation: CurrentInstallation, caller: Writer, dataset_id: str, body: EditBody) -> Json:
    with installation.db.writing() as conn:
        dataset = datasets.get(conn, caller.workspace_id, dataset_id)
        dataset = datasets.edit(conn, dataset, body.name, body.conditions_given(), body.expected_revision)
    with installation.db.reading() as conn:
        return _dataset(conn, dataset)


@router.delete("/{dataset_id}")
def delete_dataset(installation: CurrentInstallation, caller: Writer, dataset_id: str) -> Json:
    with installation.db.writing() as conn:
        users = actions.delete_dataset(conn, datasets.get(conn, caller.workspace_id, dataset_id), caller.name)
    return {"deleted": True, "removed_from": named(users)}


def _dataset(conn: Connection, dataset: Dataset) -> Json:
    learners = [
        {
            "pipeline_id": pipeline.id,
            "pipeline_name": pipeline.settings.name,
            "run_id": training.id,
            "attempt": training.number,
            "version": training.version,
        }
        for pipeline, training in overview.learned_from(conn, dataset)
    ]
    return {
        "id": dataset.id,
        "name": dataset.name,
        **dataset.definition.model_dump(mode="json"),
        "revision": dataset.revision,
        **_counted(conn, dataset.workspace_id, dataset.where),
        "used_by": named(actions.using_dataset(conn, dataset)),
        "created_by": {"id": dataset.created_by, "name": dataset.created_by},
        "learned_by": learners[:_TRAININGS_LISTED],
        "learned_by_total": len(learners),
        "created_at": dataset.created_at,
        "updated_at": dataset.updated_at,
    }


def _counted(conn: Connection, workspace_id: str, where: Where) -> Json:
    standings = counts.by_standing(conn, where)
    in_benchmarks = counts.total(conn, where, filters.in_benchmark(workspace_id))
    return {"samples": sum(standings.values()), "feedback_counts": standings, "in_benchmarks": in_benchmarks}


def named(pipelines: list[Pipeline]) -> list[Json]:
    return [{"rule_id": pipeline.id, "name": pipeline.settings.name} for pipeline in pipelines]
