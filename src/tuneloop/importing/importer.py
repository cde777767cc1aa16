"""Stores rows as samples, so that sending them again makes no copies."""

from dataclasses import dataclass, field, replace
from typing import Any

from tuneloop.base import strict_json
from tuneloop.base.errors import Invalid, RequestError, TooLarge
from tuneloop.importing import open_imports, row_identity
from tuneloop.importing.open_imports import ImportPage
from tuneloop.importing.shapes import labels
from tuneloop.importing.shapes.parser import ParsedRow, numeric_labels, parse_rows
from tuneloop.importing.summary import ImportSummary
from tuneloop.installation import Installation
from tuneloop.prompts.conversation import Answer
from tuneloop.providers.formats.reasoning import without_reasoning
from tuneloop.redaction.redactor import Redacted
from tuneloop.samples import actions, capture, feedback, hashes, records, sources, tags
from tuneloop.samples.capture import NewSample, SampleRows
from tuneloop.samples.feedback import NewFeedback
from tuneloop.samples.records import Sample
from tuneloop.samples.schema_0001 import prompts as schema_0001
from tuneloop.store.database import Connection
from tuneloop.store.queries import batches
from tuneloop.store.secret import Secret

MAX_ROWS = 5000


@dataclass
class ImportResult(ImportSummary):
    sample_ids: list[str] = field(default_factory=list)  # Those that are new, in the order of the rows.
    refused: dict[int, RequestError] = field(
        default_factory=dict
    )  # By row number, which counts from the offset plus 1.


@dataclass(frozen=True, slots=True)
class _Ready:
    example: ParsedRow
    prepared: SampleRows
    feedback: NewFeedback | None


def import_rows(installation: Installation, job: ImportPage) -> ImportResult:
    """One transaction. A row that cannot be read or kept is refused alone."""
    _check(job)
    with installation.db.reading() as conn:
        source = sources.get(conn, job.workspace_id, job.source)
        numbers = open_imports.earlier_labels(conn, job)
    actions.read_tags(installation, job.workspace_id, job.tags, job.attributes)
    job = replace(job, tags=[*job.tags, *sources.stamps(installation.db, source)])
    tags.read(installation.redactor, job.tags, job.attributes)  # A bad tag is the call's fault, not each row's.

    result, ready = ImportResult(), []
    numbers += numeric_labels(job.rows)
    examples = parse_rows(job.rows, on_a_scale=labels.make_a_scale(numbers))
    ids = row_identity.sample_ids(
        installation, job, {at: one for at, one in enumerate(examples) if isinstance(one, ParsedRow)}
    )
    for index, example in enumerate(examples):
        try:
            if isinstance(example, Invalid):
                raise example
            sample = schema_0001.with_old_keys(installation, _new_sample(job, ids[index], example))
            prepared = capture.prepare(installation.redactor, installation.secret, sample)
            ready.append(_Ready(example, replace(prepared, repeatable=True), sample.feedback))
        except RequestError as refusal:
            result.refused[job.row_offset + index + 1] = refusal
    with installation.db.writing() as conn:
        result.sample_ids = capture.insert(conn, [one.prepared for one in ready])
        new = set(result.sample_ids)
        present = [one for one in ready if one.prepared.id not in new]
        _bring_feedback_up_to_date(installation, conn, [one for one in present if one.prepared.feedback], result)
        page = [one.prepared.id for one in ready]
        open_imports.note_page(conn, job.workspace_id, job.import_id, page, more_follows=job.more_follows)
        numeric = [
            one.prepared.feedback["id"] for one in ready if one.prepared.feedback and one.example.numeric_verdict
        ]
        result.verdicts_withdrawn = open_imports.record_labels(conn, job, numbers, numeric)
    result.already_present = len(present)
    for one in ready:
        withheld = job.good_by_default and one.example.answer and not one.prepared.feedback
        result.add_columns(one.example.read, one.example.unread, one.example.objecting if withheld else ())
        if one.prepared.id in new:
            result.by_shape[one.example.shape] += 1
            result.reviewed += bool(one.prepared.feedback)
            result.needs_review += not one.prepared.feedback
            result.needs_answer += not (one.prepared.feedback or one.example.answer)
    return result


def end(installation: Installation, workspace_id: str, import_id: str) -> None:
    """For a sender that learns only after its last page that no more follow. It is safe to repeat."""
    with installation.db.writing() as conn:
        open_imports.note_page(conn, workspace_id, import_id, [], more_follows=False)
        open_imports.forget_labels(conn, workspace_id, import_id)
    installation.import_ended.set()


def _check(job: ImportPage) -> None:
    if len(job.rows) > MAX_ROWS:
        raise TooLarge(
            f"A call takes at most {MAX_ROWS:,} rows. Send them in pages, or use `tuneloop import`.", "TOO_MANY_ROWS"
        )
    if (
        strict_json.values_upper_bound(strict_json.dump(job.rows)) > strict_json.MAX_VALUES
    ):  # Any cell may hold JSON, and be read.
        raise TooLarge(
            f"The rows hold more than {strict_json.MAX_VALUES:,} commas and opening brackets. Send fewer at a time."
        )
    if not job.rows:
        raise Invalid("rows is empty. Send at least one row.")
    if job.row_ids is not None and not len(job.rows) == len(job.row_ids) == len(set(job.row_ids)):
        raise Invalid("row_ids must hold one ID for each row, and no ID twice.")


def _new_sample(job: ImportPage, sample_id: str, example: ParsedRow) -> NewSample:
    verdict = example.verdict
    if verdict is None and job.good_by_default and example.answer and not (example.weightless or example.objecting):
        verdict = "good"
    return NewSample(
        job.workspace_id,
        job.source,
        example.prompt,
        example.answer,
        id=sample_id,
        origin="imported",
        model=example.model or job.model,
        conversation_id=example.conversation_id,
        metadata=example.metadata or None,
        tags=job.tags,
        attributes=job.attributes,
        broken=example.broken,
        feedback=NewFeedback(verdict, example.right_answer, example.reason, imported=True) if verdict else None,
    )


def _bring_feedback_up_to_date(
    installation: Installation, conn: Connection, present: list[_Ready], result: ImportResult
) -> None:
    """Records the verdicts that rows have gained or changed since they were imported."""
    secret = installation.secret
    for batch in batches(one for one in present if not one.example.for_trainer):
        stored = records.by_ids(conn, [one.prepared.id for one in batch])
        for one in batch:
            said, sample = one.prepared.feedback, stored.pop(one.prepared.id, None)
            if not (said and sample and _is_about(sample, secret, one)):
                continue
            if sample.mention_digests and one.feedback:
                said = said | {"content": _redacted_for(installation, sample, one.feedback)}
            standing = {name: one.prepared.sample[name] for name in ("feedback", "feedback_id", "feedback_at")}
            standing |= feedback.answer_columns(_right_answer(sample, secret, one.example, said["content"]))
            if _is_news(sample, one.example, said["verdict"], standing["answer_key"]):
                capture.add_feedback(conn, said, standing)
                result.reviewed += 1
                result.verdicts_replaced += bool(sample.feedback)


def _redacted_for(installation: Installation, sample: Sample, new: NewFeedback) -> Any:
    """An exported row holds marks, so only the stored sample knows which names its correction must lose."""
    row, _ = actions.redact_for(
        installation,
        sample,
        lambda parts: feedback.prepare(
            parts, installation.secret, sample.workspace_id, sample.id, sample.answers, new, sample.created_at
        ),
    )
    return row["content"]


def _is_about(sample: Sample, secret: Secret, one: _Ready) -> bool:
    """Under `row_ids` or a `sample_id` a row's text can have changed, and then its verdict is about another answer."""
    text = one.prepared.text["content"]
    same_question = one.prepared.sample["question_key"] == sample.question_key or (
        text["prompt"] == sample.prompt.to_json() and hashes.marks_agree(text["prompt_marks"], sample.prompt_marks)
    )
    answer = Redacted(Answer(**text["answer"]), text["answer_marks"], {})
    key = hashes.further_answer(secret, without_reasoning(one.example.answer), answer, sample.answers[:1])
    return same_question and key == sample.given_key


def _right_answer(sample: Sample, secret: Secret, example: ParsedRow, said: dict[str, Any]) -> hashes.StoredAnswer:
    if not example.right_answer:
        return sample.answers[0]
    correction = Redacted(Answer(**said["correction"]), said["marks"], {})
    key = hashes.further_answer(secret, without_reasoning(example.right_answer), correction, sample.answers)
    return hashes.StoredAnswer(key, correction.value, correction.marks)


def _is_news(sample: Sample, example: ParsedRow, verdict: str, answer_key: str | None) -> bool:
    if not sample.feedback:
        return True
    # What a person said here outranks any file, and a default outranks nothing.
    newest = sample.feedback[-1]
    if newest.correction and not example.right_answer:  # Whoever wrote the verdict may never have seen the correction.
        return False
    differs = (newest.verdict, sample.answer_key) != (verdict, answer_key)
    return differs and newest.imported and example.verdict is not None
