"""The keyword arguments that several methods share, and the words that they take."""

from collections.abc import Mapping, Sequence
from datetime import date
from typing import Any, Literal, TypedDict

from tuneloop_client import types

Verdict = Literal["good", "bad", "corrected", "gold"]
Standing = Literal["good", "corrected", "bad", "unreviewed"]
Origin = Literal["captured", "imported"]
Scope = Literal["inference", "loop:read", "loop:write", "admin"]
Policy = Literal["holdout", "all", "primary", "k_of_n", "weighted", "manual"]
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


class SampleDetails(TypedDict, total=False):
    model: str
    model_version: str
    tool_calls: Sequence[Mapping[str, Any]]
    tools: Sequence[Mapping[str, Any]]
    tool_choice: str | Mapping[str, Any]
    response_format: Mapping[str, Any]
    conversation_id: str
    prompt_tokens: int
    completion_tokens: int
    latency_ms: int
    metadata: Mapping[str, Any]
    tags: list[str]
    attributes: Mapping[str, str]


class SourceSettings(TypedDict, total=False):
    enabled: bool
    retention_days: int | None
    keep_reviewed: bool
    sample_rate: float
    tags: list[str]


class DatasetFilter(TypedDict, total=False):
    """In an edit, one that is left out is kept, and None clears it."""

    tags: list[str] | None
    match: Literal["any", "all"] | None
    feedback: list[Standing] | None
    origin: Origin | None
    model: str | None
    since: Moment | None
    until: Moment | None


class PipelineSettings(TypedDict, total=False):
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
    auto_scoring: bool | None
    takeover: types.TakeoverBody | None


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
