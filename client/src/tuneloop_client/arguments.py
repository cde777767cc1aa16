"""The keyword arguments that several methods share, and the words that they take."""

from collections.abc import Mapping, Sequence
from datetime import date
from typing import Any, Literal, TypedDict

from tuneloop_client import types
from tuneloop_client._api import Json, on_the_wire
from tuneloop_client.errors import Invalid

Verdict = Literal["good", "bad", "corrected", "gold"]
Standing = Literal["good", "corrected", "bad", "unreviewed"]
Origin = Literal["captured", "imported"]
Scope = Literal["inference", "loop:read", "loop:write", "admin"]
Policy = Literal["holdout", "all", "primary", "k_of_n", "weighted", "manual"]
Method = Literal["sft", "dpo", "kto", "grpo"]
FieldRule = Literal["ignore", "any_order", "in_order", "exact", "meaning"]
Rule = (
    types.PhrasesRuleBody
    | types.PatternRuleBody
    | types.SchemaRuleBody
    | types.NumberRuleBody
    | types.ToolRuleBody
    | types.MatchRuleBody
)
Outcome = Literal[
    "became_version", "not_better", "inconclusive", "not_tested", "stopped", "failed", "running", "waiting_for_review"
]
Moment = date | str
"""A date, a datetime or ISO 8601 text. It is in UTC unless it says otherwise."""
Conversation = str | Sequence[Mapping[str, Any]]
"""OpenAI's messages, or the text of one message from the user."""
Answer = str | Mapping[str, Any]
"""Text, or an assistant's message with `tool_calls`."""


def as_messages(conversation: Conversation) -> Sequence[Mapping[str, Any]]:
    return [{"role": "user", "content": conversation}] if isinstance(conversation, str) else conversation


class FeedbackDetails(TypedDict, total=False):
    reason: str
    author: str
    metadata: Mapping[str, Any]
    tags: list[str]
    attributes: Mapping[str, str]
    parent: str
    """Of the tags."""
    replaces: str
    """The ID of the correction that you have read, and overrule."""


class SampleDetails(TypedDict, total=False):
    model: str
    model_version: str
    finish_reason: str | None
    tool_calls: Sequence[Mapping[str, Any]]
    tools: Sequence[Mapping[str, Any]]
    tool_choice: str | Mapping[str, Any]
    response_format: Mapping[str, Any]
    conversation_id: str
    prompt_tokens: int
    completion_tokens: int
    cache_read_tokens: int
    cache_write_tokens: int
    reasoning_tokens: int
    latency_ms: int
    metadata: Mapping[str, Any]
    tags: list[str]
    attributes: Mapping[str, str]


class SourceSettings(TypedDict, total=False):
    enabled: bool
    retention_days: int | None
    keep_reviewed: bool
    keep_imported: bool
    sample_rate: float
    tags: list[str]
    expected_revision: int


class DatasetFilter(TypedDict, total=False):
    """In an edit, one that is left out is kept, and None clears it."""

    tags: list[str] | None
    match: Literal["any", "all"] | None
    feedback: list[Standing] | None
    origin: Origin | None
    model: str | None
    since: Moment | None
    until: Moment | None


def as_filter(where: DatasetFilter) -> Json:
    return on_the_wire(where, since="from", until="to")


class SampleChoice(DatasetFilter, total=False):
    """Of the samples that meet all of this, the newest are taken. `datasets` add to the tags."""

    pipeline: str
    datasets: list[str]
    ids: list[str]
    limit: int


def as_choice(samples: SampleChoice | None) -> Json:
    if not isinstance(samples, Mapping | None):
        raise Invalid('samples takes a dict, such as {"pipeline": "support"} or {"ids": [...]}.')
    return on_the_wire(as_filter(samples or {}), pipeline="pipeline_id", ids="trace_ids")


class GraderSettings(TypedDict, total=False):
    weight: float
    when: str | None
    """A pattern that the user's last message must match for the rule to apply."""
    tags: list[str]
    """While no pipeline names it, it grades only samples with one of these."""


class RubricSettings(TypedDict, total=False):
    instructions: str
    model: str | None
    """None is the server's `judge.model`."""


class PipelineOptions(TypedDict, total=False):
    """In an edit, one that is left out is kept, and None returns it to its default."""

    use_case: str | None
    second_model: str | None
    tags: list[str] | None
    datasets: list[str] | None
    conditions: types.ConditionsBody | None
    schedule: types.ScheduleBody | None
    policy: Policy | None
    k: int | None
    held_back_percent: int | None
    max_versions: int | None
    enabled: bool | None
    training: types.TrainingSettingsBody | None
    method: Method | None
    graders: list[str] | None
    """They score the test, and are grpo's reward."""
    rubric: str | None
    min_agreement: float | None
    """With people, which the test's judge needs for a training to go live by itself."""
    fields: dict[str, FieldRule] | None
    """How fields of the answer count in tests and audits, by name. It replaces all earlier rules."""
    auto_scoring: bool | None
    takeover: types.TakeoverBody | None


class PipelineChanges(PipelineOptions, total=False):
    """What an edit takes."""

    model: str | None
    """None is automatic."""


class RowFilter(TypedDict, total=False):
    """Narrows the questions of a test or a benchmark run."""

    winner: Literal["training", "opponent", "tie"]
    training_passed: bool
    opponent_passed: bool
    orders: Literal["agreed", "disagreed"]
    has_right_answer: bool
    status: Literal["scored", "failed"]
    sort: Literal["score_change"]
    search: str
