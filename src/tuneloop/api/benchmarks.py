"""Routes for benchmarks, and for attaching them to pipelines."""

from typing import Annotated, Literal

from fastapi import APIRouter, Query
from pydantic import Field, StrictInt

from tuneloop.api import pipeline_views, report_views, training_views
from tuneloop.api.common import Body, CurrentInstallation, Json, Limit, Name, Offset, Reader, Reason, Texts, Writer
from tuneloop.evaluation import benchmarks, reports
from tuneloop.evaluation.benchmarks import Benchmark, Check
from tuneloop.evaluation.judges.exact import ExactJudge
from tuneloop.evaluation.judges.interface import NO_TASK
from tuneloop.operations import overview
from tuneloop.operations.overview import TrainingDetails
from tuneloop.pipelines import attachments
from tuneloop.pipelines import records as pipelines
from tuneloop.pipelines.attachments import Attachment
from tuneloop.pipelines.records import Pipeline
from tuneloop.samples.scores import passes
from tuneloop.store.database import Connection
from tuneloop.store.queries import Page
from tuneloop.trainings import judge_setup
from tuneloop.trainings.run import contamination

router = APIRouter(prefix="/api/loop", tags=["benchmarks"])

Priority = Annotated[StrictInt, Field(ge=1, le=attachments.MAX_ATTACHED)]


class SampleChoice(Body):
    kind: Literal["traces"] = "traces"
    trace_ids: Texts


class CreateBody(Body):
    name: Name
    source: SampleChoice
    check: Check = "judge"


class AttachBody(Body):
    benchmark_id: str
    priority: Priority | None = None


class MoveBody(Body):
    priority: Priority


@router.post("/benchmarks")
def create_benchmark(installation: CurrentInstallation, caller: Writer, body: CreateBody) -> Json:
    judge = ExactJudge() if body.check == "exact" else judge_setup.current(installation, caller.workspace_id, NO_TASK)
    with installation.db.writing() as conn:
        sample_ids, learned = body.source.trace_ids, contamination.known_to_live_versions(conn, caller.workspace_id)
        made = benchmarks.create(
            conn, caller.workspace_id, body.name, sample_ids, body.check, judge.spec, caller.name, learned
        )
    return {"benchmark": _benchmark(made)}


@router.get("/benchmarks")
def list_benchmarks(
    installation: CurrentInstallation,
    caller: Reader,
    status: Literal["active", "retired"] | None = None,
    limit: Limit = 50,
    offset: Offset = 0,
) -> Json:
    with installation.db.reading() as conn:
        page = Page.of(
            [one for one in benchmarks.list_all(conn, caller.workspace_id) if status in (None, _status(one))],
            limit,
            offset,
        )
    return {"benchmarks": [_benchmark(one) for one in page.items], "total": page.total}


@router.get("/benchmarks/{benchmark_id}")
def get_benchmark(installation: CurrentInstallation, caller: Reader, benchmark_id: str) -> Json:
    with installation.db.reading() as conn:
        return {"benchmark": _benchmark(benchmarks.get(conn, caller.workspace_id, benchmark_id))}


@router.post("/benchmarks/{benchmark_id}/retire")
def retire_benchmark(
    installation: CurrentInstallation, caller: Writer, benchmark_id: str, _: Reason | None = None
) -> Json:
    with installation.db.writing() as conn:
        benchmark = benchmarks.get(conn, caller.workspace_id, benchmark_id)
        return {"benchmark": _benchmark(attachments.retire_benchmark(conn, benchmark, caller.name))}


@router.get("/benchmarks/{benchmark_id}/items")
def list_questions(
    installation: CurrentInstallation, caller: Reader, benchmark_id: str, limit: Limit = 50, offset: Offset = 0
) -> Json:
    with installation.db.reading() as conn:
        page = Page.of(
            benchmarks.questions(conn, benchmarks.get(conn, caller.workspace_id, benchmark_id).id), limit, offset
        )
    items = [
        {"id": one.id, "ordinal": one.position, "source_trace_id": one.sample_id if one.sample_exists else None}
        | {"source_trace_url": None, **report_views.question(one.question)}
        for one in page.items
    ]
    return {"items": items, "total": page.total}


@router.get("/benchmarks/{benchmark_id}/history")
def get_history(
    installation: CurrentInstallation,
    caller: Reader,
    benchmark_id: str,
    pipeline: str | None = None,
    limit: Limit = 50,
    offset: Offset = 0,
) -> Json:
    with installation.db.reading() as conn:
        page = Page.of(_measured(conn, caller.workspace_id, benchmark_id, pipeline)[::-1], limit, offset)
        points = [
            report_views.benchmark_run(conn, entry, entry.reports[benchmark_id])
            | {
                name: training_views.run(entry)[name]
                for name in ("rule_id", "rule_name", "attempt_no", "checkpoint_id", "decision")
            }
            | {
                "benchmark_run_id": entry.reports[benchmark_id].id,
                "run_seq": entry.training.number,
                "version": entry.training.version,
            }
            for entry in page.items
        ]
    return {"benchmark_id": benchmark_id, "points": points, "total": page.total}


@router.get("/benchmarks/{benchmark_id}/questions")
def list_results_by_question(
    installation: CurrentInstallation,
    caller: Reader,
    benchmark_id: str,
    pipeline: str,
    trainings: Annotated[int, Query(ge=1, le=20)] = 5,
    limit: Limit = 50,
    offset: Offset = 0,
) -> Json:
    with installation.db.reading() as conn:
        pipeline_id = pipelines.get(conn, caller.workspace_id, pipeline).id
        runs = [
            (one.training, one.reports[benchmark_id])
            for one in _measured(conn, caller.workspace_id, benchmark_id, pipeline)[-trainings:]
        ]
        scores = {
            training.number: [row.candidate_score for row in reports.rows_of(conn, run.id)] for training, run in runs
        }
        page = Page.of(benchmarks.questions(conn, benchmark_id), limit, offset)
    return {
        "benchmark_id": benchmark_id,
        "pipeline_id": pipeline_id,
        "trainings": [
            {"run_id": training.id, "attempt": training.number, "version": training.version}
            | {"benchmark_run_id": run.id, "status": report_views.benchmark_scores(run)["status"]}
            for training, run in runs
        ],
        "items": [
            {
                "item_id": one.id,
                "ordinal": one.position,
                "question": one.question.prompt.question if one.question else "",
                "right_answer": (one.question and one.question.right_answer and one.question.right_answer.text) or None,
                "reference": report_views.question(one.question)["reference"],
                "results": [_result(number, column[one.position - 1]) for number, column in scores.items()],
            }
            for one in page.items
        ],
        "total": page.total,
        "limit": limit,
        "offset": offset,
    }


@router.get("/pipelines/{pipeline_id}/benchmarks")
def list_attached(installation: CurrentInstallation, caller: Reader, pipeline_id: str) -> Json:
    with installation.db.reading() as conn:
        return _attached(conn, pipelines.get(conn, caller.workspace_id, pipeline_id))


@router.post("/pipelines/{pipeline_id}/benchmarks")
def attach(installation: CurrentInstallation, caller: Writer, pipeline_id: str, body: AttachBody) -> Json:
    with installation.db.writing() as conn:
        pipeline, benchmark = _both(conn, caller.workspace_id, pipeline_id, body.benchmark_id)
        attachments.attach(conn, pipeline, benchmark, body.priority, caller.name)
        return _attached(conn, pipeline)


@router.put("/pipelines/{pipeline_id}/benchmarks/{benchmark_id}")
def move(
    installation: CurrentInstallation, caller: Writer, pipeline_id: str, benchmark_id: str, body: MoveBody
) -> Json:
    with installation.db.writing() as conn:
        pipeline, benchmark = _both(conn, caller.workspace_id, pipeline_id, benchmark_id)
        attachments.move(conn, pipeline, benchmark, body.priority)
        return _attached(conn, pipeline)


@router.delete("/pipelines/{pipeline_id}/benchmarks/{benchmark_id}")
def detach(installation: CurrentInstallation, caller: Writer, pipeline_id: str, benchmark_id: str) -> Json:
    with installation.db.writing() as conn:
        pipeline, benchmark = _both(conn, caller.workspace_id, pipeline_id, benchmark_id)
        attachments.remove(conn, pipeline, benchmark, caller.name)
        return _attached(conn, pipeline)


def policy_view(pipeline: Pipeline) -> Json:
    settings = pipeline.settings
    return {
        "policy": settings.policy,
        "k": settings.k,
        "updated_at": pipeline.updated_at,
        "updated_by": pipeline.updated_by,
    }


def attachment_view(attachment: Attachment) -> Json:
    benchmark = _benchmark(attachment.benchmark)
    return {
        **{name: benchmark[name] for name in ("name", "item_count", "items_digest", "check", "storage")},
        **{
            name: getattr(attachment, name) for name in ("priority", "added_at", "added_by", "removed_at", "removed_by")
        },
        "benchmark_id": benchmark["id"],
        "benchmark_status": benchmark["status"],
        "attached": attachment.priority is not None,
        "primary": attachment.priority == 1,
    }


def _benchmark(benchmark: Benchmark) -> Json:
    exact = benchmark.check == "exact"
    same_name = ("id", "workspace_id", "name", "check", "created_by", "created_at", "retired_by", "retired_at")
    return {
        **{name: getattr(benchmark, name) for name in same_name},
        **report_views.judge(benchmark.yardstick, benchmark.max_tokens),
        "judge_model": "" if exact else benchmark.yardstick.model,
        "status": _status(benchmark),
        "scoring": {
            "metric": "exact_match" if exact else "judge_overall",
            "scale": "0..1",
            "aggregate": "mean",
            "require_all_rows": True,
        },
        "item_count": benchmark.size,
        "items_erased": benchmark.erased,
        "left_out_trace_ids": benchmark.left_out or [],
        "notes": benchmark.notes,
        "items_digest": benchmark.digest,
        "storage": pipeline_views.storage(benchmark.bytes, benchmark.size),
    }


def _status(benchmark: Benchmark) -> str:
    return "retired" if benchmark.retired_at else "active"


def _result(training_number: int, score: float | None) -> Json:
    return {"attempt": training_number, "score": score, "passed": None if score is None else passes(score)}


def _measured(conn: Connection, workspace_id: str, benchmark_id: str, pipeline: str | None) -> list[TrainingDetails]:
    benchmarks.get(conn, workspace_id, benchmark_id)
    return [entry for entry in overview.of_workspace(conn, workspace_id, pipeline) if benchmark_id in entry.reports]


def _both(conn: Connection, workspace_id: str, pipeline_id: str, benchmark_id: str) -> tuple[Pipeline, Benchmark]:
    return pipelines.get(conn, workspace_id, pipeline_id), benchmarks.get(conn, workspace_id, benchmark_id)


def _attached(conn: Connection, pipeline: Pipeline) -> Json:
    listed = [attachment_view(one) for one in attachments.ever_attached(conn, pipeline)]
    return {"rule_id": pipeline.id, "promotion_policy": policy_view(pipeline), "benchmarks": listed}
