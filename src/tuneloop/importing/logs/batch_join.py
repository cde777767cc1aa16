"""Joins the requests of batches to their results, by `custom_id`, in whatever order the files and their lines come.

The first pass keeps only salted digests, in a temporary database. The lines' text is then read again from the files.
"""

import json
import re
import sqlite3
from collections import Counter, defaultdict
from collections.abc import Callable, Hashable, Iterator, Sequence
from contextlib import closing
from dataclasses import dataclass, replace
from itertools import groupby
from pathlib import PurePath
from typing import Any, NamedTuple

from tuneloop.base.errors import Invalid
from tuneloop.importing.copies import salted
from tuneloop.importing.dialects.replies import failed
from tuneloop.importing.logs import openai_batch
from tuneloop.importing.readers.rows import FileRow

# Of results that wait in memory while the requests are read again.
HELD_BYTES = 16 * 2**20
_SIDE_IN_A_NAME = re.compile(r"(input|output|request|result|response|error)s?|(?<![a-z])(in|out)(?![a-z])|[\W_]")
_REQUEST, _RESULT, _FAILURE = range(3)
_FAULTS = {
    "no result": "The batch's output and errors have no line with this request's custom_id.",
    "no request": "No request has this result's custom_id. Name the batch's input file too.",
    "ambiguous": (
        "Several requests or results have this custom_id. Give each batch's files a folder of their own, or names "
        "that differ only by input and output."
    ),
}


@dataclass(frozen=True)
class RowSource:
    """A file whose rows can be read again."""

    path: str
    rows: Callable[[], Iterator[FileRow]]


class _Line(NamedTuple):
    file: int
    position: int
    side: int
    content: bytes  # A digest.


def joined(sources: Sequence[RowSource]) -> Iterator[FileRow]:
    """Every row. Those of batches come last, a request and its result as one, at the request's place."""
    # The console's import resumes this generator on any thread of its pool.
    with closing(sqlite3.connect("", check_same_thread=False)) as index:
        index.execute("CREATE TABLE lines (id, file, position, side, content)")
        id_sets: Counter[int] = Counter()  # A sum of digests, which is the same for files with the same IDs.
        sides = set()
        for file, source in enumerate(sources):
            for position, row in enumerate(source.rows()):
                if (side := _side_of(row.fields)) is None:
                    yield row
                    continue
                custom_id, said = salted(ascii(row.fields["custom_id"])), salted(json.dumps(row.fields))
                index.execute("INSERT INTO lines VALUES (?, ?, ?, ?, ?)", (custom_id, file, position, side, said))
                id_sets[file] += int.from_bytes(custom_id)
                sides.add(side)
                if side == _FAILURE:
                    yield replace(row, fields=None, error=failed())
        if sides == {_REQUEST}:  # Without any results, they are questions that wait for an answer.
            yield from (row for file in id_sets for row in sources[file].rows() if _side_of(row.fields) == _REQUEST)
        elif sides:
            _match_all(index, _marks_of_a_batch(sources, id_sets))
            for file in id_sets:
                yield from _calls_of(index, sources, file)
                yield from _faults_of(index, sources[file], file)


def is_line(row: Any) -> bool:
    return _side_of(row) is not None


def _side_of(row: Any) -> int | None:
    if not isinstance(row, dict) or "custom_id" not in row:
        return None
    request, result = openai_batch.request_of(row), openai_batch.result_of(row)
    if (request is None) == (result is None):
        return None
    return _REQUEST if result is None else _RESULT if result else _FAILURE


def _marks_of_a_batch(sources: Sequence[RowSource], id_sets: Counter[int]) -> list[list[Hashable]]:
    """For each file, what it may share with the other files of its batch, the surest first."""
    paths = [PurePath(source.path.lower()) for source in sources]
    return [
        [_SIDE_IN_A_NAME.sub("", str(path.parent / path.name.partition(".json")[0])) for path in paths],
        [path.parent for path in paths],
        [id_sets[file] for file in range(len(paths))],
        [None] * len(paths),
    ]


def _match_all(index: sqlite3.Connection, marks: list[list[Hashable]]) -> None:
    index.execute("CREATE TABLE calls (file, position, request_file, request_position, PRIMARY KEY (file, position))")
    index.execute("CREATE TABLE faults (file, position, fault, PRIMARY KEY (file, position))")
    for _, found in groupby(index.execute("SELECT * FROM lines ORDER BY id, rowid"), key=lambda line: line[0]):
        calls, left = _match([_Line(*line[1:]) for line in found], marks)
        index.executemany("INSERT INTO calls VALUES (?, ?, ?, ?)", [(*got[:2], *sent[:2]) for sent, got in calls])
        index.executemany("INSERT INTO faults VALUES (?, ?, ?)", [(*line[:2], fault) for line, fault in left])


def _match(
    lines: list[_Line], marks: list[list[Hashable]]
) -> tuple[list[tuple[_Line, _Line]], list[tuple[_Line, str]]]:
    """The requests and results with one `custom_id` that surely belong together, and the rest with their faults.

    An ID is unique only within a batch, and a wrong guess would teach one question another's answer.
    """
    calls: list[tuple[_Line, _Line]] = []
    failures = [line for line in lines if line.side == _FAILURE]
    left = [line for line in lines if line.side != _FAILURE]
    for mark in marks:
        alike = defaultdict(list)
        for line in left:
            alike[mark[line.file]].append(line)
        left = []
        for group in alike.values():
            requests, results = ([line for line in group if line.side == side] for side in (_REQUEST, _RESULT))
            is_one_request = len({line.content for line in requests}) == 1
            if is_one_request and 0 < len({line.content for line in results}) <= len(requests):
                calls += [(requests[0], result) for result in results]
            else:
                left += group
    sides = {line.side for line in left}
    fault = "ambiguous" if len(sides) > 1 else "no result" if sides == {_REQUEST} else "no request"
    # A request that failed has been reported at its error's line.
    return calls, [(line, fault) for line in left[len(failures) if fault == "no result" else 0 :]]


def _calls_of(index: sqlite3.Connection, sources: Sequence[RowSource], file: int) -> Iterator[FileRow]:
    """The calls whose results are in this file."""
    held: dict[int, dict[int, list[str]]] = {}  # The results, by the file and position of their request.
    size = 0
    wanted = index.execute(
        "SELECT position, request_file, request_position FROM calls WHERE file = ? ORDER BY 1", [file]
    )
    for row, (request_file, request_position) in _rows_at(sources[file], wanted):
        text = json.dumps(row.fields)  # As text it takes a fraction of the memory.
        held.setdefault(request_file, {}).setdefault(request_position, []).append(text)
        if (size := size + len(text)) > HELD_BYTES:
            yield from _with_requests(held, sources)
            held, size = {}, 0
    yield from _with_requests(held, sources)


def _with_requests(held: dict[int, dict[int, list[str]]], sources: Sequence[RowSource]) -> Iterator[FileRow]:
    for file, results in held.items():
        for row, (texts,) in _rows_at(sources[file], iter(sorted(results.items()))):
            yield from (replace(row, fields=row.fields | json.loads(text)) for text in texts)


def _faults_of(index: sqlite3.Connection, source: RowSource, file: int) -> Iterator[FileRow]:
    wanted = index.execute("SELECT position, fault FROM faults WHERE file = ? ORDER BY 1", [file])
    for row, (fault,) in _rows_at(source, wanted):
        yield replace(row, fields=None, error=Invalid(_FAULTS[fault], "UNMATCHED_BATCH_LINE"))


def _rows_at(source: RowSource, wanted: Iterator[Sequence[Any]]) -> Iterator[tuple[FileRow, Sequence[Any]]]:
    """`wanted` gives rising positions, each followed by values that come back with its row."""
    rows = enumerate(source.rows())
    for position, *values in wanted:
        row = next((row for at, row in rows if at == position), None)
        if row is None or not is_line(row.fields):
            raise Invalid(f"{source.path} changed while it was read. Try again.", "UNREADABLE_FILE")
        yield row, values
