"""Alternatives: a sample's other answers with their scores, and having a model write them."""

from typing import Any

from fastapi import APIRouter, Response

from tuneloop.api import alternatives, runs
from tuneloop.console import choices
from tuneloop.console.context import PAGE_SIZE, Context, Form, PageContext, PageNumber, done
from tuneloop.console.forms import Fields
from tuneloop.models import kinds
from tuneloop.pipelines import model_choice, records
from tuneloop.samples import records as sample_records
from tuneloop.samples.alternatives import MAX_ALTERNATIVES
from tuneloop.trainings import history

router = APIRouter()


@router.get("/alternatives")
def generating_page(ctx: Context, pipeline: str = "", page: PageNumber = 1) -> Response:
    return ctx.page(
        "scoring/generating",
        runs=runs.list_alternatives_runs(ctx, PAGE_SIZE, (page - 1) * PAGE_SIZE),
        choices=choices.of(ctx),
        model=_writer(ctx, pipeline) if pipeline else None,
        max_count=MAX_ALTERNATIVES,
        page=page,
    )


def _writer(ctx: PageContext, slug: str) -> str:
    """The live version, if it is of a kind that writes varied answers, as DPO needs. Otherwise an untrained model."""
    with ctx.db.reading() as conn:
        past = history.load(conn, records.get(conn, ctx.workspace_id, slug))
    if past.live and not kinds.of(past.live.plan.base).why_not(None, "dpo"):
        return past.pipeline.model_name
    return model_choice.untrained(past.pipeline.settings).id


@router.post("/alternatives")
async def generate_for_many(ctx: Context, form: Form) -> Response:
    return done(go=f"/runs/{await _generate(ctx, form, form.sample_choice())}")


@router.get("/samples/{sample_id}/alternatives")
def alternatives_page(ctx: Context, sample_id: str, run: str = "") -> Response:
    # The run is read first, so that the reading which finds it finished has all that it wrote.
    watched = run and runs.get_run(ctx, run)["run"]
    items = runs.list_run_items(ctx, run, limit=1)["items"] if run else []
    with ctx.db.reading() as conn:
        sample = sample_records.get(conn, ctx.workspace_id, sample_id)
    return ctx.page(
        "scoring/alternatives",
        sample=sample,
        pair=alternatives.list_alternatives(ctx, sample_id)["pair"],
        run=watched,
        item=next(iter(items), None),
        choices=choices.of(ctx),
        max_count=MAX_ALTERNATIVES,
    )


@router.post("/samples/{sample_id}/alternatives")
async def add(ctx: Context, sample_id: str, form: Form) -> Response:
    body: dict[str, Any] = {"completion": form.get("completion", ""), "tool_calls": form.tool_calls()}
    body |= {"score": form.number("score"), "reason": form.text("reason")}
    await ctx.api("POST", f"loop/traces/{sample_id}/candidates", body)
    return done("The alternative is added.")


@router.post("/samples/{sample_id}/alternatives/{alternative_id}/score")
async def score(ctx: Context, sample_id: str, alternative_id: str, form: Form) -> Response:
    await ctx.api("PUT", f"loop/traces/{sample_id}/candidates/{alternative_id}", {"score": int(form.ticked("good"))})
    return done("Scored.")


@router.post("/samples/{sample_id}/alternatives/{alternative_id}/delete")
async def delete(ctx: Context, sample_id: str, alternative_id: str) -> Response:
    await ctx.api("DELETE", f"loop/traces/{sample_id}/candidates/{alternative_id}")
    return done("The alternative is deleted.")


@router.post("/samples/{sample_id}/generate")
async def generate_for_one(ctx: Context, sample_id: str, form: Form) -> Response:
    run_id = await _generate(ctx, form, {"trace_ids": [sample_id]})
    return done(go=f"/samples/{sample_id}/alternatives?run={run_id}")


@router.post("/samples/{sample_id}/grade")
async def grade(ctx: Context, sample_id: str) -> Response:
    found = (await ctx.api("POST", f"loop/traces/{sample_id}/grade"))["grade"]
    if not found:
        return done("No grader applies to it. Make one under Scoring, and name it in the pipeline's settings.")
    return done(f"Its grade is {found['score']:.2f}.")


async def _generate(ctx: PageContext, form: Fields, samples: dict[str, Any]) -> str:
    body = {"samples": samples, "grader_ids": form.getlist("graders") or None, "judge_id": form.text("rubric")}
    if not ctx.query.ticked("only_score"):
        body |= {"model": form.get("model", ""), **form.numbers("count", "temperature", "max_tokens")}
    return str((await ctx.api("POST", "loop/sample-runs", body))["run"]["id"])
