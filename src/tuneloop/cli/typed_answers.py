"""An answer as it is typed: a text, or - for standard input, and tool calls."""

from tuneloop.base import strict_json
from tuneloop.cli.api import Json
from tuneloop.cli.screen import read_stdin


def read(answer: str | None, calls: list[str] | None) -> tuple[str | None, list[Json] | None]:
    return read_stdin() if answer == "-" else answer, [_tool_call(one) for one in calls] if calls else None


def _tool_call(typed: str) -> Json:
    name, _, arguments = typed.partition("=")
    return {"function": {"name": name, "arguments": strict_json.parse(arguments or "{}", "What follows = in --call")}}
