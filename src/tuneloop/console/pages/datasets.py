"""Datasets: saved filters."""

from typing import Any, Literal

from fastapi import APIRouter, Response

from tuneloop.api import dataset_exports
from tuneloop.console.context import Context, Form, done
from tuneloop.console.forms import Fields
from tuneloop.models.interface import Method
from tuneloop.pipelines import actions
from tuneloop.samples import counts, datasets
from tuneloop.samples.filters import Definition

router = APIRouter()


@router.get("/datasets")
def datasets_page(ctx: Context) -> Response:
    with ctx.db.reading() as conn:
        listed = [
            (dataset, counts.by_feedback(conn, dataset.where), actions.using_dataset(conn, dataset))
            for dataset in datasets.named_like(conn, ctx.workspace_id, "")
        ]
    return ctx.page("datasets/list", listed=listed)


@router.get("/new-dataset")
def new_page(ctx: Context) -> Response:
    return ctx.page("datasets/page", dataset=None, definition=Definition())


@router.post("/new-dataset")
async def create(ctx: Context, form: Form) -> Response:
    await ctx.api("POST", "loop/datasets", _definition(form) | {"name": form.get("name", "")})
    return done("The dataset is saved.", "/datasets")


@router.post("/dataset-preview")
async def preview(ctx: Context, form: Form) -> Response:
    found = await ctx.api("POST", "loop/datasets/preview", _definition(form))
    return done(html=ctx.html("datasets/_preview", samples=found["feedback_counts"]))


@router.get("/datasets/{dataset_id}")
def dataset_page(ctx: Context, dataset_id: str) -> Response:
    with ctx.db.reading() as conn:
        dataset = datasets.get(conn, ctx.workspace_id, dataset_id)
    return ctx.page("datasets/page", dataset=dataset, definition=dataset.definition)


@router.post("/datasets/{dataset_id}")
async def edit(ctx: Context, dataset_id: str, form: Form) -> Response:
    body = _definition(form) | {"name": form.get("name", ""), "expected_revision": form.number("revision")}
    await ctx.api("PUT", f"loop/datasets/{dataset_id}", body)
    return done("Saved.", "/datasets")


@router.post("/datasets/{dataset_id}/delete")
async def delete(ctx: Context, dataset_id: str) -> Response:
    await ctx.api("DELETE", f"loop/datasets/{dataset_id}")
    return done("The dataset is deleted. Its samples stay.", "/datasets")


@router.get("/datasets/{dataset_id}/export")
def export(ctx: Context, dataset_id: str, format: Literal["jsonl", Method] = "jsonl") -> Response:
    return dataset_exports.export_dataset(ctx, dataset_id, format)


@router.get("/datasets/{dataset_id}/trl")
def trl_page(ctx: Context, dataset_id: str, method: Method = "sft") -> Response:
    with ctx.db.reading() as conn:
        dataset = datasets.get(conn, ctx.workspace_id, dataset_id)
    summary = dataset_exports.summarise_export(ctx, dataset_id, method)
    return ctx.page("datasets/trl", dataset=dataset, summary=summary)


def _definition(form: Fields) -> dict[str, Any]:
    return form.conditions() | {"tags": form.words("tags"), "match": form.text("match")}
