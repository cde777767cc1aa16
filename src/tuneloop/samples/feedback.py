"""A person's verdict on a sample. Feedback is appended, and the newest that is not outranked decides."""

from collections import Counter, defaultdict
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from datetime import datetime
from typing import Any, Literal

from tuneloop.base import strict_json
from tuneloop.base.errors import Conflict, Invalid, TooLarge
from tuneloop.base.ids import new_id
from tuneloop.prompts.conversation import Answer, Prompt
from tuneloop.providers.formats.reasoning import without_reasoning
from tuneloop.redaction.redactor import SampleRedactor
from tuneloop.samples import answer_validation, hashes
from tuneloop.samples.hashes import StoredAnswer
from tuneloop.store.database import Connection
from tuneloop.store.queries import batches
from tuneloop.store.secret import Secret
from tuneloop.store.tables import feedback

Verdict = Literal["good", "bad", "corrected", "gold"]
# What the deciding feedback says of a sample. Gold counts as corrected.
FeedbackStatus = Literal["good", "corrected", "bad", "unreviewed"]
# Who gave feedback. An app has a key that may give feedback, and change nothing else.
FeedbackOrigin = Literal["reviewer", "app"]

MAX_FEEDBACK_BYTES = 2**20


@dataclass(frozen=True)
class NewFeedback:
    """Feedback as it was sent, before redaction."""

    verdict: Verdict
    correction: Answer | None = None
    reason: str | None = None
    author: str | None = None
    metadata: dict[str, Any] | None = None
    imported: bool = False
    given_by: FeedbackOrigin = "reviewer"
    key_id: str | None = None

    @property
    def notes(self) -> dict[str, Any]:
        return {"reason": self.reason, "author": self.author, "metadata": self.metadata}


@dataclass(frozen=True)
class Feedback:
    """Stored feedback, redacted."""

    id: str
    sample_id: str
    verdict: Verdict
    correction: Answer | None
    marks: list[str]
    reason: str | None
    author: str | None
    metadata: dict[str, Any] | None
    imported: bool
    redactions: dict[str, int]
    created_at: datetime
    given_by: FeedbackOrigin | None
    outranked: bool
    key_id: str | None = None


def check_correction(prompt: Prompt, answer: Answer, new: NewFeedback) -> None:
    """Validates a correction. Call it before redaction, which changes what a schema would check."""
    if new.verdict in ("corrected", "gold") and (right_answer := without_reasoning(new.correction or Answer())):
        _check_size(new)
        answer_validation.check(prompt, answer, right_answer, "correction")


def _check_size(new: NewFeedback) -> None:
    text = strict_json.dump([new.notes, (new.correction or Answer()).to_json()])
    if len(text.encode(errors="replace")) > MAX_FEEDBACK_BYTES:
        raise TooLarge(f"Feedback is at most {MAX_FEEDBACK_BYTES // 2**20} MB. Shorten it.")


def prepare(
    redactor: SampleRedactor,
    secret: Secret,
    workspace_id: str,
    sample_id: str,
    answers: Sequence[StoredAnswer],
    new: NewFeedback,
    at: datetime,
) -> tuple[dict[str, Any], dict[str, Any]]:
    """The redacted row for feedback, and the columns that it sets on its sample. Its own is the first of `answers`."""
    gives_answer = new.verdict in ("corrected", "gold")
    right_answer = without_reasoning(new.correction or Answer())
    if gives_answer and not right_answer:
        raise Invalid(f"Feedback that says {new.verdict} needs the right answer in correction.")
    if new.correction and not gives_answer:
        raise Invalid(f"Feedback that says {new.verdict} takes no correction. To teach it, say corrected.")
    if new.verdict == "good" and not answers[0].answer:
        raise Invalid("This sample has no answer to call good. Send the right answer as a correction.")
    _check_size(new)

    correction = redactor.answer(right_answer)
    redacted = redactor.json(new.notes)
    content = redacted.value | {
        "correction": correction.value.to_json() if gives_answer else None,
        "marks": correction.marks,
        "imported": new.imported,
        "key_id": new.key_id,
        "redactions": dict(Counter(redacted.counts) + Counter(correction.counts)),
    }
    row: dict[str, Any] = {"id": new_id("fb"), "sample_id": sample_id, "workspace_id": workspace_id, "created_at": at}
    row |= {"verdict": new.verdict, "given_by": new.given_by, "outranked": False, "content": content}
    columns = {"feedback": "corrected" if gives_answer else new.verdict, "feedback_id": row["id"], "feedback_at": at}
    key = hashes.further_answer(secret, right_answer, correction, answers)
    right = StoredAnswer(key, correction.value, correction.marks) if gives_answer else answers[0]
    return row, columns | answer_columns(right)


def answer_columns(stored: StoredAnswer) -> dict[str, Any]:
    return {"answer_key": stored.key, "answer_bytes": size_of(stored.answer)}


def size_of(answer: Answer) -> int:
    return len(answer.text.encode()) + (len(strict_json.dump(answer.tool_calls).encode()) if answer.tool_calls else 0)


def of_samples(conn: Connection, sample_ids: Iterable[str]) -> dict[str, list[Feedback]]:
    """Oldest first."""
    found = defaultdict(list)
    for batch in batches(sample_ids):
        for row in conn.execute(feedback.select().where(feedback.c.sample_id.in_(batch)).order_by(feedback.c.seq)):
            found[row.sample_id].append(from_row(row._asdict()))
    return found


def from_row(row: Mapping[str, Any]) -> Feedback:
    columns = {name: row[name] for name in ("id", "sample_id", "verdict", "created_at", "given_by", "outranked")}
    correction = row["content"]["correction"]
    return Feedback(**columns, **row["content"] | {"correction": correction and Answer(**correction)})


class AlreadyCorrected(Conflict):
    """The feedback would replace a correction that its reviewer has not seen."""

    default_code = "ALREADY_CORRECTED"

    def __init__(self, correction: Feedback) -> None:
        super().__init__(
            "This sample has a correction, which this feedback would replace, so nothing was stored. "
            "Read the correction, and to replace it send its ID as replaces."
        )
        self.correction = correction


def decides(earlier: Sequence[Feedback], own: StoredAnswer, new: Feedback, replaces: str | None) -> bool:
    """Whether `new` counts, or is only kept on record. Nobody replaces a correction without having seen it.

    `replaces` is the ID of the correction that the caller saw, empty if they saw none, and None if they do not say.
    """
    from_app = new.given_by == "app"
    if from_app and not new.correction and any(entry.given_by != "app" for entry in earlier):
        return False
    current = earlier[-1] if earlier else None
    if current is None or current.correction is None or replaces == current.id:
        return True
    is_their_own = current.key_id is not None and (new.key_id, new.author) == (current.key_id, current.author)
    if is_their_own and (new.correction or not from_app):
        return True  # Whoever wrote it has seen it.
    if from_app:
        return False  # An app has nobody to show the correction to.
    taught = (new.correction, new.marks) if new.correction else (own.answer, own.marks)
    if new.verdict != "bad" and taught == (current.correction, current.marks):
        return True
    if new.verdict == "bad" and replaces is None:
        return False  # The correction says so already.
    raise AlreadyCorrected(current)


def authority(status: FeedbackStatus, given_by: FeedbackOrigin | None) -> int:
    """Ranks the feedback on copies of one question, whose reviewers do not see the other copies. The highest counts."""
    if status == "unreviewed":
        return 0
    return 1 + 2 * (status == "corrected") + (given_by != "app")
