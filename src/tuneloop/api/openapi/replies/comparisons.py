"""Versions, or any two trainings, side by side."""

from typing import Annotated, Literal

from typing_extensions import TypedDict

from tuneloop.api.openapi.replies.benchmarks import Attachments
from tuneloop.api.openapi.replies.common import Total, Zero, about
from tuneloop.api.openapi.replies.reports import Figures, ReportStatus
from tuneloop.api.openapi.replies.trainings import Ruling, TrainingSummary, Version
from tuneloop.evaluation.benchmarks import Check
from tuneloop.operations.comparisons import Direction

Why = Annotated[str | None, about("Why it is not comparable.")]


class VersionFigures(Figures):
    common_pass_rate: Annotated[float | None, about("On the questions that v1 was asked.")]
    common_rows: int | None


class VersionScore(TypedDict):
    benchmark_id: str
    state: Literal["not_measured", "scored", "no_score"]
    benchmark_run_id: str | None
    replay_status: ReportStatus | None
    candidate_score: float | None
    incumbent_score: float | None
    score_delta: float | None
    candidate_pass_rate: float | None
    incumbent_pass_rate: float | None
    rows_scored: int | None
    rows_total: int | None
    items_digest: str | None
    learned_by_version: int | None
    comparable: bool
    why: Why


class ComparedVersion(Version):
    holdout: VersionFigures
    benchmarks: list[VersionScore]
    promotion: Ruling | None
    rolled_back: bool
    model_id: str
    learned_new: int


class Difference(TypedDict):
    benchmark_id: str
    name: str
    check: Check
    a_score: float | None
    b_score: float | None
    rows_compared: Annotated[int, about("The questions that both were scored on. Comparable scores are over these.")]
    delta: Annotated[float | None, about("b less a.")]
    comparable: bool
    why: Why


CommonSet = TypedDict("CommonSet", {"rows": int, "from": str | None})


class VersionComparison(Attachments):
    versions: list[ComparedVersion]
    a: int | None
    b: int | None
    differences: list[Difference]
    common_set: CommonSet


class TrainingFigures(Figures):
    evaluation_id: str | None
    status: ReportStatus | None
    judge_model: str | None


class ComparedTraining(TrainingSummary):
    holdout: TrainingFigures


class SharedScores(TypedDict):
    rows: int
    mean: float
    passed: int
    pass_rate: float


class SharedQuestions(TypedDict):
    rows: int
    comparable: bool
    why: Why
    answer_changed: int
    answer_unknown: Zero
    higher: int | None
    lower: int | None
    same: int | None
    a: SharedScores | None
    b: SharedScores | None


class RunScore(TypedDict):
    benchmark_run_id: str
    status: ReportStatus
    rows_scored: int
    rows_total: int
    score: float | None
    pass_rate: float | None


class RunDifference(Difference):
    a: RunScore
    b: RunScore


class RowScore(TypedDict):
    evaluation_item_id: int
    score: float | None
    passed: bool


class ComparedQuestion(TypedDict):
    trace_id: str
    a: RowScore
    b: RowScore
    direction: Annotated[Direction | None, about("Of b against a.")]
    why: Why


class TrainingComparison(TypedDict):
    rule_id: str
    a: ComparedTraining
    b: ComparedTraining
    tie_band: float
    shared_sample: SharedQuestions
    benchmarks: list[RunDifference]
    items: list[ComparedQuestion]
    total: Total
