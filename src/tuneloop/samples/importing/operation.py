"""Stores rows as samples, so that sending them again makes no copies."""

import json
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any

from tuneloop import jsontext
from tuneloop.conversation import Answer
from tuneloop.errors import Invalid, Refusal, TooLarge
from tuneloop.installation import Installation
from tuneloop.samples import capture, editing, keys, reading, repeats, sources, tags
from tuneloop.samples.capture import NewSample, Prepared
from tuneloop.samples.feedback import NewFeedback
from tuneloop.samples.importing import unfinished
from tuneloop.samples.importing.notes import Tally
from tuneloop.samples.importing.shapes import Example, read_examples
from tuneloop.samples.reading import Sample
from tuneloop.store.database import Connection
from tuneloop.store.rows import batches

MAX_ROWS = 5000


@dataclass(frozen=True)
class Import:
    workspace_id: str
    source: str
    rows: list[Any]
    import_id: str
    row_offset: int = 0
    row_ids: Sequence[str] | None = None
    model: str | None = None
    tags: Sequence[str] = ()
    attributes: Mapping[str, str] = field(default_factory=dict)
    good_by_default: bool = False
    more_follows: bool = False  # Otherwise these rows are the import's last.


@dataclass
class Imported(Tally):
    sample_ids: list[str] = field(default_factory=list)  # Those that are new, in the order of the rows.
    refused: dict[int, Refusal] = field(default_factory=dict)  # By row number, which counts from the offset plus 1.


@dataclass(frozen=True, slots=True)
class _Ready:
    example: Example
    prepared: Prepared


def import_rows(site: Installation, job: Import) -> Imported:
    """One transaction. A row that cannot be read or kept is refused alone."""
    _check(job)
    with site.db.reading() as conn:
        source = sources.get(conn, job.workspace_id, job.source)
    editing.read_tags(site, job.workspace_id, job.tags, job.attributes)
    job = replace(job, tags=[*job.tags, *sources.stamps(site.db, source)])
    tags.read(site.redactor, job.tags, job.attributes)  # A bad tag is the call's fault, not each row's.

    result, ready = Imported(), []
    for index, example in enumerate(read_examples(job.rows)):
        try:
            if isinstance(example, Invalid):
                raise example
            prepared = capture.prepare(site.redactor, site.secret, _new_sample(job, index, example))
            ready.append(_Ready(example, replace(prepared, repeatable=True)))
        except Refusal as refusal:
            result.refused[job.row_offset + index + 1] = refusal
    with site.db.writing() as conn:
        result.sample_ids = capture.insert(conn, [one.prepared for one in ready])
        new = set(result.sample_ids)
        present = [one for one in ready if one.prepared.id not in new]
        _bring_feedback_up_to_date(conn, [one for one in present if one.prepared.feedback], result)
        ids = [one.prepared.id for one in ready]
        unfinished.note_page(conn, job.workspace_id, job.import_id, ids, more_follows=job.more_follows)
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


def end(site: Installation, workspace_id: str, import_id: str) -> None:
    """For a sender that learns only after its last page that no more follow. It is safe to repeat."""
    with site.db.writing() as conn:
        unfinished.note_page(conn, workspace_id, import_id, [], more_follows=False)


def _check(job: Import) -> None:
    if len(job.rows) > MAX_ROWS:
        raise TooLarge(
            f"A call takes at most {MAX_ROWS:,} rows. Send them in pages, or use `tuneloop import`.", "TOO_MANY_ROWS"
        )
    if jsontext.most_values(jsontext.dump(job.rows)) > jsontext.MAX_VALUES:  # Any cell may hold JSON, and be read.
        raise TooLarge(
            f"The rows hold more than {jsontext.MAX_VALUES:,} commas and opening brackets. Send fewer at a time."
        )
    if not job.rows:
        raise Invalid("rows is empty. Send at least one row.")
    if job.row_ids is not None and not len(job.rows) == len(job.row_ids) == len(set(job.row_ids)):
        raise Invalid("row_ids must hold one ID for each row, and no ID twice.")


def _new_sample(job: Import, index: int, example: Example) -> NewSample:
    if job.row_ids:
        identity = f"row {job.row_ids[index]}"
    else:
        text = json.dumps(job.rows[index], sort_keys=True)
        identity = f"import {job.import_id} {job.row_offset + index} {keys.digest(text)}"
    verdict = example.verdict
    if verdict is None and job.good_by_default and example.answer and not (example.weightless or example.objecting):
        verdict = "good"
    return NewSample(
        job.workspace_id,
        job.source,
        example.prompt,
        example.answer,
        id=repeats.unkeyed_id(job.workspace_id, job.source, identity),
        origin="imported",
        model=example.model or job.model,
        conversation_id=example.conversation_id,
        metadata=example.metadata or None,
        tags=job.tags,
        attributes=job.attributes,
        feedback=NewFeedback(verdict, example.right_answer, example.reason, imported=True) if verdict else None,
    )


def _bring_feedback_up_to_date(conn: Connection, present: list[_Ready], result: Imported) -> None:
    """Records the verdicts that rows have gained or changed since they were imported."""
    for batch in batches(present):
        stored = reading.by_ids(conn, [one.prepared.id for one in batch])
        for one in batch:
            if one.prepared.feedback and one.prepared.id in stored and _has_news_for(stored[one.prepared.id], one):
                columns = ("feedback", "feedback_id", "feedback_at", "answer_key", "answer_bytes")
                standing = {name: one.prepared.sample[name] for name in columns}
                capture.add_feedback(conn, one.prepared.feedback, standing)
                result.reviewed += 1
                result.verdicts_replaced += bool(stored[one.prepared.id].feedback)


def _has_news_for(sample: Sample, one: _Ready) -> bool:
    text, said = one.prepared.text["content"], one.prepared.feedback
    # Under `row_ids` a row's text can have changed, and then its verdict is about another answer.
    if said is None or (text["prompt"], text["answer"]) != (sample.prompt.to_json(), sample.answer.to_json()):
        return False
    if not sample.feedback:
        return True
    # What a person said here outranks any file, and a default outranks nothing.
    newest, correction = sample.feedback[-1], said["content"]["correction"]
    if newest.correction and not correction:  # Whoever wrote the verdict may never have seen the correction.
        return False
    differs = (newest.verdict, newest.correction) != (said["verdict"], correction and Answer(**correction))
    return differs and newest.imported and one.example.verdict is not None
