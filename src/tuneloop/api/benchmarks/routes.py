"""Routes for benchmarks, and for attaching them to pipelines."""

from collections.abc import Callable
from functools import partial
from typing import Annotated, Literal

from fastapi import Query
from pydantic import Field, StrictInt

from tuneloop.api.benchmarks import replies
from tuneloop.api.common import Body, CanRead, CanWrite, Limit, Name, Offset, Reason, RouteContext, Texts, new_router
from tuneloop.api.reports.replies import benchmark_run, benchmark_status, passed
from tuneloop.evaluation import benchmarks, reports
from tuneloop.evaluation.benchmarks import Benchmark, Check
from tuneloop.evaluation.judges.exact import ExactJudge
from tuneloop.evaluation.judges.interface import NO_TASK
from tuneloop.operations import overview
from tuneloop.operations.overview import TrainingDetails
from tuneloop.pipelines import attachments
from tuneloop.pipelines import records as pipelines
from tuneloop.pipelines.records import Pipeline
from tuneloop.store.database import Connection
from tuneloop.store.queries import Page
from tuneloop.trainings import judge_setup
from tuneloop.trainings.run import contamination

router = new_router("/api/loop", "benchmarks")

Priority = Annotated[StrictInt, Field(ge=1, le=attachments.MAX_ATTACHED)]


class BenchmarkSampleChoiceBody(Body):
    kind: Literal["traces"] = "traces"
    trace_ids: Texts


class BenchmarkCreateBody(Body):
    name: Name
    source: BenchmarkSampleChoiceBody
    check: Check = "judge"


class AttachBody(Body):
    benchmark_id: str
    priority: Priority | None = None


class MoveBody(Body):
    priority: Priority


@router.post("/benchmarks")
def create_benchmark(ctx: CanWrite, body: BenchmarkCreateBody) -> replies.BenchmarkReply:
    """Freeze samples as a benchmark."""
    judge = (
        ExactJudge()
        if body.check == "exact"
        else judge_setup.default_judge(ctx.installation, ctx.workspace_id, NO_TASK)
    )
    with ctx.db.writing() as conn:
        sample_ids, learned = body.source.trace_ids, contamination.known_to_live_versions(conn, ctx.workspace_id)
        made = benchmarks.create(
            conn, ctx.workspace_id, body.name, sample_ids, body.check, judge.spec, ctx.caller.name, learned
        )
    return {"benchmark": replies.Benchmark(made)}


@router.get("/benchmarks")
def list_benchmarks(
    ctx: CanRead, status: Literal["active", "retired"] | None = None, limit: Limit = 50, offset: Offset = 0
) -> replies.BenchmarkPage:
    """List the benchmarks."""
    with ctx.db.reading() as conn:
        found = benchmarks.list_all(conn, ctx.workspace_id)
    page = Page.of([benchmark for benchmark in found if status in (None, replies.status(benchmark))], limit, offset)
    return {"benchmarks": [replies.Benchmark(benchmark) for benchmark in page.items], "total": page.total}


@router.get("/benchmarks/{benchmark_id}")
def get_benchmark(ctx: CanRead, benchmark_id: str) -> replies.BenchmarkReply:
    """Read a benchmark."""
    with ctx.db.reading() as conn:
        return {"benchmark": replies.Benchmark(benchmarks.get(conn, ctx.workspace_id, benchmark_id))}


@router.post("/benchmarks/{benchmark_id}/retire")
def retire_benchmark(ctx: CanWrite, benchmark_id: str, _: Reason | None = None) -> replies.BenchmarkReply:
    """Retire a benchmark for good."""
    with ctx.db.writing() as conn:
        benchmark = benchmarks.get(conn, ctx.workspace_id, benchmark_id)
        return {"benchmark": replies.Benchmark(attachments.retire_benchmark(conn, benchmark, ctx.caller.name))}


@router.get("/benchmarks/{benchmark_id}/items")
def list_questions(ctx: CanRead, benchmark_id: str, limit: Limit = 50, offset: Offset = 0) -> replies.QuestionPage:
    """List a benchmark's questions."""
    with ctx.db.reading() as conn:
        benchmark = benchmarks.get(conn, ctx.workspace_id, benchmark_id)
        page = Page.of(benchmarks.questions(conn, benchmark.id), limit, offset)
    return {"items": [replies.Question(question) for question in page.items], "total": page.total}


@router.get("/benchmarks/{benchmark_id}/history")
def get_benchmark_history(
    ctx: CanRead, benchmark_id: str, pipeline: str | None = None, limit: Limit = 50, offset: Offset = 0
) -> replies.BenchmarkHistory:
    """List a benchmark's runs."""
    with ctx.db.reading() as conn:
        page = Page.of(_trainings_scored_on(conn, ctx.workspace_id, benchmark_id, pipeline)[::-1], limit, offset)
        runs = [(entry, benchmark_run(conn, entry, entry.reports[benchmark_id])) for entry in page.items]
    points = [replies.BenchmarkPoint(entry, run=run, benchmark_run_id=run.id) for entry, run in runs]
    return {"benchmark_id": benchmark_id, "points": points, "total": page.total}


@router.get("/benchmarks/{benchmark_id}/questions")
def list_results_by_question(
    ctx: CanRead,
    benchmark_id: str,
    pipeline: str,
    trainings: Annotated[int, Query(ge=1, le=20)] = 5,
    limit: Limit = 50,
    offset: Offset = 0,
) -> replies.QuestionResultsPage:
    """Follow each question by training."""
    with ctx.db.reading() as conn:
        pipeline_id = pipelines.get(conn, ctx.workspace_id, pipeline).id
        entries = _trainings_scored_on(conn, ctx.workspace_id, benchmark_id, pipeline)[-trainings:]
        runs = [(entry, entry.reports[benchmark_id]) for entry in entries]
        columns = {
            entry.training.number: [row.candidate_score for row in reports.rows_of(conn, run.id)] for entry, run in runs
        }
        page = Page.of(benchmarks.questions(conn, benchmark_id), limit, offset)

    def results(position: int) -> list[replies.QuestionScore]:
        scores = {number: column[position - 1] for number, column in columns.items()}
        return [{"attempt": number, "score": score, "passed": passed(score)} for number, score in scores.items()]

    return {
        "benchmark_id": benchmark_id,
        "pipeline_id": pipeline_id,
        "trainings": [
            replies.MeasuredTraining(entry, benchmark_run_id=run.id, status=benchmark_status(run))
            for entry, run in runs
        ],
        "items": [replies.QuestionResults(question, results=results(question.position)) for question in page.items],
        "total": page.total,
        "limit": limit,
        "offset": offset,
    }


@router.get("/pipelines/{pipeline_id}/benchmarks")
def list_attachments(ctx: CanRead, pipeline_id: str) -> replies.Attachments:
    """List a pipeline's benchmarks."""
    with ctx.db.reading() as conn:
        return replies.attached(conn, pipelines.get(conn, ctx.workspace_id, pipeline_id))


@router.post("/pipelines/{pipeline_id}/benchmarks")
def attach_benchmark(ctx: CanWrite, pipeline_id: str, body: AttachBody) -> replies.Attachments:
    """Attach a benchmark to a pipeline."""
    attach = partial(attachments.attach, priority=body.priority, actor=ctx.caller.name)
    return _change_attachment(ctx, pipeline_id, body.benchmark_id, attach)


@router.put("/pipelines/{pipeline_id}/benchmarks/{benchmark_id}")
def move_benchmark(ctx: CanWrite, pipeline_id: str, benchmark_id: str, body: MoveBody) -> replies.Attachments:
    """Change an attached benchmark's priority."""
    return _change_attachment(ctx, pipeline_id, benchmark_id, partial(attachments.move, priority=body.priority))


@router.delete("/pipelines/{pipeline_id}/benchmarks/{benchmark_id}")
def detach_benchmark(ctx: CanWrite, pipeline_id: str, benchmark_id: str) -> replies.Attachments:
    """Take a benchmark off a pipeline."""
    return _change_attachment(ctx, pipeline_id, benchmark_id, partial(attachments.remove, actor=ctx.caller.name))


def _trainings_scored_on(
    conn: Connection, workspace_id: str, benchmark_id: str, pipeline: str | None
) -> list[TrainingDetails]:
    benchmarks.get(conn, workspace_id, benchmark_id)
    return [entry for entry in overview.of_workspace(conn, workspace_id, pipeline) if benchmark_id in entry.reports]


def _change_attachment(
    ctx: RouteContext, pipeline_id: str, benchmark_id: str, change: Callable[[Connection, Pipeline, Benchmark], None]
) -> replies.Attachments:
    with ctx.db.writing() as conn:
        pipeline = pipelines.get(conn, ctx.workspace_id, pipeline_id)
        change(conn, pipeline, benchmarks.get(conn, ctx.workspace_id, benchmark_id))
        return replies.attached(conn, pipeline)
