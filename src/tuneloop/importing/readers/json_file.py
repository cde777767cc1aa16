"""JSON lines, and JSON documents that hold a list of rows. People use both extensions for both."""

import json
import re
from collections.abc import Iterator
from contextlib import suppress
from itertools import islice, pairwise
from pathlib import Path
from typing import Any, Self, TextIO

from tuneloop.base.errors import Invalid
from tuneloop.importing.logs import envelopes
from tuneloop.importing.readers import json_tokens, rows, streams
from tuneloop.importing.readers.rows import MAX_ROW_BYTES, ColumnOptions, FileRow
from tuneloop.importing.shapes.columns import CHAT, fold, listed

_MAX_WRAPPER_DEPTH = 3
_MAX_DEPTH = 10_000  # Far past the limit of a row, so that one which is too deep costs only itself.
_MAX_LISTS = 100
_MAX_KEY_LENGTH = 1000
_MAX_TOKENS_OF_A_CALL = 100_000
# CloudWatch's exports put the time before each event.
_TIME_BEFORE_A_ROW = re.compile(r"\d{4}-\d\d-\d\dT[\d:.]+Z (?=\{)")
_JSON_LINE = re.compile(rf'^(?:{_TIME_BEFORE_A_ROW.pattern})?(?:\[\s*)?\{{\s*"', re.MULTILINE)


class _FloatWithText(float):
    """A number that remembers how it was written."""

    __slots__ = ("text",)
    text: str

    def __new__(cls, text: str) -> Self:
        number = super().__new__(cls, text)
        number.text = text
        return number


# NaN is how Python writes an empty cell.
_DECODER = json.JSONDecoder(parse_constant=lambda _: None, parse_float=_FloatWithText)


def has_json_lines(path: Path) -> bool:
    """For a file whose name does not say what it holds."""
    with streams.open_text(path, "replace") as (file, _):
        return bool(_JSON_LINE.search(file.read(2**16)))


def read(path: Path, options: ColumnOptions) -> Iterator[FileRow]:
    # With surrogateescape, a byte that is not UTF-8 costs only its own row.
    with streams.open_text(path, "surrogateescape") as (file, progress):
        if _is_line_by_line(file, path):
            for number, line in enumerate(rows.cut_lines(file, MAX_ROW_BYTES), 1):
                if line.strip() and not rows.is_comment(line):
                    text = line[time.end() :] if (time := _TIME_BEFORE_A_ROW.match(line)) else line
                    yield FileRow(number, f"line {number}", progress(), *_read_row(text, as_written=not time))
            return
        number = 0
        try:
            for number, text in enumerate(_rows_of_document(file, options, path.name), 1):
                yield FileRow(number, f"row {number}", progress(), *_read_row(text))
        except json_tokens.BrokenDocument as cause:
            where = f"after row {number}" if number else "before its first row ends"
            raise Invalid(
                f"{path.name} is not valid JSON {where} ({cause}). Fix that and import it again.", "INVALID_JSON"
            ) from None


def _is_line_by_line(file: TextIO, path: Path) -> bool:
    # A document may be one endless line, so only its start is looked at.
    start = file.read(2**18).lstrip()
    if "\0" in start[:4]:
        raise rows.not_utf8(path.name)
    first, *rest = [line for line in start.split("\n", 4) if line.strip()] or [""]
    if not first or (streams.type_of(path) != ".json" and not first.startswith("[") and first.strip() != "{"):
        return True
    # The first line may be broken. In a document, a whole row is followed by a comma or a closing bracket.
    return bool(rest) and (
        _read_row(first)[1] is None
        or any(
            line.startswith("{") and after.startswith("{") and _read_row(line)[1] is None
            for line, after in pairwise(rest if rest[1:] else rest * 2)
        )
    )


def _read_row(text: str, as_written: bool = False) -> tuple[Any, Invalid | None]:
    if len(text) > MAX_ROW_BYTES:
        return None, rows.too_large()
    try:
        rows.check_values(text)
        # A mark can open any line where files were joined.
        row = _DECODER.decode(text if text.isascii() else text.lstrip("\ufeff").encode().decode())
    except Invalid as error:
        return None, error
    except UnicodeError:
        return None, rows.not_utf8("The row")
    except RecursionError:
        return None, Invalid("The row is nested too deeply.", "TOO_DEEP")
    except ValueError as error:
        cause = str(error)
        if isinstance(error, json.JSONDecodeError):
            cause = error.msg.removesuffix(" at") + (f", at character {error.pos + 1}" if as_written else "")
        return None, Invalid(f"The row is not valid JSON ({cause}).", "INVALID_JSON")
    if isinstance(row, dict):
        row = {name: cell.text if isinstance(cell, _FloatWithText) else cell for name, cell in row.items()}
    return row, None


def _rows_of_document(file: TextIO, options: ColumnOptions, name: str) -> Iterator[str]:
    wrappers: list[tuple[str, ...]] = []
    if next(json_tokens.tokens(file), "") == "[":
        wrappers = [()]
    elif options.question or not _opens_with_a_call(json_tokens.tokens(file)):
        wrappers = _find_lists_of_rows(json_tokens.tokens(file), options)
    if len(wrappers) > 1:
        raise Invalid(
            f"{name} holds several lists of rows: {listed('.'.join(keys) for keys in wrappers)}. Save each as a file.",
            "AMBIGUOUS_FILE",
        )
    tokens = json_tokens.tokens(file)
    if not wrappers:
        for token in tokens:
            if token != "{":
                raise json_tokens.BrokenDocument("a row must open with {")
            yield json_tokens.value(token, tokens, MAX_ROW_BYTES)
        return
    for keys in _lists(tokens):
        yield from (text for text in json_tokens.elements(tokens, MAX_ROW_BYTES) if keys == wrappers[0])


def _opens_with_a_call(tokens: Iterator[str]) -> bool:
    """A logged call has lists of objects, such as its choices, and would be taken for a wrapper of those."""
    with suppress(json_tokens.BrokenDocument):
        first = json_tokens.value(next(tokens, ""), islice(tokens, _MAX_TOKENS_OF_A_CALL), MAX_ROW_BYTES)
        return envelopes.is_log(_read_row(first)[0])
    return False


def _lists(tokens: Iterator[str]) -> Iterator[tuple[str, ...]]:
    """The keys that lead to each list near the top, just after it opens. The caller reads it to its end."""
    keys: list[str] = []
    before = ""
    for token in tokens:
        if token == "{":
            keys.append("")
            if len(keys) > _MAX_DEPTH:
                raise json_tokens.BrokenDocument("it is nested too deeply")
        elif token == "[" and len(keys) <= _MAX_WRAPPER_DEPTH:
            yield tuple(keys)
        elif not keys:
            raise json_tokens.BrokenDocument("text follows the end of the rows")
        elif token == ":":
            keys[-1] = str(_read_row(before)[0])[:_MAX_KEY_LENGTH]
        elif token == "}":
            keys.pop()
        before = token
    if keys:
        raise json_tokens.BrokenDocument("the file ends before its brackets close")


def _find_lists_of_rows(tokens: Iterator[str], options: ColumnOptions) -> list[tuple[str, ...]]:
    """The lists that a wrapper holds: those of objects with a question, else of any objects that are not turns."""
    asking: dict[tuple[str, ...], None] = {}
    others: dict[tuple[str, ...], None] = {}
    # The rows before an error are read all the same, and then it is reported.
    with suppress(json_tokens.BrokenDocument):
        for keys in _lists(tokens):
            for item, _ in map(_read_row, json_tokens.elements(tokens, MAX_ROW_BYTES)):
                if not isinstance(item, dict) or {"role", "from"} & set(map(fold, item)):
                    continue
                if any(map(options.asks, item)):
                    asking[keys] = None
                elif keys and not options.reads(keys[-1]) and fold(keys[-1]) not in (*CHAT, "functions"):
                    others[keys] = None
            for found in (asking, others):
                if len(found) > _MAX_LISTS:  # More than one is refused, and the sentence names only a few.
                    found.popitem()
    return list(asking or others)
