"""Samples as they go on the wire, where a sample is a trace, feedback is a signal and a tag is a label."""

from collections.abc import Mapping
from datetime import datetime
from typing import Annotated, Literal, NotRequired

from typing_extensions import TypedDict

from tuneloop.api import runbios
from tuneloop.api.common import Deleted, Json, Sentence, Total
from tuneloop.api.views import ABSENT, Absent, From, Payload, View, about, documented_as, same
from tuneloop.prompts.conversation import Message, ToolCall
from tuneloop.samples import alternatives, feedback, missed_calls, records, tags
from tuneloop.samples.actions import NotCaptured
from tuneloop.samples.capture import Origin
from tuneloop.samples.feedback import FeedbackStatus, Verdict
from tuneloop.samples.filters import PICK_SCORE
from tuneloop.samples.scores import passes
from tuneloop.takeover.daily_totals import Route
from tuneloop.trainings import sample_states

WireVerdict = Literal["accepted", "rejected", "edited", "gold"]
Redactions = Annotated[dict[str, int], about("How many values were redacted, by kind.")]
WIRE_VERDICTS: dict[Verdict, WireVerdict] = {
    "good": "accepted",
    "bad": "rejected",
    "corrected": "edited",
    "gold": "gold",
}

_sample = From[records.Sample]()
_grade = _sample.optional(lambda s: s.grade)
_feedback = From[feedback.Feedback]()
_correction = _feedback.optional(lambda f: f.correction)
_judgement = From[records.JudgeScore]()
_rating = From[alternatives.Rating]()
_alternative = From[alternatives.Alternative]()
_state = From[sample_states.SampleState]()
_use = From[tags.TagUse]()


class Feedback(View[feedback.Feedback]):
    id: str = same()
    trace_id: str = _feedback(lambda f: f.sample_id)
    verdict: WireVerdict = _feedback(lambda f: WIRE_VERDICTS[f.verdict], "In this order: good, bad, corrected, gold.")
    source: Literal["human"] = "human"
    imported: bool = same()
    outranked: bool = same("It is on record, but earlier feedback went on deciding.")
    correction: str | None = _correction(lambda c: c.text)
    correction_tool_calls: list[ToolCall] | None = _correction(lambda c: c.tool_calls or None)
    reason: str | None = same()
    author: str | None = same()
    metadata: Json | None = same()
    redaction_report: Redactions = _feedback(lambda f: f.redactions)
    created_at: datetime = same()


class SampleScore(View[records.JudgeScore]):
    score: float = same()
    picked: bool = _judgement(lambda j: j.score >= PICK_SCORE, "Whether it scores high enough to be trained on.")


class ScoreDetails(TypedDict):
    scores: dict[str, float]


class Judgement(SampleScore):
    """The LLM judge's score of an unreviewed sample. It is listed with feedback, but a person's word outranks it."""

    id: str
    trace_id: str
    verdict: Literal["scored"] = "scored"
    source: Literal["judge"] = "judge"
    reason: str = same()
    metadata: ScoreDetails = _judgement(lambda j: ScoreDetails(scores=j.dimensions))
    created_at: Annotated[datetime | None, documented_as(datetime)]  # It is stored with every judgement.


def signals(sample: records.Sample) -> list[Feedback | Judgement]:
    """The judge's score, if there is one, and then people's feedback."""
    given: list[Feedback | Judgement] = [Feedback(item) for item in sample.all_feedback]
    if judgement := sample.judgement:
        given.insert(0, Judgement(judgement, id=f"{sample.id}-score", trace_id=sample.id, created_at=sample.judged_at))
    return given


class Rating(View[alternatives.Rating]):
    score: float = same()
    passed: bool = _rating(lambda r: passes(r.score))
    source: Literal["human", "grader", "judge"] = _rating(
        lambda r: "human" if r.by == "person" else r.by, "Each outranks the next."
    )
    reason: str | None = same()
    dimensions: dict[str, float] = same("By grader, or by the rubric's dimension.")


class Alternative(View[alternatives.Alternative]):
    """Another answer to a sample's question."""

    id: str = same()
    trace_id: str = _alternative(lambda a: a.sample_id)
    completion: str = _alternative(lambda a: a.answer.text)
    tool_calls: list[ToolCall] | None = _alternative(lambda a: a.answer.tool_calls or None)
    model: str | None = same()
    origin: Literal["posted", "generated"] = _alternative(lambda a: "generated" if a.generated else "posted")
    rating: Rating | None = _alternative(lambda a: Rating(a.rating) if a.rating else None)
    created_at: datetime = same()


class Tag(View[tags.Tag]):
    """A tag, or under a key other than `tag` an attribute."""

    key: str = same()
    label: str = From[tags.Tag]()(lambda t: t.value)
    parent: str | None = same()


class SampleState(View[sample_states.SampleState]):
    """Where a sample stands in one pipeline."""

    state: Literal["held_back", "learned", "trained", "waiting", "left_out"] = same()
    attempt_no: int | None = _state(lambda s: s.training_number)
    version_no: int | None = _state(lambda s: s.version)
    reason: Sentence = same()


class Sample(View[records.Sample]):
    """One saved conversation and its answer, redacted."""

    id: str = same()
    workspace_id: str = same()
    deployment_id: str = _sample(lambda s: s.source, "Its source.")
    origin: Origin = same()
    model: str | None = same()
    model_version: str | None = same()
    route: Annotated[str | None, documented_as(Route | None)] = same("What a takeover did with the call.")
    conversation_id: str | None = same()
    request_id: str | None = same()
    messages: list[Message] = _sample(lambda s: s.prompt.messages, "Without the answer.")
    tools: list[Json] | None = _sample(lambda s: s.prompt.tools)
    tool_choice: str | Json | None = _sample(lambda s: s.prompt.tool_choice)
    response_format: Json | None = _sample(lambda s: s.prompt.response_format)
    completion: str = _sample(lambda s: s.answer.text)
    tool_calls: list[ToolCall] | None = _sample(lambda s: s.answer.tool_calls or None)
    prompt_tokens: int | None = same()
    completion_tokens: int | None = same()
    cache_read_tokens: int = same("Among prompt_tokens.")
    cache_write_tokens: int = same("Among prompt_tokens.")
    reasoning_tokens: int = same("Among completion_tokens.")
    latency_ms: int | None = same()
    called_at: datetime = _sample(lambda s: s.called_at, "The time that its log gave, or else created_at.")
    job_name: str | None = same("What its log called the job.")
    metadata: Json | None = same()
    redaction_report: Redactions = _sample(lambda s: s.all_redactions)
    feedback: FeedbackStatus = _sample(
        lambda s: s.feedback_status, "What the newest feedback says that is not outranked."
    )
    signals: list[Feedback | Judgement] = _sample(signals, "Oldest first.")
    labels: list[Tag] = _sample(lambda s: [Tag(tag) for tag in s.tags])
    judge: SampleScore | None = _sample(lambda s: SampleScore(s.judgement) if s.judgement else None)
    grade: Rating | None = _grade(Rating, "What the graders last made of its answer.")
    candidates: list[Alternative] = _sample(lambda s: [Alternative(other) for other in s.alternatives])
    created_at: datetime = same()
    state: Annotated[SampleState, about("In a list of one pipeline's samples.")] | Absent = ABSENT


class SampleReply(TypedDict):
    trace: Sample


class SamplePage(Payload):
    traces: list[Sample]
    total: Total
    limit: int
    offset: int
    unsearched: runbios.Zero | Absent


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


class TagUse(View[tags.TagUse]):
    key: str = same()
    label: str = _use(lambda u: u.value)
    traces: int = _use(lambda u: u.samples)
    parent: str | None = _use(lambda u: next((name for name, count in u.parents.items() if count == u.samples), None))
    parents: list[ParentUse] = _use(lambda u: [{"parent": name, "traces": count} for name, count in u.parents.items()])


class TagList(TypedDict):
    labels: list[TagUse]


class MissedCalls(View[missed_calls.Missed]):
    tag: str = From[missed_calls.Missed]()(lambda m: m.slug)
    reason: Annotated[
        str, documented_as(Literal["no_pipeline", "too_large", "incomplete", "unreadable", "spool_full"])
    ] = same()
    calls: int = same()
    last_at: datetime = same()


class Unsaved(View[list[missed_calls.Missed]]):
    """The calls of the last `days` that asked to be saved and could not be."""

    days: int = missed_calls.DAYS
    not_recorded: list[MissedCalls] = From[list[missed_calls.Missed]]()(lambda misses: list(map(MissedCalls, misses)))


_counts = From[Mapping[str, int]]()


class FeedbackCounts(View[Mapping[str, int]]):
    good: int = _counts(lambda c: c["good"])
    corrected: int = _counts(lambda c: c["corrected"])
    bad: int = _counts(lambda c: c["bad"])
    unreviewed: int = _counts(lambda c: c["unreviewed"])


def by_wire_verdict(counts: Mapping[str, int]) -> dict[WireVerdict, int]:
    return {wire: counts[verdict] for verdict, wire in WIRE_VERDICTS.items() if verdict in counts}
