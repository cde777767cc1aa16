"""Benchmarks as they go on the wire."""

from datetime import datetime
from typing import Annotated, Literal

from typing_extensions import TypedDict

from tuneloop.api import runbios
from tuneloop.api.common import Sentence, Storage, Total
from tuneloop.api.reports.replies import (
    Asked,
    BenchmarkRun,
    Judged,
    ReportStatus,
    RightAnswer,
    SampleId,
    judged,
    right_answer,
)
from tuneloop.api.trainings.replies import Decision, decision
from tuneloop.api.views import From, Inline, Payload, View, about, same
from tuneloop.evaluation import benchmarks
from tuneloop.evaluation.benchmarks import Check, FrozenQuestion
from tuneloop.evaluation.policies import Policy
from tuneloop.operations.overview import TrainingDetails
from tuneloop.pipelines import attachments
from tuneloop.pipelines.records import Pipeline
from tuneloop.store.database import Connection

Status = Literal["active", "retired"]

_benchmark = From[benchmarks.Benchmark]()
_frozen = From[FrozenQuestion]()
_entry = From[TrainingDetails]()
_attachment = From[attachments.Attachment]()
_pipeline = From[Pipeline]()


def status(benchmark: benchmarks.Benchmark) -> Status:
    return "retired" if benchmark.retired_at else "active"


def _judge(benchmark: benchmarks.Benchmark) -> Judged:
    judge = judged(benchmark.yardstick, benchmark.max_tokens)
    return {**judge, "judge_model": ""} if benchmark.check == "exact" else judge


class Scoring(Payload):
    metric: Literal["exact_match", "judge_overall"]
    scale: Literal["0..1"] = "0..1"
    aggregate: Literal["mean"] = "mean"
    require_all_rows: Literal[True] = True


class _Described(View[benchmarks.Benchmark]):
    name: str = same()
    check: Check = same()
    item_count: int = _benchmark(lambda b: b.size)
    items_digest: str = _benchmark(lambda b: b.digest)
    storage: Storage = _benchmark(lambda b: Storage.of(b.bytes, b.size))


class Benchmark(_Described):
    """A frozen set of questions."""

    id: str = same()
    workspace_id: str = same()
    status: Status = _benchmark(status)
    judge: Inline[Judged] = _benchmark(_judge)
    scoring: Scoring = _benchmark(lambda b: Scoring(metric="exact_match" if b.check == "exact" else "judge_overall"))
    items_erased: int = _benchmark(
        lambda b: b.erased, "Of item_count. They went with their samples, and no score counts them."
    )
    left_out_trace_ids: list[str] = _benchmark(
        lambda b: b.left_out or [], "Samples that were chosen, and that a live version had learned."
    )
    notes: list[Sentence] = same()
    created_by: str = same()
    created_at: datetime = same()
    retired_by: str | None = same()
    retired_at: datetime | None = same()


class BenchmarkReply(TypedDict):
    benchmark: Benchmark


class BenchmarkPage(TypedDict):
    benchmarks: list[Benchmark]
    total: Total


class Question(View[FrozenQuestion], runbios.Question):
    id: int = same()
    ordinal: int = _frozen(lambda f: f.position)
    source_trace_id: SampleId = _frozen(lambda f: f.sample_id if f.sample_exists else None)
    asked: Inline[Asked] = _frozen(lambda f: Asked(f.question))


class QuestionPage(TypedDict):
    items: list[Question]
    total: Total


class BenchmarkPoint(View[TrainingDetails]):
    run: Inline[BenchmarkRun]
    benchmark_run_id: str
    rule_id: str = _entry(lambda e: e.training.pipeline_id)
    rule_name: str = _entry(lambda e: e.history.pipeline.settings.name)
    attempt_no: int = _entry(lambda e: e.training.number)
    run_seq: int = _entry(lambda e: e.training.number)
    version: int | None = _entry(lambda e: e.training.version)
    checkpoint_id: str | None = _entry(lambda e: e.training.id if e.training.has_weights else None)
    decision: Decision | None = _entry(lambda e: decision(e.training))


class BenchmarkHistory(TypedDict):
    benchmark_id: str
    points: list[BenchmarkPoint]
    total: Total


class MeasuredTraining(View[TrainingDetails]):
    run_id: str = _entry(lambda e: e.training.id)
    attempt: int = _entry(lambda e: e.training.number)
    version: int | None = _entry(lambda e: e.training.version)
    benchmark_run_id: str
    status: ReportStatus


class QuestionScore(TypedDict):
    attempt: int
    score: float | None
    passed: bool | None


_right_answer = _frozen.optional(lambda f: f.question.right_answer if f.question else None)


class QuestionResults(View[FrozenQuestion]):
    item_id: int = _frozen(lambda f: f.id)
    ordinal: int = _frozen(lambda f: f.position)
    question: str = _frozen(
        lambda f: f.question.prompt.question if f.question else "", "Empty once the sample is deleted."
    )
    right_answer: str | None = _right_answer(lambda a: a.text or None)
    reference: RightAnswer | None = _frozen(lambda f: right_answer(f.question))
    results: list[QuestionScore]


class QuestionResultsPage(TypedDict):
    benchmark_id: str
    pipeline_id: str
    trainings: list[MeasuredTraining]
    items: list[QuestionResults]
    total: Total
    limit: int
    offset: int


class Attachment(View[attachments.Attachment]):
    benchmark_id: str = _attachment(lambda a: a.benchmark.id)
    benchmark: Inline[_Described] = _attachment(lambda a: _Described(a.benchmark))
    benchmark_status: Status = _attachment(lambda a: status(a.benchmark))
    attached: bool = _attachment(lambda a: a.priority is not None)
    primary: bool = _attachment(lambda a: a.priority == 1)
    priority: int | None = same("1 is the first. Null once it is removed.")
    added_at: datetime = same()
    added_by: str = same()
    removed_at: datetime | None = same()
    removed_by: str | None = same()


class PolicyInForce(View[Pipeline]):
    policy: Policy = _pipeline(lambda p: p.settings.policy)
    k: int | None = _pipeline(lambda p: p.settings.k)
    updated_at: datetime = same()
    updated_by: str = same()


class Attachments(TypedDict):
    rule_id: str
    promotion_policy: PolicyInForce
    benchmarks: Annotated[list[Attachment], about("Every one that was ever attached.")]


def attached(conn: Connection, pipeline: Pipeline) -> Attachments:
    listed = [Attachment(attachment) for attachment in attachments.ever_attached(conn, pipeline)]
    return {"rule_id": pipeline.id, "promotion_policy": PolicyInForce(pipeline), "benchmarks": listed}
