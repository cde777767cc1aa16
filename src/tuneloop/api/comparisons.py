"""Routes that put versions, or any two trainings, side by side."""

from collections import Counter
from statistics import fmean

from fastapi import APIRouter

from tuneloop.api import benchmarks, report_views, training_views
from tuneloop.api.common import CurrentInstallation, Json, Limit, Offset, Reader
from tuneloop.base.errors import Invalid, NotFound
from tuneloop.evaluation.benchmarks import Benchmark
from tuneloop.evaluation.reports import Report, ReportRow
from tuneloop.operations import comparisons, overview
from tuneloop.operations.overview import TrainingDetails
from tuneloop.pipelines import attachments
from tuneloop.pipelines import records as pipelines
from tuneloop.samples.scores import TIE_BAND, passes
from tuneloop.store.database import Connection
from tuneloop.store.queries import Page

router = APIRouter(prefix="/api/loop/pipelines/{pipeline_id}", tags=["comparisons"])


@router.get("/versions/compare")
def compare_versions(
    installation: CurrentInstallation, caller: Reader, pipeline_id: str, a: int | None = None, b: int | None = None
) -> Json:
    with installation.db.reading() as conn:
        pipeline = pipelines.get(conn, caller.workspace_id, pipeline_id)
        entries = overview.of_pipeline(conn, caller.workspace_id, pipeline_id)
        versions = dict(sorted((entry.training.version, entry) for entry in entries if entry.training.version))
        if unknown := [number for number in (a, b) if number is not None and number not in versions]:
            raise NotFound(f"The pipeline has no v{unknown[0]}. It has {len(versions)} versions.")
        attached = attachments.ever_attached(conn, pipeline)
        measures = [one.benchmark for one in attached]
        first = versions[1].verdict if versions else None
        return {
            "rule_id": pipeline.id,
            "promotion_policy": benchmarks.policy_view(pipeline),
            "benchmarks": [benchmarks.attachment_view(one) for one in attached],
            "versions": [_version(conn, versions[1], entry, measures) for entry in versions.values()],
            "a": a,
            "b": b,
            "differences": [_difference(conn, versions[a], versions[b], one) for one in measures] if a and b else [],
            "common_set": {"rows": first.rows_scored if first else 0, "from": first and "samples held back before v1"},
        }


@router.get("/attempts/compare")
def compare_trainings(
    installation: CurrentInstallation,
    caller: Reader,
    pipeline_id: str,
    a: str,
    b: str,
    filter: comparisons.Direction | None = None,
    limit: Limit = 50,
    offset: Offset = 0,
) -> Json:
    with installation.db.reading() as conn:
        entries = {entry.training.id: entry for entry in overview.of_pipeline(conn, caller.workspace_id, pipeline_id)}
        if a not in entries or b not in entries:
            raise NotFound("a and b must be the IDs of trainings of this pipeline.")
        first, second = entries[a], entries[b]
        pairs = comparisons.shared_questions(conn, first, second)
        measures = [one.benchmark for one in attachments.ever_attached(conn, first.history.pipeline)]
        differences = [
            _difference(conn, first, second, one)
            | {"a": _run(first.reports[one.id]), "b": _run(second.reports[one.id])}
            for one in measures
            if one.id in first.reports and one.id in second.reports
        ]
    why = comparisons.why_not_comparable(first.test, second.test)
    if why and filter:
        raise Invalid(f"{why} Leave filter out.")
    directions, alike = Counter(pair.direction for pair in pairs), [pair for pair in pairs if pair.direction]
    page = Page.of([pair for pair in pairs if filter in (None, pair.direction)], limit, offset)
    return {
        "rule_id": first.training.pipeline_id,
        "a": _training(first),
        "b": _training(second),
        "tie_band": TIE_BAND,
        "shared_sample": {
            "rows": len(pairs),
            "comparable": why is None,
            "why": why,
            "answer_changed": sum(pair.why == comparisons.ANSWER_CHANGED for pair in pairs),
            "answer_unknown": 0,
            **{direction: None if why else directions[direction] for direction in ("higher", "lower", "same")},
            "a": _over_shared([pair.a for pair in alike]),
            "b": _over_shared([pair.b for pair in alike]),
        },
        "benchmarks": differences,
        "items": [
            {
                "trace_id": pair.a.sample_id,
                "a": _row(pair.a),
                "b": _row(pair.b),
                "direction": pair.direction,
                "why": pair.why,
            }
            for pair in page.items
        ],
        "total": page.total,
    }


def _version(conn: Connection, first: TrainingDetails, entry: TrainingDetails, measures: list[Benchmark]) -> Json:
    training = entry.training
    common_pass_rate, common_rows = comparisons.on_first_questions(conn, first, entry)
    return training_views.version(entry, None) | {
        "holdout": training_views.figures(entry.verdict)
        | {"common_pass_rate": common_pass_rate, "common_rows": common_rows},
        "benchmarks": [_score(conn, entry, benchmark) for benchmark in measures],
        "promotion": training_views.promotion(entry),
        "rolled_back": training.state == "rolled_back",
        "model_id": training.plan.base.id,
        "learned_new": training.plan.new + training.plan.carried,
    }


def _score(conn: Connection, entry: TrainingDetails, benchmark: Benchmark) -> Json:
    report = entry.reports.get(benchmark.id)
    run = report_views.benchmark_run(conn, entry, report) if report else {}
    passed_on = ("candidate_score", "incumbent_score", "score_delta", "rows_scored", "rows_total", "items_digest")
    return {
        **{
            name: run.get(name)
            for name in (*passed_on, "learned_by_version", "incumbent_pass_rate", "candidate_pass_rate")
        },
        "benchmark_id": benchmark.id,
        "state": "not_measured" if report is None else "scored" if report.whole else "no_score",
        "benchmark_run_id": run.get("id"),
        "replay_status": run.get("status"),
        "comparable": bool(report and report.whole),
        "why": run.get("status_reason", "The benchmark was not attached when this version was tested."),
    }


def _difference(conn: Connection, a: TrainingDetails, b: TrainingDetails, benchmark: Benchmark) -> Json:
    found = comparisons.on_benchmark(conn, a.reports.get(benchmark.id), b.reports.get(benchmark.id))
    named = {"benchmark_id": benchmark.id, "name": benchmark.name, "check": benchmark.check}
    scores = {"a_score": found.a, "b_score": found.b, "delta": found.change, "rows_compared": found.rows}
    return named | scores | {"comparable": found.why is None, "why": found.why}


def _training(entry: TrainingDetails) -> Json:
    test = entry.test
    about = {
        "evaluation_id": test and test.id,
        "status": test and test.status,
        "judge_model": test and test.yardstick.model,
    }
    return training_views.attempt(entry) | {"holdout": training_views.figures(entry.verdict) | about}


def _run(report: Report) -> Json:
    scores = report_views.benchmark_scores(report)
    figures = {"score": scores["candidate_score"], "pass_rate": scores["candidate_pass_rate"]}
    return {
        "benchmark_run_id": report.id,
        **{name: scores[name] for name in ("status", "rows_scored", "rows_total")},
        **figures,
    }


def _row(row: ReportRow) -> Json:
    return {"evaluation_item_id": row.id, "score": row.candidate_score, "passed": passes(row.candidate_score or 0)}


def _over_shared(rows: list[ReportRow]) -> Json | None:
    scores = [row.candidate_score or 0 for row in rows]
    passed = sum(map(passes, scores))
    return (
        {"rows": len(rows), "mean": fmean(scores), "passed": passed, "pass_rate": passed / len(rows)} if rows else None
    )
