"""A training: its progress, its test, and the decisions that are open."""

from typing import Literal

from fastapi import APIRouter, Response

from tuneloop.api.reports.replies import evaluation
from tuneloop.base.errors import Invalid
from tuneloop.console import charts
from tuneloop.console.charts import Chart, Series
from tuneloop.console.context import PAGE_SIZE, Context, Form, PageNumber, done
from tuneloop.evaluation import report_search
from tuneloop.evaluation.report_search import ReportFilter
from tuneloop.models import kinds
from tuneloop.models.interface import Step
from tuneloop.operations import overview
from tuneloop.store.queries import Page
from tuneloop.trainings import action_rules, actions, records
from tuneloop.trainings.action_rules import Action

router = APIRouter(prefix="/trainings/{training_id}")


_SHOWN: dict[str, Literal["opponent", "candidate", "tie"]] = {"lost": "opponent", "won": "candidate", "tied": "tie"}
_ORDER = {"opponent": 0, "candidate": 1, None: 2, "tie": 3}
_DONE: dict[Action, str] = {
    "promote": "It is live.",
    "reject": "Rejected. Its samples go into the next training.",
    "rollback": "Rolled back.",
    "cancel": "Cancelled.",
    "retest": "It is being tested again.",
}


@router.get("")
def training_page(
    ctx: Context, training_id: str, benchmark: str = "", show: str = "", q: str = "", page: PageNumber = 1
) -> Response:
    with ctx.db.reading() as conn:
        entry = overview.of_training(conn, ctx.workspace_id, training_id)
        training, verdict = entry.training, entry.verdict
        report = entry.reports.get(benchmark) or entry.test
        # While it runs, the page is read every few seconds, and the answers are not all there.
        items = report_search.items(conn, report) if report and not training.running else []
        shown = {
            "available": actions.available(ctx.installation, conn, entry.history, training),
            "timeline": records.timeline(conn, training),
            "curve": _curve(records.loss_curve(conn, training.id)),
        }
        test, warnings = entry.test, []
        if test and not training.running and (test.terms.graders or test.terms.left_out):
            warnings = evaluation(conn, entry, test).warnings
    narrowing = ReportFilter(_SHOWN.get(show), failed=show == "unscored" or None, text=q or None)
    found, search_error = [], None
    try:
        found = sorted(report_search.filter_items(items, narrowing), key=lambda item: _ORDER[item.row.winner])
    except Invalid as error:
        search_error = error.message
    return ctx.page(
        "training/page",
        entry=entry,
        kind=kinds.of(training.plan.base),
        warnings=[
            warning["message"]
            for warning in warnings
            if warning["code"] in ("rows_left_out", "rows_unscored", "graders_not_applied")
        ],
        report=report if items else None,
        needs_force=action_rules.needs_force(training, verdict),
        gauges=[charts.gauge(bar) for bar in verdict.bars] if verdict else [],
        worse=report_search.regressions(report, items, training.plan.task) if report else [],
        questions=Page.of(found, PAGE_SIZE, (page - 1) * PAGE_SIZE),
        search_error=search_error,
        page=page,
        **shown,
    )


@router.post("/{action}")
async def decide(ctx: Context, training_id: str, action: Action, form: Form) -> Response:
    promotion = {"force": form.ticked("force"), "expected_revision": form.number("revision")}
    await ctx.api("POST", f"loop/training-runs/{training_id}/{action}", promotion if action == "promote" else None)
    return done(_DONE[action])


def _curve(steps: list[Step]) -> Chart | None:
    if not steps:
        return None
    series = [
        Series("Training", "line", "main", [step.train_loss for step in steps]),
        Series("Practice questions", "dots", "second", [step.practice_loss for step in steps]),
    ]
    positions = [step.number / max(step.of, step.number, 1) for step in steps]
    labels = [f"{step.number:,}" for step in steps]
    return charts.chart("Loss by step", labels, series, lambda loss: f"{loss:.3g}", positions=positions)
