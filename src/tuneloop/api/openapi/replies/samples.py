"""Samples, their feedback and tags, and their sources."""

from datetime import datetime
from typing import Annotated, Literal, NotRequired

from typing_extensions import TypedDict

from tuneloop.api.openapi.replies.common import Deleted, Object, Sentence, Total, Zero, about
from tuneloop.samples.actions import NotCaptured
from tuneloop.samples.capture import Origin
from tuneloop.samples.feedback import Standing
from tuneloop.takeover.daily_totals import Route

WireVerdict = Literal["accepted", "rejected", "edited", "gold"]
Redactions = Annotated[dict[str, int], about("How many values were redacted, by kind.")]


class Function(TypedDict):
    name: str
    arguments: Annotated[str, about("JSON, as text.")]


class ToolCall(TypedDict):
    id: str
    type: str
    function: Function


class Message(TypedDict):
    role: str
    content: str
    tool_calls: NotRequired[list[ToolCall]]
    tool_call_id: NotRequired[str]
    name: NotRequired[str]
    omitted: NotRequired[Annotated[list[str], about("The kinds of parts, such as images, that were not kept.")]]


class Feedback(TypedDict):
    id: str
    trace_id: str
    verdict: Annotated[WireVerdict, about("In this order: good, bad, corrected, gold.")]
    source: Literal["human"]
    imported: bool
    outranked: Annotated[bool, about("It is on record, but earlier feedback went on deciding.")]
    correction: str | None
    correction_tool_calls: list[ToolCall] | None
    reason: str | None
    author: str | None
    metadata: Object | None
    redaction_report: Redactions
    created_at: datetime


class SampleScore(TypedDict):
    score: float
    picked: Annotated[bool, about("Whether it scores high enough to be trained on.")]


class ScoreDetails(TypedDict):
    scores: dict[str, float]


class Judgement(SampleScore):
    """The LLM judge's score of an unreviewed sample. It is listed with feedback, but a person's word outranks it."""

    id: str
    trace_id: str
    verdict: Literal["scored"]
    source: Literal["judge"]
    reason: str
    metadata: ScoreDetails
    created_at: datetime


class Rating(TypedDict):
    score: float
    passed: bool
    source: Annotated[Literal["human", "grader", "judge"], about("Each outranks the next.")]
    reason: str | None
    dimensions: Annotated[dict[str, float], about("By grader, or by the rubric's dimension.")]


class Alternative(TypedDict):
    """Another answer to a sample's question."""

    id: str
    trace_id: str
    completion: str
    tool_calls: list[ToolCall] | None
    model: str | None
    origin: Literal["posted", "generated"]
    rating: Rating | None
    created_at: datetime


class Tag(TypedDict):
    """A tag, or under a key other than `tag` an attribute."""

    key: str
    label: str
    parent: str | None


class SampleState(TypedDict):
    """Where a sample stands in one pipeline."""

    state: Literal["held_back", "learned", "trained", "waiting", "left_out"]
    attempt_no: int | None
    version_no: int | None
    reason: Sentence


class Sample(TypedDict):
    """One saved conversation and its answer, redacted."""

    id: str
    workspace_id: str
    deployment_id: Annotated[str, about("Its source.")]
    origin: Origin
    model: str | None
    model_version: str | None
    route: Annotated[Route | None, about("What a takeover did with the call.")]
    conversation_id: str | None
    request_id: str | None
    messages: Annotated[list[Message], about("Without the answer.")]
    tools: list[Object] | None
    tool_choice: str | Object | None
    response_format: Object | None
    completion: str
    tool_calls: list[ToolCall] | None
    prompt_tokens: int | None
    completion_tokens: int | None
    latency_ms: int | None
    metadata: Object | None
    redaction_report: Redactions
    feedback: Annotated[Standing, about("What the newest feedback says that is not outranked.")]
    signals: Annotated[list[Feedback | Judgement], about("Oldest first.")]
    labels: list[Tag]
    judge: SampleScore | None
    grade: Annotated[Rating | None, about("What the graders last made of its answer.")]
    candidates: list[Alternative]
    created_at: datetime
    state: NotRequired[Annotated[SampleState, about("In a list of one pipeline's samples.")]]


class SampleReply(TypedDict):
    trace: Sample


class SamplePage(TypedDict):
    traces: list[Sample]
    total: Total
    limit: int
    offset: int
    unsearched: NotRequired[Zero]


class Captured(TypedDict):
    captured: bool
    trace_id: Annotated[str | None, about("Null where nothing was stored.")]
    repeated: NotRequired[Annotated[bool, about("Whether this request_id, prompt and answer were stored already.")]]
    reason: NotRequired[Annotated[str, about("Why nothing was stored.")]]
    reason_code: NotRequired[NotCaptured]


class Rebuilding(TypedDict):
    pipeline_id: str
    pipeline_name: str


class FrozenCopy(TypedDict):
    benchmark_id: str
    name: str


class DeletedSample(Deleted):
    trace_id: str
    erased: Annotated[bool, about("If false, it is not erased from the files yet. The server tries until it is.")]
    note: NotRequired[Annotated[str, about("Says so, where it is not erased yet.")]]
    warnings: Annotated[list[str], about("Versions that learned it and stay in use until a person acts.")]
    rebuilds: list[Rebuilding]
    erased_from_benchmarks: list[FrozenCopy]
    kept_in_benchmarks: Annotated[list[FrozenCopy], about("Always empty: no benchmark keeps a deleted sample.")]


class SampleUse(SampleState):
    rule_id: str
    name: str
    enabled: bool


class SampleUses(TypedDict):
    pipelines: list[SampleUse]
    note: Sentence


class FeedbackReply(TypedDict):
    signal: Feedback


class FeedbackList(TypedDict):
    signals: list[Feedback | Judgement]


class SampleTags(TypedDict):
    labels: list[Tag]


class RemovedTag(Deleted, SampleTags):
    """With the tags that remain."""


class ParentUse(TypedDict):
    parent: str
    traces: int


class TagUse(Tag):
    traces: int
    parents: list[ParentUse]


class TagList(TypedDict):
    labels: list[TagUse]


class MissedCalls(TypedDict):
    tag: str
    reason: Literal["no_pipeline", "too_large", "incomplete", "spool_full"]
    calls: int
    last_at: datetime


class Unsaved(TypedDict):
    """The calls of the last `days` that asked to be saved and could not be."""

    days: int
    not_recorded: list[MissedCalls]


class FeedbackCounts(TypedDict):
    good: int
    corrected: int
    bad: int
    unreviewed: int
