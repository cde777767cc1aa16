"""LangChain's messages: serialised with `lc` and `kwargs`, dumped with a `type`, or stored under `data`."""

from typing import Any

from tuneloop.importing.dialects.values import as_object
from tuneloop.providers.formats import broken_answers

_ROLES = {"human": "user", "ai": "assistant", "system": "system", "tool": "tool", "function": "tool"}


def as_message(value: dict[str, Any]) -> dict[str, Any] | None:
    """The message's own fields with its role, if it is one of LangChain's."""
    match value:
        case {"lc": _, "id": [*_, str(kind)], "kwargs": dict(fields)} | {
            "type": str(kind),
            "data": {"content": _} as fields,
        }:
            pass
        case {"type": str(kind), "content": _} if "role" not in value:
            fields = value
        case _:
            return None
    role = _ROLES.get(kind.removesuffix("Chunk").removesuffix("Message").lower()) or fields.get("role")
    if not role:
        return None
    # A tool's name is not sent beside the ID of its call.
    return {"content": None} | fields | {"role": role} | ({"name": None} if fields.get("tool_call_id") else {})


def complete(turn: dict[str, Any]) -> None:
    """Fills in a turn from the fields where LangChain keeps what the provider sent."""
    extra, metadata = as_object(turn.get("additionalkwargs")), as_object(turn.get("responsemetadata"))
    for name in ("tool_calls", "function_call", "tool_call_id"):
        if not turn.get(name) and extra.get(name):
            turn[name] = extra[name]
    is_early = broken_answers.ended_early(metadata) or broken_answers.is_early_end(metadata.get("status"))
    if is_early or broken_answers.ended_early(extra) or turn.get("invalidtoolcalls"):
        turn["finishreason"] = "incomplete"
