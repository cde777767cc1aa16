"""Routes for trainings."""

from dataclasses import asdict
from typing import Literal

from fastapi import APIRouter
from pydantic import StrictBool

from tuneloop.access.keys import Caller
from tuneloop.api import report_views
from tuneloop.api import training_views as views
from tuneloop.api.common import Body, Count, CurrentInstallation, Json, Limit, Offset, Reader, Reason, Writer
from tuneloop.base.errors import Invalid
from tuneloop.installation import Installation
from tuneloop.operations import overview
from tuneloop.operations.overview import TrainingDetails
from tuneloop.store.queries import Page
from tuneloop.trainings import action_rules, actions, records
from tuneloop.trainings.explanations import Outcome

router = APIRouter(prefix="/api/loop", tags=["trainings"])

_NO_REASON = Reason()


class PromoteBody(Body):
    expected_revision: Count | None = None
    force: StrictBool = False


@router.get("/pipelines/{pipeline_id}/attempts")
def list_trainings_of_pipeline(
    installation: CurrentInstallation,
    caller: Reader,
    pipeline_id: str,
    result: Outcome | None = None,
    model: Literal["main", "second"] | None = None,
    limit: Limit = 50,
    offset: Offset = 0,
) -> Json:
    with installation.db.reading() as conn:
        entries = _with_result(overview.of_pipeline(conn, caller.workspace_id, pipeline_id), result)
    page = Page.of(
        [one for one in entries if not model or one.training.is_second == (model == "second")], limit, offset
    )
    return {"attempts": [views.attempt(entry) for entry in page.items], "total": page.total}


@router.get("/training-runs")
def list_trainings(
    installation: CurrentInstallation,
    caller: Reader,
    rule_id: str | None = None,
    state: str | None = None,
    result: Outcome | None = None,
    limit: Limit = 50,
    offset: Offset = 0,
) -> Json:
    if state and state not in views.STATES.values():
        raise Invalid(f"state must be one of {', '.join(dict.fromkeys(views.STATES.values()))}.")
    with installation.db.reading() as conn:
        entries = _with_result(overview.of_workspace(conn, caller.workspace_id, rule_id), result)
    page = Page.of([one for one in entries if not state or views.STATES[one.training.state] == state], limit, offset)
    return {"runs": [views.run(entry) | {"attempt": views.attempt(entry)} for entry in page.items], "total": page.total}


@router.get("/training-runs/{run_id}")
def get_training(installation: CurrentInstallation, caller: Reader, run_id: str) -> Json:
    with installation.db.reading() as conn:
        entry = overview.of_training(conn, caller.workspace_id, run_id)
        training, verdict = entry.training, entry.verdict
        events = records.timeline(conn, training)
        available = actions.available(installation, conn, entry.history, training)
        runs = [report_views.benchmark_run(conn, entry, one) for one in entry.reports.values() if one.benchmark_id]
    states = [views.STATES[event.state] for event in events]
    undecided: Json = dict.fromkeys(("policy", "k", "verdict", "reason", "weighted_delta")) | {"measurements": []}
    return {
        **views.standing(entry),
        "run": views.run(entry),
        "timeline": [
            {
                "seq": index + 1,
                "ts": event.at,
                "from_state": states[index - 1] if index else None,
                "to_state": states[index],
            }
            | {"reason": event.reason, "error_code": event.error_code, "detail": {}, "actor": event.actor}
            for index, event in enumerate(events)
        ],
        "benchmark": runs[0] if runs else None,
        "benchmark_runs": [
            {
                "benchmark_id": one["benchmark_id"],
                "name": one["benchmark_name"],
                "run_id": one["id"],
                "status": one["status"],
            }
            for one in runs
        ],
        "links": dict.fromkeys(("training_job_url", "candidate_url", "evaluation_url", "benchmark_url")),
        "available_actions": available,
        "promote_needs_force": available["promote"] and action_rules.needs_force(training, verdict),
        "promotion": (views.promotion(entry) or undecided)
        | {"outcome": entry.outcome, "decision": views.decision(training)},
        "verdict_checks": verdict and [asdict(bar) for bar in verdict.bars],
        "verdict_checks_withheld": None,
        "cost": views.cost(entry.spent),
        "traces_filter_attempt": True,
    }


@router.get("/training-runs/{run_id}/training-curve")
def get_curve(installation: CurrentInstallation, caller: Reader, run_id: str) -> Json:
    with installation.db.reading() as conn:
        result, steps = records.get(conn, caller.workspace_id, run_id).result, records.loss_curve(conn, run_id)
    return {
        "run_id": run_id,
        "points": [
            {"step": step.number, "train_loss": step.train_loss, "check_loss": step.practice_loss} for step in steps
        ],
        "kept_step": result and result.kept_step,
        "trained_steps": result.steps if result else steps[-1].number if steps else None,
        "planned_steps": steps[0].of if steps else None,
        "keeps_last": False,
        "reason": None if steps else "It has not taken a training step.",
    }


@router.post("/training-runs/{run_id}/promote")
def promote(installation: CurrentInstallation, caller: Writer, run_id: str, body: PromoteBody | None = None) -> Json:
    body = body or PromoteBody()
    actions.promote(installation, caller, run_id, body.expected_revision, body.force)
    return _after_action(installation, caller, run_id, changed_live=True)


@router.post("/training-runs/{run_id}/reject")
def reject(installation: CurrentInstallation, caller: Writer, run_id: str, body: Reason = _NO_REASON) -> Json:
    actions.reject(installation, caller, run_id, body.reason)
    return _after_action(installation, caller, run_id)


@router.post("/training-runs/{run_id}/cancel")
def cancel(installation: CurrentInstallation, caller: Writer, run_id: str, body: Reason = _NO_REASON) -> Json:
    actions.cancel(installation, caller, run_id, body.reason)
    return _after_action(installation, caller, run_id)


@router.post("/training-runs/{run_id}/rollback")
def roll_back(installation: CurrentInstallation, caller: Writer, run_id: str, body: Reason = _NO_REASON) -> Json:
    actions.roll_back(installation, caller, run_id, body.reason)
    return _after_action(installation, caller, run_id, changed_live=True)


@router.post("/training-runs/{run_id}/retest", status_code=202)
def retest(installation: CurrentInstallation, caller: Writer, run_id: str) -> Json:
    actions.retest(installation, caller, run_id)
    return _after_action(installation, caller, run_id)


def _after_action(installation: Installation, caller: Caller, run_id: str, *, changed_live: bool = False) -> Json:
    with installation.db.reading() as conn:
        entry = overview.of_training(conn, caller.workspace_id, run_id)
    serving = views.serving(entry.history.pipeline.model_name, entry.history.live) if changed_live else None
    return {"run": views.run(entry), "serving": serving}


def _with_result(entries: list[TrainingDetails], result: Outcome | None) -> list[TrainingDetails]:
    """Newest first. One that waits for a person still counts as running."""
    return [
        one for one in entries[::-1] if result in (None, one.outcome) or (result == "running" and one.training.open)
    ]
