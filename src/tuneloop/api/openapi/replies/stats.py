"""A workspace's totals, and how they moved."""

from datetime import date
from typing import Literal

from typing_extensions import TypedDict

from tuneloop.api.openapi.replies.reports import Figures
from tuneloop.api.openapi.replies.samples import FeedbackCounts, Unsaved, WireVerdict
from tuneloop.api.openapi.replies.trainings import Training


class PipelineCounts(TypedDict):
    total: int
    training: int
    needs_you: int
    serving: int
    paused: int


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


class TrainingPoint(Training, Figures):
    run_id: str
    trainer_eval_loss: float | None
    promote_margin: float | None
    promote_min_win_rate: float | None
    mean_change_needed: float | None
    base_model_revision: str
    train_type: Literal["lora"]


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
