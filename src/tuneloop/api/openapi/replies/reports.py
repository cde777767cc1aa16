"""A training's test and its benchmark runs. The candidate is the training, and the incumbent its opponent."""

from datetime import datetime
from typing import Annotated, Literal

from typing_extensions import TypedDict

from tuneloop.api.openapi.replies.common import Null, Object, Off, Sentence, Total, about
from tuneloop.api.openapi.replies.samples import Message, ToolCall
from tuneloop.api.openapi.replies.tasks import WithTask
from tuneloop.evaluation.grader_rules import Rule
from tuneloop.evaluation.verdict import Outcome
from tuneloop.models.interface import Trial

ReportStatus = Literal["open", "done", "failed"]
TestOutcome = Literal["better", "not_better", "inconclusive", "not_evaluated"]
Winner = Literal["candidate", "incumbent", "tie"]
Trials = Annotated[list[Trial], about("What the training chose among. Empty for a decoder, and until it has trained.")]


class _Scores(TypedDict):
    wins: int | None
    losses: int | None
    ties: int | None
    win_rate: Annotated[float | None, about("Of the questions that are not ties.")]
    incumbent_mean: Annotated[float | None, about("The opponent's mean score, from 0 to 1.")]
    candidate_mean: Annotated[float | None, about("The training's mean score, from 0 to 1.")]
    judge_incumbent_mean: float | None
    judge_candidate_mean: float | None
    mean_delta: float | None
    incumbent_passed: int | None
    candidate_passed: int | None
    incumbent_pass_rate: float | None
    candidate_pass_rate: float | None


class Figures(_Scores):
    """A test in numbers. All are null until it is done."""

    rows_scored: int | None
    rows_failed: int | None


class Serving(TypedDict):
    kind: Annotated[
        Literal["deployment", "serverless_slug", "commonest_answer"],
        about("A training's weights, the base model, or always giving the commonest answer."),
    ]
    name: str
    deployment_id: str | None


class Contestant(Serving):
    model_version: str | None


class DimensionScore(TypedDict):
    dimension: str
    incumbent: float
    candidate: float
    delta: float


class _Report(_Scores):
    id: str
    run_id: Annotated[str, about("The training's ID.")]
    workspace_id: str
    incumbent_ref: Contestant
    candidate_ref: Contestant
    pass_threshold: float
    per_dimension: list[DimensionScore]
    prompt_tokens: int
    completion_tokens: int
    spent_cents: int
    status: ReportStatus
    rows_scored: int
    rows_failed: int
    created_at: datetime
    finished_at: datetime | None


class Dimension(TypedDict):
    key: str
    description: str


class Decoding(TypedDict):
    temperature: float
    max_tokens: int
    stream: Off


class Judged(TypedDict):
    judge_id: Annotated[str | None, about("The rubric that the pipeline named.")]
    judge_name: str
    judge_model: str
    judge_instructions: str
    judge_dimensions: list[Dimension]
    decoding: Decoding


class AgainstModel(TypedDict):
    """The training beside a takeover's model, on the questions that the model had answered."""

    model: str
    questions: int
    unreviewed: int
    marked_bad: int
    model_passed: int
    candidate_passed: int
    model_pass_rate: float | None
    candidate_pass_rate: float | None
    model_latency_ms: int | None
    candidate_latency_ms: int | None
    model_cents_per_1000: float | None
    candidate_cents_per_1000: float | None
    summary: Sentence


class Baseline(TypedDict):
    """A first version against always giving the commonest answer of its training samples."""

    verdict: Annotated[Outcome, about("No automatic policy puts it live unless this is better.")]
    reason: Sentence
    rows_scored: int
    mean: Annotated[float | None, about("The commonest answer's mean score, from 0 to 1.")]
    passed: int
    pass_rate: float | None
    wins: Annotated[int, about("The questions on which the training beat the commonest answer.")]
    losses: int


class Caveat(TypedDict):
    code: str
    message: Sentence


class Regression(TypedDict):
    kind: Literal["label", "tool"]
    name: str
    questions: int
    incumbent_passed: int
    candidate_passed: int


class Margins(TypedDict):
    promote_margin: float
    promote_min_win_rate: float
    min_holdout_rows: int
    mean_change_needed: float | None


class FrozenGrader(TypedDict):
    name: str
    rule: Rule
    weight: float
    when: str | None


class Report(_Report, Judged, WithTask):
    """A training against its opponent, on held-back samples."""

    split: Literal["holdout"]
    graders: list[FrozenGrader]
    rows_left_out: Annotated[int, about("Held-back questions that nothing could score.")]
    against_model: AgainstModel | None
    baseline: Annotated[Baseline | None, about("Null with a live version, and where the task is text.")]
    rows_selected: int
    trainer_eval_loss: float | None
    trials: Trials
    warnings: list[Caveat]
    got_worse: list[Regression]
    verdict: TestOutcome | None
    verdict_reason: str | None
    margin_used: Margins
    last_error: str | None


class BenchmarkRun(_Report):
    """A training against its opponent, on a benchmark. The scores are null unless all that remains of it was scored."""

    benchmark_id: str
    benchmark_name: str
    items_digest: str
    learned_by_version: Annotated[int, about("How many of its questions the training had learned.")]
    rows_total: int
    candidate_score: float | None
    incumbent_score: float | None
    score_delta: float | None
    status_reason: str | None
    rows_learned: Annotated[int, about("Left out of both scores, because either model had learned them.")]
    rows_deleted: Annotated[int, about("Left out of both scores, because their samples are gone.")]
    note: Annotated[str | None, about("The rows that are left out, and the rules of test.fields that it followed.")]


class BenchmarkRunReply(TypedDict):
    benchmark_run: BenchmarkRun


class RightAnswer(TypedDict):
    answer: str
    tool_calls: list[ToolCall] | None
    kind: Literal["good", "correction", "gold"]
    reviewed: Annotated[bool, about("If false it is a model's own answer, and to pass is to agree with it.")]


class Asked(TypedDict):
    prompt: Annotated[list[Message], about("Empty once the sample is deleted.")]
    tools: list[Object] | None
    reference: RightAnswer | None


class Score(TypedDict):
    overall: float
    dimensions: dict[str, float]
    reason: str


class Answered(TypedDict):
    completion: str | None
    tool_calls: list[ToolCall] | None
    judge: Score | None
    score: float | None
    passed: bool | None
    model_version: Null


class Order(TypedDict):
    winner: Winner
    reason: str


class BothOrders(TypedDict):
    """What an LLM judge said with each answer first. A side wins only if the two agree."""

    incumbent_first: Order
    candidate_first: Order
    winner: Winner
    agreed: bool


class _Row(Asked):
    id: int
    ordinal: int
    incumbent: Answered
    candidate: Answered
    pairwise: BothOrders | None
    winner: Winner | None
    status: Literal["pending", "done", "failed"]
    error: str | None
    error_code: str | None


class ReportRow(_Row):
    dataset_item_id: int
    trace_id: Annotated[str | None, about("Null once the sample is deleted.")]
    trace_url: Null
    human_verdict: Null


class BenchmarkRunRow(_Row):
    benchmark_item_id: int
    source_trace_id: Annotated[str | None, about("Null once the sample is deleted.")]
    source_trace_url: Null


class _Rows(TypedDict):
    total: Total
    searched: Annotated[int | None, about("How many rows q was looked for in.")]


class ReportRowPage(_Rows):
    items: list[ReportRow]


class BenchmarkRunRowPage(_Rows):
    items: list[BenchmarkRunRow]
