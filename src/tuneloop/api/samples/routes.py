"""Routes for samples, their feedback and their tags."""

from typing import Annotated, Any, Literal

from fastapi import Query
from pydantic import BaseModel, BeforeValidator, Field
from pydantic_core import to_jsonable_python

from tuneloop.access.keys import Caller
from tuneloop.api.common import (
    MAX_PAGE,
    Attributes,
    Body,
    CanRead,
    CanReview,
    CanWrite,
    Count,
    Json,
    SourceName,
    Texts,
    new_router,
)
from tuneloop.api.samples import replies
from tuneloop.api.views import ABSENT
from tuneloop.base.errors import Invalid
from tuneloop.operations import erasure, sample_search
from tuneloop.prompts import conversation
from tuneloop.providers.formats.usage import Usage
from tuneloop.samples import actions, records, tags
from tuneloop.samples.capture import NewSample, Origin
from tuneloop.samples.feedback import AlreadyCorrected, FeedbackOrigin, FeedbackStatus, NewFeedback, Verdict
from tuneloop.samples.filters import Search, Since, Until
from tuneloop.takeover.daily_totals import Route

router = new_router("/api/loop", "samples")

_NOT_CAPTURED = {
    "source_off": "This source is off, so nothing was stored. Switch it on with PUT /api/loop/configs/{source}.",
    "sampled_out": "The source's sample rate skips this conversation, so nothing was stored.",
    "deleted": "The sample with this request_id has been deleted, and a retry does not bring it back.",
    "incomplete": "The answer is cut short, has tool arguments that are not JSON, or is only reasoning, so nothing "
    "was stored. To keep it, send it with feedback that corrects it or says bad.",
}
_NOT_ERASED = (
    "The sample is out of use, but not erased yet: something still holds its text, or weights that learned it. "
    "The server tries again until it is."
)
_SELECTED = "These pipelines select the sample. Each one's state says whether it is trained on."


def _plain_verdict(word: Any) -> Any:
    word = word.strip().lower() if isinstance(word, str) else word
    return next((plain for plain, wire in replies.WIRE_VERDICTS.items() if word == wire), word)


class FeedbackBody(Body):
    verdict: Annotated[Verdict, BeforeValidator(_plain_verdict)]
    source: Literal["human"] = "human"
    correction: Annotated[Any, Field(description="Text, or an assistant's message with tool_calls.")] = None
    correction_tool_calls: list[Any] | None = None
    ground_truth: str | None = None
    reason: str | None = None
    author: str | None = None
    metadata: Json | None = None

    def read(self, caller: Caller) -> NewFeedback:
        given = self.correction or (self.ground_truth if self.verdict in ("corrected", "gold") else None)
        if self.correction_tool_calls:
            given = {"content": given, "tool_calls": self.correction_tool_calls}
        correction = conversation.read_answer(given, "correction") if given else None
        metadata = self.metadata
        if self.ground_truth and given is not self.ground_truth:
            metadata = (metadata or {}) | {"ground_truth": self.ground_truth}
        given_by: FeedbackOrigin = "reviewer" if caller.allows("loop:write") else "app"
        notes = (self.reason, self.author, metadata)
        return NewFeedback(self.verdict, correction, *notes, given_by=given_by, key_id=caller.id)


class TagsBody(Body):
    labels: Texts = []
    attributes: Attributes = {}
    parent: str | None = None


class SignalBody(FeedbackBody, TagsBody):
    replaces: Annotated[
        str | None,
        Field(description="The ID of a correction that you have read and overrule, or empty if you saw none."),
    ] = None


class CaptureBody(BaseModel):
    deployment_id: SourceName
    model: str | None = None
    messages: list[Any]
    completion: str | None = ""
    tool_calls: Any = None
    finish_reason: str | None = None
    tools: Any = None
    tool_choice: Any = None
    response_format: Any = None
    model_version: str | None = None
    conversation_id: str | None = None
    request_id: str | None = None
    prompt_tokens: Count | None = None
    completion_tokens: Count | None = None
    cache_read_tokens: Annotated[Count | None, Field(description="Among prompt_tokens.")] = None
    cache_write_tokens: Annotated[Count | None, Field(description="Among prompt_tokens.")] = None
    reasoning_tokens: Annotated[Count | None, Field(description="Among completion_tokens.")] = None
    latency_ms: Count | None = None
    metadata: Json | None = None
    labels: Texts | None = None
    attributes: Attributes | None = None
    feedback: FeedbackBody | None = None


class SampleQuery(BaseModel):
    """The filters of the list of samples, by the wire's names."""

    deployment_id: str | None = None
    conversation_id: str | None = None
    since: Annotated[Since | None, Field(alias="from")] = None
    to: Until | None = None
    model: str | None = None
    origin: Origin | None = None
    label: str | None = None
    attr: Annotated[list[str], Field(max_length=tags.MAX_TAGS)] = []
    unlabelled: bool = False
    signal: FeedbackStatus | None = None
    signalled: bool = False
    unsignalled: bool = False
    judge: Literal["picked", "below_bar", "unscored"] | None = None
    route: Route | None = None
    q: str | None = None
    pipeline: str | None = None
    dataset: str | None = None
    attempt: str | None = None
    split: Literal["train", "held_back"] | None = None
    limit: Annotated[int, Field(ge=1, le=MAX_PAGE)] = 50
    offset: Annotated[int, Field(ge=0, lt=2**31)] = 0

    def search(self) -> Search:
        if self.signalled and self.unsignalled:
            raise Invalid("signalled and unsignalled exclude each other. Send one.")
        if not all(":" in pair for pair in self.attr):
            raise Invalid("attr takes key:value, such as language:de.")
        attributes = {tags.clean(key): value for key, _, value in (pair.partition(":") for pair in self.attr)}
        if len(attributes) < len(self.attr):
            raise Invalid("A sample has one value for each attribute, so send each key once in attr.")
        fields = self.model_dump(include={"conversation_id", "since", "model", "origin", "judge", "route"})
        return Search(
            **fields,
            source=self.deployment_id,
            until=self.to,
            feedback=[self.signal] if self.signal else [],
            reviewed=self.signalled if self.signalled or self.unsignalled else None,
            tag=self.label,
            untagged=self.unlabelled,
            attributes=attributes,
            text=self.q,
        )


@router.post("/traces")
def capture_sample(ctx: CanWrite, body: CaptureBody) -> replies.Captured:
    """Save a sample, if its source is on."""
    passed_on = {"model", "model_version", "conversation_id", "request_id", "metadata", "latency_ms"}
    new = NewSample(
        ctx.workspace_id,
        body.deployment_id,
        conversation.read_prompt(dict(body)),
        conversation.read_answer({"content": body.completion, "tool_calls": body.tool_calls}),
        tags=body.labels or [],
        attributes=body.attributes or {},
        feedback=body.feedback.read(ctx.caller) if body.feedback else None,
        usage=Usage(
            body.prompt_tokens,
            body.completion_tokens,
            body.cache_read_tokens or 0,
            body.cache_write_tokens or 0,
            body.reasoning_tokens or 0,
        ),
        **body.model_dump(include=passed_on),
    )
    done = actions.capture_one(ctx.installation, new, body.finish_reason)
    if done.why_not:
        return {"captured": False, "trace_id": None, "reason": _NOT_CAPTURED[done.why_not], "reason_code": done.why_not}
    return {"captured": True, "trace_id": done.sample_id, "repeated": done.repeated}


@router.get("/traces")
def list_samples(ctx: CanRead, by: Annotated[SampleQuery, Query()]) -> replies.SamplePage:
    """List and search samples, newest first."""
    if by.pipeline and by.dataset:
        raise Invalid("pipeline and dataset cannot be combined. Send one.")
    if bool(by.attempt) != bool(by.split):
        raise Invalid("attempt and split go together. Send both, with split as train or held_back.")
    within = sample_search.SearchScope(by.pipeline, by.dataset, by.attempt, held_back=by.split == "held_back")
    page = sample_search.samples(ctx.installation, ctx.workspace_id, by.search(), within, by.limit, by.offset)
    traces = [
        replies.Sample(sample, state=replies.SampleState(state) if state else ABSENT) for sample, state in page.items
    ]
    return replies.SamplePage(
        traces=traces, total=page.total, limit=by.limit, offset=by.offset, unsearched=ABSENT if by.q is None else 0
    )


@router.get("/traces/{trace_id}")
def get_sample(ctx: CanRead, trace_id: str) -> replies.SampleReply:
    """Read a sample with its feedback and tags."""
    with ctx.db.reading() as conn:
        return {"trace": replies.Sample(records.get(conn, ctx.workspace_id, trace_id))}


@router.delete("/traces/{trace_id}")
def delete_sample(ctx: CanWrite, trace_id: str) -> replies.DeletedSample:
    """Erase a sample, and rebuild the versions that learned it."""
    forgotten = erasure.forget(ctx.installation, ctx.workspace_id, trace_id)
    with ctx.db.reading() as conn:
        warnings = erasure.lingering_warnings(conn, ctx.workspace_id, trace_id)
    deleted: replies.DeletedSample = {
        "deleted": True,
        "trace_id": trace_id,
        "erased": forgotten.wiped,
        "warnings": warnings,
        "rebuilds": [{"pipeline_id": p.id, "pipeline_name": p.settings.name} for p in forgotten.rebuilding],
        "erased_from_benchmarks": [{"benchmark_id": b.id, "name": b.name} for b in forgotten.erased_from],
        "kept_in_benchmarks": [],
    }
    return deleted if forgotten.wiped else {**deleted, "note": _NOT_ERASED}


@router.get("/traces/{trace_id}/pipelines")
def list_pipelines_of_sample(ctx: CanRead, trace_id: str) -> replies.SampleUses:
    """Say what each pipeline does with a sample."""
    pipelines = [
        replies.SampleUse(state, rule_id=pipeline.id, name=pipeline.settings.name, enabled=pipeline.settings.enabled)
        for pipeline, state in sample_search.pipelines_of(ctx.installation, ctx.workspace_id, trace_id)
    ]
    return {"pipelines": pipelines, "note": _SELECTED}


@router.post("/traces/{trace_id}/signals")
def give_feedback(ctx: CanReview, trace_id: str, body: SignalBody) -> replies.FeedbackReply:
    """Mark a sample good, bad, corrected or gold."""
    new_tags = actions.read_tags(ctx.installation, ctx.workspace_id, body.labels, body.attributes, body.parent)
    try:
        given = actions.give_feedback(
            ctx.installation, ctx.workspace_id, trace_id, body.read(ctx.caller), new_tags, body.replaces
        )
    except AlreadyCorrected as error:
        if ctx.caller.allows("loop:read"):
            error.facts["signal"] = to_jsonable_python(replies.Feedback(error.correction))
        raise
    return {"signal": replies.Feedback(given)}


@router.get("/traces/{trace_id}/signals")
def list_feedback(ctx: CanRead, trace_id: str) -> replies.FeedbackList:
    """List a sample's feedback, oldest first."""
    with ctx.db.reading() as conn:
        return {"signals": replies.signals(records.get(conn, ctx.workspace_id, trace_id))}


@router.post("/traces/{trace_id}/labels")
def add_tags(ctx: CanWrite, trace_id: str, body: TagsBody) -> replies.SampleTags:
    """Add tags and attributes to a sample."""
    new_tags = actions.read_tags(ctx.installation, ctx.workspace_id, body.labels, body.attributes, body.parent)
    present = actions.add_tags(ctx.installation, ctx.workspace_id, trace_id, new_tags)
    return {"labels": [replies.Tag(tag) for tag in present]}


@router.delete("/traces/{trace_id}/labels/{label:path}")
def remove_tag(ctx: CanWrite, trace_id: str, label: str, key: str | None = None) -> replies.RemovedTag:
    """Take a tag or an attribute off a sample."""
    with ctx.db.writing() as conn:
        remaining = actions.remove_tag(conn, ctx.workspace_id, trace_id, label, key)
    return {"deleted": True, "labels": [replies.Tag(tag) for tag in remaining]}


@router.get("/labels")
def list_tags(ctx: CanRead) -> replies.TagList:
    """List the tags and attributes in use."""
    with ctx.db.reading() as conn:
        return {"labels": [replies.TagUse(use) for use in tags.in_use(conn, ctx.workspace_id)]}
