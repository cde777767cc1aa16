"""Whether an answer that a person wrote is one that the sample's app could use."""

import json
import re
from collections.abc import Iterator
from typing import Any

from tuneloop.base import schema_mismatches, strict_json
from tuneloop.base.errors import Invalid, Unprocessable
from tuneloop.prompts.conversation import Answer, Prompt

# A stored schema may hold marks, and so may an answer that was edited from a stored one.
_MARK = "[redacted:"
_OPENS_AN_OBJECT = re.compile(r'\s*(?:\[\s*)?\{\s*"')
_FENCED = re.compile(r"```(?:json)?[ \t]*\r?\n(.*)```", re.DOTALL | re.IGNORECASE)
_AN_OBJECT = {"type": "object"}
_NAMES_SHOWN = 20


def check(prompt: Prompt, given: Answer, written: Answer, subject: str) -> None:
    """`given` is the sample's own answer. `subject` names `written` in the error, as in "correction"."""
    if written.tool_calls:
        _check_calls(prompt, written, subject)
    else:
        _check_text(prompt, given, written.text, subject)


def is_usable(prompt: Prompt, given: Answer, written: Answer) -> bool:
    try:
        check(prompt, given, written, "answer")
    except Unprocessable:
        return False
    return True


def _check_text(prompt: Prompt, given: Answer, text: str, subject: str) -> None:
    what = f"The {subject}"
    match prompt.response_format:
        case {"type": "json_schema", "json_schema": {"schema": schema}} | {"type": "json_schema", "schema": schema}:
            _check_value(schema, _parsed(text, what, subject), f"{what} breaks the sample's schema", subject)
        case {"type": "json_schema"}:
            _parsed(text, what, subject)
        case {"type": "json_object"}:
            _check_value(_AN_OBJECT, _parsed(text, what, subject), f"{what} breaks the response_format", subject)
        case _ if _is_meant_as_json(text, given.text):
            _parsed(_unfenced(text), what, subject)


def _is_meant_as_json(text: str, given: str) -> bool:
    """Where the call asked for no format. Prose may correct JSON, and may follow a whole JSON value."""
    inner, given = _unfenced(text).lstrip(), _unfenced(given).lstrip()
    if inner.startswith(_MARK) or (_MARK in inner and _unfenced(text) != text):  # In a fence, a mark has no quotes.
        return False
    if inner.startswith(("{", "[")) and inner[0] == given[:1] and _end_of_json(given) == len(given.rstrip()):
        return True
    return bool(_OPENS_AN_OBJECT.match(text)) and _end_of_json(inner) is None


def _end_of_json(text: str) -> int | None:
    try:
        return json.JSONDecoder().raw_decode(text)[1]
    except (ValueError, RecursionError):
        return None


def _unfenced(text: str) -> str:
    fenced = _FENCED.fullmatch(text.strip())
    return fenced[1] if fenced and "```" not in fenced[1] else text


def _check_calls(prompt: Prompt, written: Answer, subject: str) -> None:
    offered = dict(_named_tools(prompt.tools or []))
    # A sample that was saved without its tools says nothing about which there are.
    lists_its_tools = bool(prompt.tools) and not any(_MARK in name for name in offered)
    for index, call in enumerate(written.tool_calls):
        name, place = call["function"]["name"], f"{subject}.tool_calls.{index}"
        if name not in offered and lists_its_tools:
            known = ", ".join(offer[:80] for offer in list(offered)[:_NAMES_SHOWN]) or "none with a name"
            raise _bad_answer(
                f"Call {index + 1} of the {subject} is to {name[:80]}, which is not among the sample's tools: {known}.",
                f"{place}.name",
            )
        tool, place = offered.get(name, {}), f"{place}.arguments"
        if tool.get("type") == "custom":  # It takes any text.
            continue
        what = f"What call {index + 1} of the {subject} passes to {name[:80]}"
        arguments = _parsed(call["function"]["arguments"], what, place)
        for schema in (_AN_OBJECT, tool.get("parameters") or tool.get("input_schema") or True):
            _check_value(schema, arguments, f"{what} breaks the tool's parameters", place)


def _named_tools(tools: list[Any]) -> Iterator[tuple[str, dict[str, Any]]]:
    """Providers nest a tool's description under its type, or write it flat, or group tools in a namespace."""
    for tool in tools:
        if not isinstance(tool, dict):
            continue
        nested = tool.get(str(tool.get("type")))
        described = tool | nested if isinstance(nested, dict) else tool
        if isinstance(described.get("tools"), list):
            for name, inner in _named_tools(described["tools"]):
                yield from ((name, inner), (f"{described.get('name')}.{name}", inner))
        elif isinstance(described.get("name"), str):
            yield described["name"], described


def _parsed(text: str, what: str, place: str) -> Any:
    try:
        return strict_json.storable(strict_json.parse(text, what))
    except Invalid as error:
        raise _bad_answer(error.message, place) from None


def _check_value(schema: Any, value: Any, opening: str, place: str) -> None:
    if found := schema_mismatches.first(strict_json.storable(schema), value, hidden=_MARK):
        raise _bad_answer(f"{opening} at {found.path}: {found.problem}.", place + found.path.removeprefix("$"))


def _bad_answer(message: str, place: str) -> Unprocessable:
    return Unprocessable(strict_json.storable(message), "BAD_ANSWER", place=place)
