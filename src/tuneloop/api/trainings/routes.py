"""Routes for trainings."""

from typing import Literal

from pydantic import StrictBool

from tuneloop.api.common import Body, CanRead, CanWrite, Count, Limit, Offset, Reason, RouteContext, new_router
from tuneloop.api.reports.replies import benchmark_run, serving
from tuneloop.api.trainings import replies
from tuneloop.base.errors import Invalid
from tuneloop.operations import overview
from tuneloop.operations.overview import TrainingDetails
from tuneloop.store.queries import Page
from tuneloop.trainings import action_rules, actions, records
from tuneloop.trainings.explanations import Outcome

router = new_router("/api/loop", "trainings")

_NO_REASON = Reason()


class PromoteBody(Body):
    expected_revision: Count | None = None
    force: StrictBool = False


@router.get("/pipelines/{pipeline_id}/attempts")
def list_trainings_of_pipeline(
    ctx: CanRead,
    pipeline_id: str,
    result: Outcome | None = None,
    model: Literal["main", "second"] | None = None,
    limit: Limit = 50,
    offset: Offset = 0,
) -> replies.TrainingSummaryPage:
    """List a pipeline's trainings."""
    with ctx.db.reading() as conn:
        entries = _with_result(overview.of_pipeline(conn, ctx.workspace_id, pipeline_id), result)
    page = Page.of(
        [entry for entry in entries if not model or entry.training.is_second == (model == "second")], limit, offset
    )
    return {"attempts": [replies.TrainingSummary(entry) for entry in page.items], "total": page.total}


@router.get("/training-runs")
def list_trainings(
    ctx: CanRead,
    rule_id: str | None = None,
    state: str | None = None,
    result: Outcome | None = None,
    limit: Limit = 50,
    offset: Offset = 0,
) -> replies.TrainingPage:
    """List the trainings of every pipeline, newest first."""
    if state and state not in replies.STATES.values():
        raise Invalid(f"state must be one of {', '.join(dict.fromkeys(replies.STATES.values()))}.")
    with ctx.db.reading() as conn:
        entries = _with_result(overview.of_workspace(conn, ctx.workspace_id, rule_id), result)
    page = Page.of(
        [entry for entry in entries if not state or replies.STATES[entry.training.state] == state], limit, offset
    )
    return {"runs": [replies.ListedTraining(entry) for entry in page.items], "total": page.total}


@router.get("/training-runs/{run_id}")
def get_training(ctx: CanRead, run_id: str) -> replies.TrainingDetail:
    """Read a training, its timeline and what can be done."""
    with ctx.db.reading() as conn:
        entry = overview.of_training(conn, ctx.workspace_id, run_id)
        events = records.timeline(conn, entry.training)
        available = actions.available(ctx.installation, conn, entry.history, entry.training)
        runs = [benchmark_run(conn, entry, report) for report in entry.reports.values() if report.benchmark_id]
    return replies.TrainingDetail(
        entry,
        timeline=[
            replies.Event(event, seq=index + 1, from_state=replies.STATES[events[index - 1].state] if index else None)
            for index, event in enumerate(events)
        ],
        benchmark=runs[0] if runs else None,
        benchmark_runs=[replies.BenchmarkRunName(run) for run in runs],
        available_actions=available,
        promote_needs_force=available["promote"] and action_rules.needs_force(entry.training, entry.verdict),
    )


@router.get("/training-runs/{run_id}/training-curve")
def get_training_curve(ctx: CanRead, run_id: str) -> replies.Curve:
    """Read a training's loss curve."""
    with ctx.db.reading() as conn:
        result, steps = records.get(conn, ctx.workspace_id, run_id).result, records.loss_curve(conn, run_id)
    return replies.Curve(
        run_id=run_id,
        points=[
            {"step": step.number, "train_loss": step.train_loss, "check_loss": step.practice_loss} for step in steps
        ],
        kept_step=result.kept_step if result else None,
        trained_steps=result.steps if result else steps[-1].number if steps else None,
        planned_steps=steps[0].of if steps else None,
        reason=None if steps else "It has not taken a training step.",
    )


@router.post("/training-runs/{run_id}/promote")
def promote_training(ctx: CanWrite, run_id: str, body: PromoteBody | None = None) -> replies.Decided:
    """Put a waiting training live."""
    body = body or PromoteBody()
    actions.promote(ctx.installation, ctx.caller, run_id, body.expected_revision, body.force)
    return _after_action(ctx, run_id, changed_live=True)


@router.post("/training-runs/{run_id}/reject")
def reject_training(ctx: CanWrite, run_id: str, body: Reason = _NO_REASON) -> replies.Decided:
    """Turn a waiting training down."""
    actions.reject(ctx.installation, ctx.caller, run_id, body.reason)
    return _after_action(ctx, run_id)


@router.post("/training-runs/{run_id}/cancel")
def cancel_training(ctx: CanWrite, run_id: str, body: Reason = _NO_REASON) -> replies.Decided:
    """Stop a running training."""
    actions.cancel(ctx.installation, ctx.caller, run_id, body.reason)
    return _after_action(ctx, run_id)


@router.post("/training-runs/{run_id}/rollback")
def roll_back_training(ctx: CanWrite, run_id: str, body: Reason = _NO_REASON) -> replies.Decided:
    """Put back what answered before a version."""
    actions.roll_back(ctx.installation, ctx.caller, run_id, body.reason)
    return _after_action(ctx, run_id, changed_live=True)


@router.post("/training-runs/{run_id}/retest", status_code=202)
def retest_training(ctx: CanWrite, run_id: str) -> replies.Decided:
    """Give an untested training another test."""
    actions.retest(ctx.installation, ctx.caller, run_id)
    return _after_action(ctx, run_id)


def _after_action(ctx: RouteContext, run_id: str, *, changed_live: bool = False) -> replies.Decided:
    with ctx.db.reading() as conn:
        entry = overview.of_training(conn, ctx.workspace_id, run_id)
    live = serving(entry.history.pipeline.model_name, entry.history.live) if changed_live else None
    return {"run": replies.Training(entry), "serving": live}


def _with_result(entries: list[TrainingDetails], result: Outcome | None) -> list[TrainingDetails]:
    """Newest first. One that waits for a person still counts as running."""
    return [
        entry
        for entry in entries[::-1]
        if result in (None, entry.outcome) or (result == "running" and entry.training.open)
    ]
