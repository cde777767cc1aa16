"""Routes for a training's test and its benchmark runs."""

from typing import Annotated, Literal

from fastapi import APIRouter, Query
from pydantic import BaseModel, Field

from tuneloop.api import report_views as views
from tuneloop.api.common import MAX_PAGE, CurrentInstallation, Json, Reader
from tuneloop.evaluation import report_search, reports
from tuneloop.evaluation.report_search import ReportFilter
from tuneloop.evaluation.reports import Report
from tuneloop.operations import overview
from tuneloop.store.database import Connection
from tuneloop.store.queries import Page

router = APIRouter(prefix="/api/loop", tags=["reports"])


class ItemFilter(BaseModel):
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
def get_test(installation: CurrentInstallation, caller: Reader, evaluation_id: str) -> Json:
    with installation.db.reading() as conn:
        report = reports.get(conn, caller.workspace_id, evaluation_id, on_benchmark=False)
        return views.evaluation(conn, overview.of_training(conn, caller.workspace_id, report.training_id), report)


@router.get("/evaluations/{evaluation_id}/items")
def list_test_rows(
    installation: CurrentInstallation, caller: Reader, evaluation_id: str, by: Annotated[ItemFilter, Query()]
) -> Json:
    with installation.db.reading() as conn:
        return _items(conn, reports.get(conn, caller.workspace_id, evaluation_id, on_benchmark=False), by)


@router.get("/benchmark-runs/{benchmark_run_id}")
def get_benchmark_run(installation: CurrentInstallation, caller: Reader, benchmark_run_id: str) -> Json:
    with installation.db.reading() as conn:
        report = reports.get(conn, caller.workspace_id, benchmark_run_id, on_benchmark=True)
        entry = overview.of_training(conn, caller.workspace_id, report.training_id)
        return {"benchmark_run": views.benchmark_run(conn, entry, report)}


@router.get("/benchmark-runs/{benchmark_run_id}/items")
def list_benchmark_run_rows(
    installation: CurrentInstallation, caller: Reader, benchmark_run_id: str, by: Annotated[ItemFilter, Query()]
) -> Json:
    with installation.db.reading() as conn:
        return _items(conn, reports.get(conn, caller.workspace_id, benchmark_run_id, on_benchmark=True), by)


def _items(conn: Connection, report: Report, by: ItemFilter) -> Json:
    narrowing = ReportFilter(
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
    page = Page.of(report_search.filter_items(everything, narrowing), by.limit, by.offset)
    searched = None if by.q is None else len(everything)
    return {"items": [views.item(item) for item in page.items], "total": page.total, "searched": searched}
