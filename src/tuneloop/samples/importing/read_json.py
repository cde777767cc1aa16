"""JSON lines, and JSON documents that hold a list of rows. People use both extensions for both."""

import codecs
import json
from collections.abc import Iterator
from io import TextIOWrapper
from pathlib import Path
from typing import Any, BinaryIO, TextIO

import ijson

from tuneloop.errors import Invalid
from tuneloop.samples.importing.columns import CHAT, fold, listed
from tuneloop.samples.importing.rows import MAX_ROW_BYTES, FileRow, Naming, is_remark, not_utf8, too_large

Event = tuple[str, Any]

_DEPTH_CHANGE = {"start_map": 1, "start_array": 1, "end_map": -1, "end_array": -1}
_DEEPEST_WRAPPER = 3


def read(path: Path, naming: Naming) -> Iterator[FileRow]:
    size = path.stat().st_size
    # With surrogateescape, a byte that is not UTF-8 costs only its own line.
    with path.open("rb") as binary, TextIOWrapper(binary, "utf-8-sig", "surrogateescape") as file:
        if _is_line_by_line(file, path):
            for number, line in _lines(file):
                yield FileRow(number, f"line {number}", binary.tell() / size, *_read_line(line))
            return
        number = 0
        try:
            for number, fields in enumerate(_rows_of_document(binary, naming, path.name), 1):
                yield FileRow(number, f"row {number}", binary.tell() / size, fields)
        except ijson.JSONError as error:
            raise _broken(path.name, number, error.args[0]) from None


def _broken(name: str, rows_read: int, complaint: str | bytes) -> Invalid:
    cause, _, excerpt = (complaint if isinstance(complaint, str) else complaint.decode(errors="replace")).partition(
        "\n"
    )
    if "UTF8" in cause:
        return not_utf8(name)
    if "invalid char" in cause and "NaN" in excerpt:
        cause = "write null in place of NaN"
    where = f"after row {rows_read}" if rows_read else "before its first row ends"
    return Invalid(
        f"{name} is not valid JSON {where} ({cause.rstrip('.')}). Fix that and import it again.", "INVALID_JSON"
    )


def _lines(file: TextIO) -> Iterator[tuple[int, str]]:
    """The lines that hold a row, each cut just past the limit."""
    file.seek(0)
    number = 0
    while line := file.readline(MAX_ROW_BYTES + 1):
        number += 1
        if line.strip() and not is_remark(line):
            yield number, line
        while line and not line.endswith("\n"):
            line = file.readline(MAX_ROW_BYTES)


def _is_line_by_line(file: TextIO, path: Path) -> bool:
    # A document may be one endless line, so only its start is looked at.
    start = file.read(2**18).lstrip()
    if "\0" in start[:4]:
        raise not_utf8(path.name)
    first, _, rest = start.partition("\n")
    if first.startswith("[") or first.strip() == "{":
        return bool(rest.strip()) and _read_line(first)[1] is None
    if path.suffix.lower() != ".json":
        return True
    return not start or (bool(rest.strip()) and _read_line(first)[1] is None)


def _read_line(line: str) -> tuple[Any, Invalid | None]:
    if len(line) > MAX_ROW_BYTES:
        return None, too_large()
    try:
        # NaN is how Python writes an empty cell. A mark can open any line where files were joined.
        return json.loads(line.lstrip("\ufeff").encode().decode(), parse_constant=lambda _: None), None
    except UnicodeError:
        return None, not_utf8("The line")
    except RecursionError:
        return None, Invalid("The row is nested too deeply.", "TOO_DEEP")
    except ValueError as error:
        cause = f"{error.msg}, at character {error.pos + 1}" if isinstance(error, json.JSONDecodeError) else error
        return None, Invalid(f"The line is not valid JSON ({cause}).", "INVALID_JSON")


def _events(file: BinaryIO) -> Iterator[Event]:
    file.seek(0)
    if file.read(3) != codecs.BOM_UTF8:
        file.seek(0)
    # Without use_float, an integer of thousands of digits crashes the parser.
    events: Iterator[Event] = ijson.basic_parse(file, use_float=True, multiple_values=True, allow_comments=True)
    return events


def _rows_of_document(file: BinaryIO, naming: Naming, name: str) -> Iterator[Any]:
    is_list = next(_events(file), ("", None))[0] == "start_array"
    wrappers = [()] if is_list else _find_lists_of_rows(_events(file), naming)
    if len(wrappers) > 1:
        raise Invalid(
            f"{name} holds several lists of rows: {listed('.'.join(keys) for keys in wrappers)}. Save each as a file.",
            "AMBIGUOUS_FILE",
        )
    events = _events(file)
    if not wrappers:
        yield from (_build(event, events) for event in events)
        return
    for _ in (keys for keys in _lists(events) if keys == wrappers[0]):
        while (event := next(events))[0] != "end_array":
            yield _build(event, events)


def _lists(events: Iterator[Event]) -> Iterator[tuple[str, ...]]:
    """The keys that lead to each list near the top, just after it opens. The caller may read it to its end."""
    keys: list[str] = []
    for kind, value in events:
        if kind == "start_map":
            keys.append("")
        elif kind == "map_key":
            keys[-1] = value
        elif kind == "end_map":
            keys.pop()
        elif kind == "start_array" and len(keys) <= _DEEPEST_WRAPPER:
            yield tuple(keys)


def _find_lists_of_rows(events: Iterator[Event], naming: Naming) -> list[tuple[str, ...]]:
    """The lists that a wrapper holds: those of objects with a question, else of any objects that are not turns."""
    asking: dict[tuple[str, ...], None] = {}
    others: dict[tuple[str, ...], None] = {}
    try:
        for keys in _lists(events):
            while (event := next(events))[0] != "end_array":
                item = _build(event, events)
                if not isinstance(item, dict) or {"role", "from"} & set(map(fold, item)):
                    continue
                if any(map(naming.asks, item)):
                    asking[keys] = None
                elif keys and not naming.reads(keys[-1]) and fold(keys[-1]) not in (*CHAT, "functions"):
                    others[keys] = None
    except ijson.JSONError:
        pass  # The rows before the fault are read all the same, and then it is reported.
    return list(asking or others)


def _build(first: Event, events: Iterator[Event]) -> Any:
    builder, depth = ijson.ObjectBuilder(), 0
    kind, value = first
    while True:
        builder.event(kind, value)
        depth += _DEPTH_CHANGE.get(kind, 0)
        if not depth:
            return builder.value
        kind, value = next(events)
