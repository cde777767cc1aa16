"""The body of a request in any dialect, with the fields of Chat Completions."""

from typing import Any

from tuneloop.importing.dialects import gemini, parts, tools, turns
from tuneloop.importing.dialects.values import as_object, first, folded


def is_request(value: Any) -> bool:
    """Whether an object is a request, and not an app's own object that has a field of the same name."""
    match value:
        case {"messages": listed} if turns.are_turns(listed):
            return True
        case {"contents": [{"parts": list()}, *_]} | {"new_message": {"parts": list()}}:
            return True
        case {"contents": str() | list() | dict(), "model": str(model)}:
            return "gemini" in model or "gemma" in model
        case {"input": listed}:
            return turns.are_turns(listed) or (isinstance(listed, str) and {"instructions", "model"} <= value.keys())
    return False


def read(value: Any) -> dict[str, Any]:
    """A request, or a bare list of messages. Its `messages` come back as turns, and its `system` as content."""
    request: dict[str, Any]
    match value:
        case {"messages": listed} if turns.are_turns(listed):
            bedrock = as_object(value.get("toolConfig"))
            request = {"tools": bedrock.get("tools"), "tool_choice": bedrock.get("toolChoice")} | value
        case {"contents": _}:
            request = gemini.as_request(value)
        case {"new_message": message}:  # What Google's ADK gives an agent.
            request = gemini.as_request({"contents": message})
        case {"input": listed} if not _are_langchains(listed):
            request = value | turns.from_responses(value)
        case {"input": listed}:
            request = value | {"messages": listed}
        case _:
            request = {"messages": value}
    said, defined = turns.read(request["messages"])
    return request | read_settings(request | {"tools": request.get("tools") or defined}) | {"messages": said}


def read_settings(request: dict[str, Any]) -> dict[str, Any]:
    """What a request gives a model beside its messages."""
    return {
        "system": _system_content(request.get("system")),
        "tools": tools.read_definitions(request.get("tools")),
        "tool_choice": tools.read_choice(request.get("tool_choice")),
        "response_format": tools.read_response_format(request.get("response_format")),
    }


def _system_content(system: Any) -> Any:
    """A system prompt that is given apart from the messages: text, parts, or a message that holds them."""
    if isinstance(system, dict):
        system = first(folded(system), "parts", "content", "text")
    if not isinstance(system, list):
        return system
    return [inner for part in system for kind, inner in parts.read(part) if kind == "content"]


def _are_langchains(messages: Any) -> bool:
    """LangChain's and LangSmith's `input` is no request of the Responses API, whose messages have a role."""
    return turns.are_turns(messages) and turns.role_of(messages[0]) is not None and "role" not in messages[0]
