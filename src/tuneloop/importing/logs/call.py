"""One logged call, in the form that every log format is read into."""

from dataclasses import dataclass, field
from datetime import datetime
from typing import Any, Literal

from tuneloop.base.errors import Invalid
from tuneloop.prompts.conversation import Answer, Prompt
from tuneloop.providers.formats.usage import Usage


class NotACall(Invalid):
    """A row of a log that is no call to a chat model, such as a tool's run, an embedding or an agent's outer span.

    It is counted as skipped, since nothing is wrong with it.
    """

    default_code = "NOT_A_CALL"


def no_content(why: str) -> Invalid:
    """For a call whose text the log hides, cuts short or keeps elsewhere."""
    return Invalid(why, "HIDDEN_CONTENT")


@dataclass(frozen=True, slots=True)
class CallFacts:
    """What a log says about a call, beside its text."""

    id: str | None = None  # The provider's ID of the reply, or else the log's own ID of the call.
    called_at: datetime | None = None  # In UTC.
    model: str | None = None  # As the app asked for it, which is often an alias.
    model_version: str | None = None  # As the reply named it.
    usage: Usage = field(default_factory=Usage)
    latency_ms: int | None = None
    job_name: str | None = None  # What the app calls the job, such as a prompt's or a function's name.


@dataclass(frozen=True, slots=True)
class LoggedCall:
    """A call that a provider answered. A failed call, or one whose text the log hides, is refused instead."""

    shape: str  # Names the format in an import's summary.
    prompt: Prompt
    answer: Answer
    facts: CallFacts = field(default_factory=CallFacts)
    why_broken: str | None = None  # The answer is cut short or malformed. It was paid for, but is never learned.
    verdict: Literal["good", "bad"] | None = None  # A person's, where the log has one.
    conversation_id: str | None = None
    # Only an app's own log has these two. A tool's other fields are its own, and may identify people.
    metadata: dict[str, Any] | None = None
    unread: tuple[str, ...] = ()  # Columns.
