"""Dropped files, read as `tuneloop import` reads them. They are not redacted yet, so they never touch the disk."""

import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field, replace
from io import BytesIO
from pathlib import Path, PurePath
from types import SimpleNamespace
from typing import cast

from tuneloop.base.errors import Invalid
from tuneloop.base.ids import new_id
from tuneloop.importing.batches import batches, groups
from tuneloop.importing.importer import end, import_rows
from tuneloop.importing.logs.call import NotACall
from tuneloop.importing.open_imports import ImportPage
from tuneloop.importing.readers.files import read_files
from tuneloop.importing.readers.rows import ColumnOptions, FileRow
from tuneloop.importing.shapes.parser import ParsedRow, parse_rows
from tuneloop.importing.summary import ImportSummary
from tuneloop.installation import Installation
from tuneloop.pipelines import selection
from tuneloop.pipelines.records import Pipeline
from tuneloop.redaction.redactor import SampleRedactor

_ROWS_SHOWN = 5
_MAX_PLACES = 8


@dataclass(frozen=True)
class Upload:
    """A file in memory, with as much of `Path` as the readers use."""

    name: str
    content: bytes

    def __str__(self) -> str:
        return self.name

    @property
    def suffix(self) -> str:
        return PurePath(self.name).suffix

    def is_file(self) -> bool:
        return True

    exists = is_file

    def stat(self) -> SimpleNamespace:
        return SimpleNamespace(st_size=len(self.content))

    def open(self, mode: str) -> BytesIO:
        return BytesIO(self.content)


@dataclass
class UploadSummary(ImportSummary):
    """The outcome of a file's preview, or of its import so far."""

    rows: int = 0
    progress: float = 0
    remarks: list[str] = field(default_factory=list)
    error: str | None = None  # Of the whole file.
    first: list[tuple[str, ParsedRow]] = field(default_factory=list)
    suggested_columns: list[str] = field(default_factory=list)

    @property
    def refused(self) -> int:
        return self.rows - self.by_shape.total() - self.already_present - self.skipped


def preview(installation: Installation, files: Sequence[Upload], options: ColumnOptions) -> UploadSummary:
    """The first batch, read as the import would read it. Nothing is stored."""
    reading = UploadSummary()
    rows: list[FileRow] = []
    reading.progress = 1
    try:
        found = groups(_rows(files, options, reading))
        rows = next(found, [])
        reading.progress = float(next(found, None) is None)
    except Invalid as error:
        reading.error = error.message
    reading.rows = len(rows)
    examples = iter(parse_rows([row.fields for row in rows if not row.error]))
    for row in rows:
        example = row.error or next(examples)
        if isinstance(example, NotACall):
            reading.skipped += 1
            continue
        if isinstance(example, Invalid):
            reading.add_cause(row.place, example.message, _MAX_PLACES)
            continue
        reading.by_shape[example.shape] += 1
        reading.reviewed += bool(example.verdict)
        reading.needs_review += not example.verdict
        reading.needs_answer += not (example.verdict or example.answer)
        reading.add_columns(_as_in_file(example.read, options), example.unread, example.objecting)
        if len(reading.first) < _ROWS_SHOWN:
            reading.first.append((row.place, _redacted(installation, example)))
    # A file that cannot be read has no rows to go by, but the sentence that says so quotes its columns.
    quoted = re.findall(r'"([^"]+)"', " ".join([reading.error or "", *reading.causes]))
    reading.suggested_columns = list(dict.fromkeys([*reading.columns_read, *reading.columns_not_read, *quoted]))
    return reading


def run(
    installation: Installation, pipeline: Pipeline, files: Sequence[Upload], options: ColumnOptions, good: bool
) -> Iterator[UploadSummary]:
    """Imports batch by batch, and yields the tally so far after each. Running it again makes no copies."""
    reading = UploadSummary()
    with installation.db.reading() as conn:
        selected = selection.where(conn, pipeline)
    job = ImportPage(
        pipeline.workspace_id,
        pipeline.slug,
        [],
        new_id("imp"),
        tags=[pipeline.slug],
        good_by_default=good,
        selected=selected,
    )
    for batch in batches(_rows(files, options, reading)):
        refused = [(row, row.error.message) for row in batch.unreadable if row.error]
        if batch.rows:
            page = replace(job, rows=[row.fields for row in batch.rows], row_ids=batch.row_ids, more_follows=True)
            result = import_rows(installation, page)
            refused += [(batch.rows[number - 1], why.message) for number, why in result.refused]
            reading.by_shape += result.by_shape
            for name in ImportSummary.SUMMED:
                setattr(reading, name, getattr(reading, name) + getattr(result, name))
            read = _as_in_file(tuple(result.columns_read), options)
            reading.add_columns(read, result.columns_not_read, result.columns_objecting)
        for row, sentence in sorted(refused, key=lambda pair: pair[0].number):
            reading.add_cause(row.place, sentence, _MAX_PLACES)
        reading.skipped += batch.skipped
        reading.rows += len(batch.rows) + len(batch.unreadable) + batch.skipped
        reading.progress = batch.progress
        yield reading
    end(installation, job.workspace_id, job.import_id)


def _rows(files: Sequence[Upload], options: ColumnOptions, reading: UploadSummary) -> Iterator[FileRow]:
    return read_files(cast(Sequence[Path], files), options, reading.remarks.append)


def _as_in_file(columns: tuple[str, ...], options: ColumnOptions) -> list[str]:
    chosen = {"question": options.question, "answer": options.answer}
    return [chosen.get(name) or name for name in columns if name != "default_system"]


def _redacted(installation: Installation, example: ParsedRow) -> ParsedRow:
    def redact(parts: SampleRedactor) -> ParsedRow:
        return replace(
            example,
            prompt=parts.prompt(example.prompt).value,
            answer=parts.answer(example.answer).value,
            right_answer=example.right_answer and parts.answer(example.right_answer).value,
        )

    return installation.redactor.redact_sample(redact)
