"""Benchmarks, and their place in a pipeline."""

from typing import Literal

from fastapi import APIRouter
from fastapi.responses import Response

from tuneloop.console import charts
from tuneloop.console.charts import Series
from tuneloop.console.pages import reviewing
from tuneloop.console.pages.pipelines import named
from tuneloop.console.pages.trainings import PAGE_SIZE, PageNumber
from tuneloop.console.visits import Form, Visitor, done
from tuneloop.evaluation import benchmarks
from tuneloop.operations import overview
from tuneloop.pipelines import attachments
from tuneloop.pipelines import records as pipelines
from tuneloop.store.queries import Page

router = APIRouter()

_RUNS_CHARTED = 12


@router.get("/benchmarks")
def benchmarks_page(visit: Visitor) -> Response:
    with visit.installation.db.reading() as conn:
        listed = benchmarks.list_all(conn, visit.workspace_id)
    return visit.page("benchmarks/list", benchmarks=listed, sizes=benchmarks.SIZES)


@router.post("/benchmarks")
async def create(visit: Visitor, form: Form) -> Response:
    source = {"trace_ids": reviewing.chosen(form)}
    body = {"name": form.get("name", ""), "check": form.get("check", "judge"), "source": source}
    made = (await visit.api("POST", "loop/benchmarks", body))["benchmark"]
    return done(
        " ".join(["The benchmark is frozen. Attach it to a pipeline to use it.", *made["notes"]]),
        f"/benchmarks/{made['id']}",
    )


@router.get("/benchmarks/{benchmark_id}")
def benchmark_page(visit: Visitor, benchmark_id: str, page: PageNumber = 1) -> Response:
    with visit.installation.db.reading() as conn:
        benchmark = benchmarks.get(conn, visit.workspace_id, benchmark_id)
        questions = Page.of(benchmarks.questions(conn, benchmark.id), PAGE_SIZE, (page - 1) * PAGE_SIZE)
        runs = [entry for entry in overview.of_workspace(conn, visit.workspace_id) if benchmark.id in entry.reports]
        uses = [
            (pipeline, benchmark in attachments.attached(conn, pipeline))
            for pipeline in pipelines.of_workspace(conn, visit.workspace_id)
        ]
    scores = [entry.reports[benchmark.id].whole for entry in runs[-_RUNS_CHARTED:]]
    series = [
        Series("Its opponent", "columns", "other", [one.opponent_mean if one else None for one in scores]),
        Series("The training", "columns", "main", [one.candidate_mean if one else None for one in scores]),
    ]
    labels = [f"#{entry.training.number}" for entry in runs[-_RUNS_CHARTED:]]
    chart = charts.chart("Score by training", labels, series, lambda score: f"{score:.2f}", top=1)
    shown = {"benchmark": benchmark, "questions": questions, "runs": runs, "uses": uses, "chart": chart}
    return visit.page("benchmarks/page", page=page, page_size=PAGE_SIZE, **shown)


@router.post("/benchmarks/{benchmark_id}/retire")
async def retire(visit: Visitor, benchmark_id: str) -> Response:
    await visit.api("POST", f"loop/benchmarks/{benchmark_id}/retire")
    return done("The benchmark is retired.")


@router.get("/pipelines/{slug}/benchmarks")
def attached_page(visit: Visitor, slug: str) -> Response:
    pipeline = named(visit, slug)
    with visit.installation.db.reading() as conn:
        attached, everything = attachments.attached(conn, pipeline), benchmarks.list_all(conn, visit.workspace_id)
    others = [one for one in everything if one not in attached and not one.retired_at]
    return visit.page("pipeline/benchmarks", pipeline=pipeline, attached=attached, others=others)


@router.post("/pipelines/{slug}/benchmarks/{benchmark_id}/{change}")
async def change_attachment(
    visit: Visitor, slug: str, benchmark_id: str, change: Literal["attach", "move", "detach"], form: Form
) -> Response:
    path = f"loop/pipelines/{slug}/benchmarks"
    if change == "attach":
        await visit.api("POST", path, {"benchmark_id": benchmark_id})
        return done("Attached. The next training is measured on it.")
    if change == "move":
        await visit.api("PUT", f"{path}/{benchmark_id}", {"priority": form.number("priority")})
        return done("Moved.")
    await visit.api("DELETE", f"{path}/{benchmark_id}")
    return done("Detached.")
