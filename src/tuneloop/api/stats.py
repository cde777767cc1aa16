"""Routes for a workspace's totals, and how they moved."""

from typing import Annotated

from fastapi import APIRouter, Query

from tuneloop.api import sample_views, training_views
from tuneloop.api.common import CurrentInstallation, Json, Reader
from tuneloop.evaluation import verdict
from tuneloop.operations import overview, read_your_writes
from tuneloop.operations.overview import TrainingDetails
from tuneloop.pipelines import records as pipelines
from tuneloop.pipelines import selection
from tuneloop.samples import counts, filters, missed_calls

router = APIRouter(prefix="/api/loop", tags=["stats"])


@router.get("/stats")
def get_stats(installation: CurrentInstallation, caller: Reader) -> Json:
    everything = filters.in_workspace(caller.workspace_id)
    with installation.db.reading() as conn:
        standings, verdicts = (
            counts.by_standing(conn, everything),
            counts.feedback_by_verdict(conn, caller.workspace_id),
        )
        activities = [overview.activities(past) for past in overview.histories(conn, caller.workspace_id)]
        recent, misses = counts.recent(conn, everything), missed_calls.recent(conn, caller.workspace_id)
        waiting = read_your_writes.waiting_calls(installation, conn)
    doing = {name: sum(one[name] for one in activities) for name in ("training", "needs_you", "serving", "paused")}
    return {
        "stats": {
            "traces": sum(standings.values()),
            "signalled_traces": sum(standings.values()) - standings["unreviewed"],
            "signals": sum(verdicts.values()),
            "by_verdict": sample_views.by_wire_verdict(verdicts),
            "by_source": {"human": sum(verdicts.values())},
            "ready": {"sft": standings["good"] + standings["corrected"]},
            "capture": sample_views.not_recorded(misses),
            "waiting_calls": waiting,
            "samples_recent": recent,
            "feedback": standings,
            "pipelines": {"total": len(activities), **doing},
        }
    }


@router.get("/metrics/history")
def get_history(
    installation: CurrentInstallation,
    caller: Reader,
    rule_id: str | None = None,
    limit: Annotated[int, Query(ge=1, le=500)] = 200,
    days: Annotated[int, Query(ge=1, le=365)] = 90,
) -> Json:
    with installation.db.reading() as conn:
        entries = overview.of_workspace(conn, caller.workspace_id, rule_id)
        where = filters.in_workspace(caller.workspace_id)
        if rule_id:
            where = selection.where(conn, pipelines.get(conn, caller.workspace_id, rule_id))
        samples, feedback = (
            counts.standings_by_day(conn, where, days),
            counts.feedback_by_day(conn, caller.workspace_id, days),
        )
    return {
        "runs": [_point(entry) for entry in entries[-limit:]],
        "truncated": len(entries) > limit,
        "signals": [
            {"day": day, "total": sum(verdicts.values()), "by_verdict": sample_views.by_wire_verdict(verdicts)}
            for day, verdicts in feedback.items()
        ],
        "samples": [{"day": day, **standings} for day, standings in samples.items()],
    }


def _point(entry: TrainingDetails) -> Json:
    run, found = training_views.run(entry), entry.verdict
    return {
        **run,
        **training_views.figures(found),
        "run_id": run["id"],
        "trainer_eval_loss": run["training_eval_loss"],
        "promote_margin": found and verdict.MEAN_CHANGE,
        "promote_min_win_rate": found and verdict.MIN_WIN_RATE,
        "mean_change_needed": found and found.mean_change_needed,
        "base_model_revision": entry.training.plan.base.revision,
        "train_type": "lora",
    }
