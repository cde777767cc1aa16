"""Reads Chat Completions messages outside tuneloop. Tests hold it equal to the server's reading."""

import json
import re
from typing import Any

from .scope import OutsideTask

_ROLES = {role: role for role in ("system", "user", "assistant", "tool")} | {"developer": "system", "function": "tool"}
_TEXT_PARTS = ("text", "input_text", "output_text")
_REASONING_PARTS = ("thinking", "redacted_thinking", "reasoning", "reasoning_text", "reasoning_content")
_NOT_TEXT = re.compile("[\x00\ud800-\udfff]")  # Tokenizers refuse these.


def read(messages: Any) -> list[dict[str, Any]]:
    """With one of four roles, a string for content and JSON text for arguments. Raises `ValueError`."""
    if not isinstance(messages, list) or not messages:
        raise ValueError("messages must be a list with at least one message.")
    return [_message(message, f"messages[{index}]") for index, message in enumerate(messages)]


def _message(message: Any, place: str) -> dict[str, Any]:
    role = _ROLES.get(str(message.get("role")).strip().lower()) if isinstance(message, dict) else None
    if role is None:
        raise ValueError(f"{place} must be an object whose role is system, user, assistant or tool.")
    content = message.get("content")
    parts = [] if content is None else [content] if isinstance(content, str) else content
    calls = message.get("tool_calls") or ([message["function_call"]] if message.get("function_call") else [])
    if not isinstance(parts, list) or not isinstance(calls, list):
        raise ValueError(f"{place}: content must be a string or a list of parts, and tool_calls a list.")
    texts = [text for part in parts if (text := _text(part, place)) is not None]
    functions = [{"function": _function(call, place)} for call in calls]
    return {"role": role, "content": _clean("\n".join(texts)), "tool_calls": functions}


def _text(part: Any, place: str) -> str | None:
    """None for a model's reasoning, which is not read."""
    match {"type": "text"} | part if isinstance(part, dict) else part:
        case str():
            return str(part)
        case {"thought": True}:
            return None
        case {"type": kind} if kind in _REASONING_PARTS:
            return None
        case {"type": kind, "text": str(text)} if kind in _TEXT_PARTS:
            return text
        case {"type": "refusal", "refusal": str(text)}:
            return text
        case {"type": kind} if kind not in (*_TEXT_PARTS, "refusal"):
            raise OutsideTask("it reads only text")
    raise ValueError(f"{place}: each part of content must be an object with a type, and its text as a string.")


def _function(call: Any, place: str) -> dict[str, str]:
    arguments: Any
    match call:
        case {"function": {"name": str(name)} as function} if name:
            arguments = function.get("arguments")
        case {"type": "custom", "custom": {"name": str(name), "input": str(text)}} if name:
            arguments = {"input": text}
        case {"name": str(name)} if name and call.keys().isdisjoint(("function", "input")):
            arguments = call.get("arguments")
        case _:
            raise ValueError(f"{place}: each tool call needs a function with a name.")
    if not isinstance(arguments, str | None):
        arguments = json.dumps(arguments, ensure_ascii=False, separators=(",", ":"))
    return {"name": _clean(name), "arguments": _clean(arguments or "{}")}


def _clean(text: str) -> str:
    return _NOT_TEXT.sub("\ufffd", text)
