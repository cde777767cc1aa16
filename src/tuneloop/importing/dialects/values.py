"""Values that one tool writes as JSON and another as JSON text, under names that each spells its own way."""

from typing import Any

from tuneloop.base import strict_json
from tuneloop.importing.shapes.columns import fold


def parsed(value: Any, what: str) -> Any:
    """A value that must hold JSON."""
    return strict_json.parse(value, what) if isinstance(value, str) else value


def loaded(value: Any) -> Any:
    """The list or object in a JSON text. Any other value stays as it is."""
    is_json = isinstance(value, str) and value.lstrip().startswith(("[", "{"))
    return strict_json.parse_or(value, value) if is_json else value


def as_text(value: Any) -> str:
    return value if isinstance(value, str) else strict_json.dump(value)


def as_object(value: Any) -> dict[str, Any]:
    """An object, also from its JSON text. Anything else is an empty one."""
    return value if isinstance(value := loaded(value), dict) else {}


def folded(value: Any) -> dict[str, Any]:
    """An object's fields that are set, under one spelling for `tool_calls`, `toolCalls` and `ToolCalls`."""
    return {fold(name): inner for name, inner in as_object(value).items() if inner is not None}


def first(fields: dict[str, Any], *names: str) -> Any:
    return next((fields[name] for name in names if fields.get(name) is not None), None)


def first_text(*values: Any) -> str | None:
    return next((value for value in values if isinstance(value, str) and value), None)
