"""What options and arguments hand in: files, and typed answers. `-` is standard input."""

import sys
from pathlib import Path

from tuneloop.base import strict_json
from tuneloop.base.errors import Invalid
from tuneloop.cli.api import Json
from tuneloop.cli.output import read_stdin


def text(file: Path) -> str:
    try:
        read = (sys.stdin.buffer.read() if str(file) == "-" else file.read_bytes()).decode("utf-8-sig")
    except OSError as error:
        raise Invalid(f"{_name(file)} cannot be read ({error.strerror}). Give the path of a file.") from None
    except UnicodeDecodeError as error:
        line = error.object.count(b"\n", 0, error.start) + 1
        raise Invalid(f"{_name(file)} is not UTF-8 text at line {line}. Save it as UTF-8.") from None
    if "\0" in read:  # As in UTF-16, whose ASCII letters are valid UTF-8 too.
        raise Invalid(f"{_name(file)} holds NUL bytes, so it is not UTF-8 text. Save it as UTF-8.")
    if not read.strip():
        raise Invalid(f"{_name(file)} is empty.")
    return read.replace("\r\n", "\n").replace("\r", "\n")


def json_object(file: Path) -> Json:
    return _object(text(file), _name(file))


def json_lines(file: Path) -> dict[int, Json]:
    """By the number of its line."""
    found = {}
    for number, line in enumerate(text(file).split("\n"), 1):
        if line.strip():
            try:
                found[number] = _object(line, f"Line {number}")
            except Invalid as error:
                cause = error.message.replace(": line 1 column", " at column")
                raise Invalid(f"{cause} Put one whole JSON object on each line.", error.code) from None
    return found


def _object(written: str, place: str) -> Json:
    value = strict_json.parse(written, place)
    if not isinstance(value, dict):
        raise Invalid(f"{place} must be a JSON object, in braces.")
    return value


def _name(file: Path) -> str:
    return "Standard input" if str(file) == "-" else str(file)


def answer(typed: str | None, calls: list[str] | None) -> tuple[str | None, list[Json] | None]:
    """The text and the tool calls of an answer."""
    return read_stdin() if typed == "-" else typed, [_tool_call(call) for call in calls] if calls else None


def _tool_call(typed: str) -> Json:
    name, _, arguments = typed.partition("=")
    return {"function": {"name": name, "arguments": strict_json.parse(arguments or "{}", "What follows = in --call")}}
