"""Benchmarks, their results over time, and their place in a pipeline."""

from datetime import datetime
from typing import Annotated, Literal

from typing_extensions import TypedDict

from tuneloop.api.openapi.replies.common import Null, Sentence, Storage, Total, about
from tuneloop.api.openapi.replies.reports import Asked, BenchmarkRun, Judged, ReportStatus, RightAnswer
from tuneloop.api.openapi.replies.trainings import Decision
from tuneloop.evaluation.benchmarks import Check
from tuneloop.evaluation.policies import Policy

Status = Literal["active", "retired"]


class Scoring(TypedDict):
    metric: Literal["exact_match", "judge_overall"]
    scale: Literal["0..1"]
    aggregate: Literal["mean"]
    require_all_rows: Literal[True]


class Benchmark(Judged):
    """A frozen set of questions."""

    id: str
    workspace_id: str
    name: str
    check: Check
    status: Status
    scoring: Scoring
    item_count: int
    items_erased: Annotated[int, about("Of item_count. They went with their samples, and no score counts them.")]
    left_out_trace_ids: Annotated[list[str], about("Samples that were chosen, and that a live version had learned.")]
    notes: list[Sentence]
    items_digest: str
    storage: Storage
    created_by: str
    created_at: datetime
    retired_by: str | None
    retired_at: datetime | None


class BenchmarkReply(TypedDict):
    benchmark: Benchmark


class BenchmarkPage(TypedDict):
    benchmarks: list[Benchmark]
    total: Total


class Question(Asked):
    id: int
    ordinal: int
    source_trace_id: Annotated[str | None, about("Null once the sample is deleted.")]
    source_trace_url: Null


class QuestionPage(TypedDict):
    items: list[Question]
    total: Total


class BenchmarkPoint(BenchmarkRun):
    benchmark_run_id: str
    rule_id: str
    rule_name: str
    attempt_no: int
    run_seq: int
    version: int | None
    checkpoint_id: str | None
    decision: Decision | None


class BenchmarkHistory(TypedDict):
    benchmark_id: str
    points: list[BenchmarkPoint]
    total: Total


class MeasuredTraining(TypedDict):
    run_id: str
    attempt: int
    version: int | None
    benchmark_run_id: str
    status: ReportStatus


class QuestionScore(TypedDict):
    attempt: int
    score: float | None
    passed: bool | None


class QuestionResults(TypedDict):
    item_id: int
    ordinal: int
    question: Annotated[str, about("Empty once the sample is deleted.")]
    right_answer: str | None
    reference: RightAnswer | None
    results: list[QuestionScore]


class QuestionResultsPage(TypedDict):
    benchmark_id: str
    pipeline_id: str
    trainings: list[MeasuredTraining]
    items: list[QuestionResults]
    total: Total
    limit: int
    offset: int


class Attachment(TypedDict):
    benchmark_id: str
    name: str
    benchmark_status: Status
    check: Check
    item_count: int
    items_digest: str
    storage: Storage
    attached: bool
    primary: bool
    priority: Annotated[int | None, about("1 is the first. Null once it is removed.")]
    added_at: datetime
    added_by: str
    removed_at: datetime | None
    removed_by: str | None


class PolicyInForce(TypedDict):
    policy: Policy
    k: int | None
    updated_at: datetime
    updated_by: str


class Attachments(TypedDict):
    rule_id: str
    promotion_policy: PolicyInForce
    benchmarks: Annotated[list[Attachment], about("Every one that was ever attached.")]
