"""Routes for a training's test and its benchmark runs."""

from typing import Annotated, Literal

from fastapi import Query
from pydantic import BaseModel, Field

from tuneloop.api.common import MAX_PAGE, CanRead, new_router
from tuneloop.api.reports import replies
from tuneloop.evaluation import report_search, reports
from tuneloop.evaluation.report_search import ReportFilter, ReportItem
from tuneloop.evaluation.reports import Report
from tuneloop.operations import overview
from tuneloop.store.database import Connection
from tuneloop.store.queries import Page

router = new_router("/api/loop", "reports")


class RowQuery(BaseModel):
    """The filters of a report's rows, by the wire's names."""

    winner: Literal["candidate", "serving", "tie"] | None = None
    candidate_passed: bool | None = None
    incumbent_passed: bool | None = None
    orders: Literal["agreed", "disagreed"] | None = None
    has_reference: bool | None = None
    status: Literal["scored", "failed"] | None = None
    sort: Literal["score_change"] | None = None
    q: str | None = None
    limit: Annotated[int, Field(ge=1, le=MAX_PAGE)] = 50
    offset: Annotated[int, Field(ge=0)] = 0


@router.get("/evaluations/{evaluation_id}")
def get_test(ctx: CanRead, evaluation_id: str) -> replies.Report:
    """Read the report of a training's test."""
    with ctx.db.reading() as conn:
        report = reports.get(conn, ctx.workspace_id, evaluation_id, on_benchmark=False)
        return replies.evaluation(conn, overview.of_training(conn, ctx.workspace_id, report.training_id), report)


@router.get("/evaluations/{evaluation_id}/items")
def list_test_rows(ctx: CanRead, evaluation_id: str, by: Annotated[RowQuery, Query()]) -> replies.ReportRowPage:
    """List a test's questions with both answers."""
    with ctx.db.reading() as conn:
        items, counts = _search(conn, reports.get(conn, ctx.workspace_id, evaluation_id, on_benchmark=False), by)
    return {"items": [replies.ReportRow(item) for item in items], **counts}


@router.get("/benchmark-runs/{benchmark_run_id}")
def get_benchmark_run(ctx: CanRead, benchmark_run_id: str) -> replies.BenchmarkRunReply:
    """Read a training's result on a benchmark."""
    with ctx.db.reading() as conn:
        report = reports.get(conn, ctx.workspace_id, benchmark_run_id, on_benchmark=True)
        entry = overview.of_training(conn, ctx.workspace_id, report.training_id)
        return {"benchmark_run": replies.benchmark_run(conn, entry, report)}


@router.get("/benchmark-runs/{benchmark_run_id}/items")
def list_benchmark_run_rows(
    ctx: CanRead, benchmark_run_id: str, by: Annotated[RowQuery, Query()]
) -> replies.BenchmarkRunRowPage:
    """List a benchmark run's answers."""
    with ctx.db.reading() as conn:
        items, counts = _search(conn, reports.get(conn, ctx.workspace_id, benchmark_run_id, on_benchmark=True), by)
    return {"items": [replies.BenchmarkRunRow(item) for item in items], **counts}


def _search(conn: Connection, report: Report, by: RowQuery) -> tuple[list[ReportItem], replies.RowCounts]:
    wanted = ReportFilter(
        winner="opponent" if by.winner == "serving" else by.winner,
        candidate_passed=by.candidate_passed,
        opponent_passed=by.incumbent_passed,
        orders_agreed=by.orders and by.orders == "agreed",
        has_right_answer=by.has_reference,
        failed=by.status and by.status == "failed",
        text=by.q,
        by_score_change=by.sort is not None,
    )
    everything = report_search.items(conn, report)
    page = Page.of(report_search.filter_items(everything, wanted), by.limit, by.offset)
    return page.items, {"total": page.total, "searched": None if by.q is None else len(everything)}
