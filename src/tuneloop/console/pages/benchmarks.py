"""Benchmarks, and their place in a pipeline."""

from typing import Literal

from fastapi import APIRouter, Response

from tuneloop.console import charts
from tuneloop.console.charts import Series
from tuneloop.console.context import PAGE_SIZE, Context, Form, PageNumber, done
from tuneloop.console.pages import review
from tuneloop.evaluation import benchmarks
from tuneloop.operations import overview
from tuneloop.pipelines import attachments
from tuneloop.pipelines import records as pipelines
from tuneloop.store.queries import Page

router = APIRouter()

_RUNS_CHARTED = 12


@router.get("/benchmarks")
def benchmarks_page(ctx: Context) -> Response:
    with ctx.db.reading() as conn:
        listed = benchmarks.list_all(conn, ctx.workspace_id)
    return ctx.page("benchmarks/list", benchmarks=listed, sizes=benchmarks.SIZES)


@router.post("/benchmarks")
async def create(ctx: Context, form: Form) -> Response:
    source = {"trace_ids": review.selected_ids(form)}
    body = {"name": form.get("name", ""), "check": form.get("check", "judge"), "source": source}
    made = (await ctx.api("POST", "loop/benchmarks", body))["benchmark"]
    return done(
        " ".join(["The benchmark is frozen. Attach it to a pipeline to use it.", *made["notes"]]),
        f"/benchmarks/{made['id']}",
    )


@router.get("/benchmarks/{benchmark_id}")
def benchmark_page(ctx: Context, benchmark_id: str, page: PageNumber = 1) -> Response:
    with ctx.db.reading() as conn:
        benchmark = benchmarks.get(conn, ctx.workspace_id, benchmark_id)
        questions = Page.of(benchmarks.questions(conn, benchmark.id), PAGE_SIZE, (page - 1) * PAGE_SIZE)
        runs = [entry for entry in overview.of_workspace(conn, ctx.workspace_id) if benchmark.id in entry.reports]
        uses = [
            (pipeline, benchmark in attachments.attached(conn, pipeline))
            for pipeline in pipelines.of_workspace(conn, ctx.workspace_id)
        ]
    scores = [entry.reports[benchmark.id].whole for entry in runs[-_RUNS_CHARTED:]]
    series = [
        Series("Its opponent", "columns", "other", [means.opponent_mean if means else None for means in scores]),
        Series("The training", "columns", "main", [means.candidate_mean if means else None for means in scores]),
    ]
    labels = [f"#{entry.training.number}" for entry in runs[-_RUNS_CHARTED:]]
    chart = charts.chart("Score by training", labels, series, lambda score: f"{score:.2f}", top=1)
    shown = {"benchmark": benchmark, "questions": questions, "runs": runs, "uses": uses, "chart": chart}
    return ctx.page("benchmarks/page", page=page, **shown)


@router.post("/benchmarks/{benchmark_id}/retire")
async def retire(ctx: Context, benchmark_id: str) -> Response:
    await ctx.api("POST", f"loop/benchmarks/{benchmark_id}/retire")
    return done("The benchmark is retired.")


@router.get("/pipelines/{slug}/benchmarks")
def attached_page(ctx: Context, slug: str) -> Response:
    pipeline = ctx.pipeline(slug)
    with ctx.db.reading() as conn:
        attached, everything = attachments.attached(conn, pipeline), benchmarks.list_all(conn, ctx.workspace_id)
    others = [benchmark for benchmark in everything if benchmark not in attached and not benchmark.retired_at]
    return ctx.page("pipeline/benchmarks", pipeline=pipeline, attached=attached, others=others)


@router.post("/pipelines/{slug}/benchmarks/{benchmark_id}/{change}")
async def change_attachment(
    ctx: Context, slug: str, benchmark_id: str, change: Literal["attach", "move", "detach"], form: Form
) -> Response:
    path = f"loop/pipelines/{slug}/benchmarks"
    if change == "attach":
        await ctx.api("POST", path, {"benchmark_id": benchmark_id})
        return done("Attached. The next training is measured on it.")
    if change == "move":
        await ctx.api("PUT", f"{path}/{benchmark_id}", {"priority": form.number("priority")})
        return done("Moved.")
    await ctx.api("DELETE", f"{path}/{benchmark_id}")
    return done("Detached.")
