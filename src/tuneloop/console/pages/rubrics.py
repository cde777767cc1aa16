"""Rubrics: what the LLM judge is told, and how often it then agrees with people."""

from typing import Any

from fastapi import APIRouter, Response

from tuneloop.api import rubrics, runs
from tuneloop.console import choices
from tuneloop.console.context import PAGE_SIZE, Context, Form, PageNumber, done
from tuneloop.console.forms import Fields

router = APIRouter()


@router.get("/rubrics")
def rubrics_page(ctx: Context) -> Response:
    listed = rubrics.list_rubrics(ctx)["judges"]
    return ctx.page("scoring/rubrics", listed=[(rubric, rubrics.get_agreement(ctx, rubric.id)) for rubric in listed])


@router.get("/new-rubric")
def new_page(ctx: Context) -> Response:
    return ctx.page("scoring/rubric_form", rubric=None, choices=choices.of(ctx))


@router.post("/new-rubric")
async def create(ctx: Context, form: Form) -> Response:
    made = (await ctx.api("POST", "loop/judges", _rubric(form)))["judge"]
    return done(
        "The rubric is saved. Score some reviewed samples to see how far to trust it.", f"/rubrics/{made['id']}"
    )


@router.get("/rubrics/{rubric_id}")
def rubric_page(ctx: Context, rubric_id: str, page: PageNumber = 1) -> Response:
    return ctx.page(
        "scoring/rubric",
        rubric=rubrics.get_rubric(ctx, rubric_id)["judge"],
        agreement=rubrics.get_agreement(ctx, rubric_id),
        runs=runs.list_scoring_runs(ctx, rubric_id, PAGE_SIZE, (page - 1) * PAGE_SIZE),
        choices=choices.of(ctx),
        page=page,
    )


@router.get("/rubrics/{rubric_id}/edit")
def edit_page(ctx: Context, rubric_id: str) -> Response:
    rubric = rubrics.get_rubric(ctx, rubric_id)["judge"]
    return ctx.page("scoring/rubric_form", rubric=rubric, choices=choices.of(ctx))


@router.post("/rubrics/{rubric_id}/edit")
async def edit(ctx: Context, rubric_id: str, form: Form) -> Response:
    await ctx.api("PUT", f"loop/judges/{rubric_id}", _rubric(form) | {"expected_revision": form.number("revision")})
    return done("Saved.", f"/rubrics/{rubric_id}")


@router.post("/rubrics/{rubric_id}/delete")
async def delete(ctx: Context, rubric_id: str) -> Response:
    await ctx.api("DELETE", f"loop/judges/{rubric_id}")
    return done("The rubric is deleted.", "/rubrics")


@router.post("/rubrics/{rubric_id}/runs")
async def start_run(ctx: Context, rubric_id: str, form: Form) -> Response:
    body = {"samples": form.sample_choice(), "worker": form.get("worker", "server")}
    run = (await ctx.api("POST", f"loop/judges/{rubric_id}/runs", body))["run"]
    return done(go=f"/runs/{run['id']}")


def _rubric(form: Fields) -> dict[str, Any]:
    rows = zip(form.getlist("key"), form.getlist("description"), strict=False)
    return {
        "name": form.get("name", ""),
        "instructions": form.get("instructions", ""),
        "model": form.text("model"),
        "dimensions": [{"key": key, "description": description} for key, description in rows],
    }
