"""Routes for a workspace's totals, and how they moved."""

from datetime import date
from typing import Annotated, Literal

from fastapi import Query
from typing_extensions import TypedDict

from tuneloop.api.common import CanRead, new_router
from tuneloop.api.reports.replies import Figures
from tuneloop.api.samples.replies import FeedbackCounts, Unsaved, WireVerdict, by_wire_verdict
from tuneloop.api.trainings.replies import Training
from tuneloop.api.views import From, Inline, View
from tuneloop.evaluation import verdict
from tuneloop.operations import overview, read_your_writes
from tuneloop.operations.overview import TrainingDetails
from tuneloop.pipelines import records as pipelines
from tuneloop.pipelines import selection
from tuneloop.samples import counts, filters, missed_calls

router = new_router("/api/loop", "stats")

_activities = From[list[dict[overview.Activity, bool]]]()
_entry = From[TrainingDetails]()
_verdict = _entry.optional(lambda e: e.verdict)


class PipelineCounts(View[list[dict[overview.Activity, bool]]]):
    total: int = _activities(len)
    training: int = _activities(lambda each: sum(doing["training"] for doing in each))
    needs_you: int = _activities(lambda each: sum(doing["needs_you"] for doing in each))
    serving: int = _activities(lambda each: sum(doing["serving"] for doing in each))
    paused: int = _activities(lambda each: sum(doing["paused"] for doing in each))


class Stats(TypedDict):
    traces: int
    signalled_traces: int
    signals: int
    by_verdict: dict[WireVerdict, int]
    by_source: dict[str, int]
    ready: dict[str, int]
    capture: Unsaved
    waiting_calls: int
    samples_recent: int
    feedback: FeedbackCounts
    pipelines: PipelineCounts


class StatsReply(TypedDict):
    stats: Stats


class TrainingPoint(Training):
    figures: Inline[Figures] = _entry(lambda e: Figures(e.verdict))
    run_id: str = _entry(lambda e: e.training.id)
    trainer_eval_loss: float | None = _entry(lambda e: e.training.result.practice_loss if e.training.result else None)
    promote_margin: float | None = _verdict(lambda _: verdict.MEAN_CHANGE)
    promote_min_win_rate: float | None = _verdict(lambda _: verdict.MIN_WIN_RATE)
    mean_change_needed: float | None = _verdict(lambda v: v.mean_change_needed)
    base_model_revision: str = _entry(lambda e: e.training.plan.base.revision)
    train_type: Literal["lora"] = "lora"


class FeedbackDay(TypedDict):
    day: date
    total: int
    by_verdict: dict[WireVerdict, int]


class SamplesDay(FeedbackCounts):
    day: date


class History(TypedDict):
    runs: list[TrainingPoint]
    truncated: bool
    signals: list[FeedbackDay]
    samples: list[SamplesDay]


@router.get("/stats")
def get_stats(ctx: CanRead) -> StatsReply:
    """Count the workspace's samples, feedback and pipelines."""
    everything = filters.in_workspace(ctx.workspace_id)
    with ctx.db.reading() as conn:
        by_feedback = counts.by_feedback(conn, everything)
        verdicts = counts.feedback_by_verdict(conn, ctx.workspace_id)
        activities = [overview.activities(past) for past in overview.histories(conn, ctx.workspace_id)]
        recent, misses = counts.recent(conn, everything), missed_calls.recent(conn, ctx.workspace_id)
        waiting = read_your_writes.waiting_calls(ctx.installation, conn)
    return {
        "stats": {
            "traces": sum(by_feedback.values()),
            "signalled_traces": sum(by_feedback.values()) - by_feedback["unreviewed"],
            "signals": sum(verdicts.values()),
            "by_verdict": by_wire_verdict(verdicts),
            "by_source": {"human": sum(verdicts.values())},
            "ready": {"sft": by_feedback["good"] + by_feedback["corrected"]},
            "capture": Unsaved(misses),
            "waiting_calls": waiting,
            "samples_recent": recent,
            "feedback": FeedbackCounts(by_feedback),
            "pipelines": PipelineCounts(activities),
        }
    }


@router.get("/metrics/history")
def get_history(
    ctx: CanRead,
    rule_id: str | None = None,
    limit: Annotated[int, Query(ge=1, le=500)] = 200,
    days: Annotated[int, Query(ge=1, le=365)] = 90,
) -> History:
    """Follow trainings, samples and feedback over time."""
    with ctx.db.reading() as conn:
        entries = overview.of_workspace(conn, ctx.workspace_id, rule_id)
        where = filters.in_workspace(ctx.workspace_id)
        if rule_id:
            where = selection.where(conn, pipelines.get(conn, ctx.workspace_id, rule_id))
        samples = counts.statuses_by_day(conn, where, days)
        feedback = counts.feedback_by_day(conn, ctx.workspace_id, days)
    return {
        "runs": [TrainingPoint(entry) for entry in entries[-limit:]],
        "truncated": len(entries) > limit,
        "signals": [
            {"day": day, "total": sum(verdicts.values()), "by_verdict": by_wire_verdict(verdicts)}
            for day, verdicts in feedback.items()
        ],
        "samples": [SamplesDay(by_feedback, day=day) for day, by_feedback in samples.items()],
    }
