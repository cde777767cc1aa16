"""The calls in some files, for work that needs no server."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import closing, suppress
from dataclasses import replace
from itertools import groupby
from pathlib import Path

import pydantic_core

from tuneloop.base import strict_json
from tuneloop.base.errors import Invalid
from tuneloop.importing.batches import groups
from tuneloop.importing.copies import Copies
from tuneloop.importing.logs import identity
from tuneloop.importing.readers.files import all_rows, sendable
from tuneloop.importing.readers.folders import find_files
from tuneloop.importing.readers.rows import ColumnOptions, FileRow
from tuneloop.importing.shapes.parser import ParsedRow, parse_log_row, parse_rows
from tuneloop.prompts.conversation import Answer, Prompt

_Outcome = tuple[FileRow, ParsedRow | Invalid]


def read_calls(
    paths: Sequence[Path],
    *,
    question: str | None = None,
    answer: str | None = None,
    system: str | None = None,
    note: Callable[[str], None] = lambda _: None,
) -> Iterator[_Outcome]:
    """Each row with what it says, or why it is not read. Unlike an import, it gives calls whose answer is broken.

    A call that is logged again comes as an error with the code `LOGGED_TWICE`. An error of a whole file comes as a row
    numbered 0, and the other files are read. A path that does not exist is refused before any is.
    """
    rows = all_rows(find_files(paths, note), ColumnOptions(question, answer, system), note)
    with closing(Copies()) as seen:
        for row, parsed in _parsed(rows):
            if isinstance(parsed, Invalid):
                yield row, parsed
            elif parsed.facts.id and seen.add(identity.of_call(parsed.facts.id, parsed.prompt, parsed.answer)) > 1:
                yield row, Invalid("An earlier row has the same call.", "LOGGED_TWICE")
            else:
                yield row, _storable(parsed)


def _parsed(rows: Iterator[FileRow]) -> Iterator[_Outcome]:
    """A log's row says all by itself. A table's rows are parsed in an import's batches, which tell what a label is."""
    outcomes = ((row, row.error or parse_log_row(row.fields, keep_broken=True)) for row in rows)
    for in_a_table, run in groupby(outcomes, key=lambda outcome: outcome[1] is None):
        if not in_a_table:
            yield from ((row, parsed) for row, parsed in run if parsed)
            continue
        for group in groups(sendable(row) for row, _ in run):
            parsed_rows = iter(parse_rows([row.fields for row in group if not row.error], keep_broken=True))
            yield from ((row, row.error or next(parsed_rows)) for row in group)


def _storable(row: ParsedRow) -> ParsedRow | Invalid:
    """Without what an import would replace or refuse: half a surrogate pair, a NUL, or very deep nesting."""
    names = {name: getattr(row.facts, name) for name in ("model", "model_version", "job_name")}
    said = [row.prompt.to_json(), row.answer.to_json(), row.right_answer and row.right_answer.to_json(), names]
    with suppress(pydantic_core.PydanticSerializationError):
        if b"\\u0000" not in pydantic_core.to_json(said):
            return row
    try:
        prompt, answer, right, names = strict_json.parse(strict_json.dump_storable(said), "The row")
    except (Invalid, RecursionError):
        return Invalid("The row is nested too deeply.", "TOO_DEEP")
    facts, right_answer = replace(row.facts, **names), right and Answer(**right)
    return replace(row, prompt=Prompt(**prompt), answer=Answer(**answer), right_answer=right_answer, facts=facts)
