"""The parts of a message, as OpenTelemetry, Vercel's SDK, Gemini, Bedrock, Azure and LLaMA-Factory write them.

OpenAI's and Anthropic's parts pass unchanged, since the gateway's readers know those.
"""

from collections.abc import Iterator
from typing import Any, Literal

from tuneloop.importing.dialects import tools
from tuneloop.importing.dialects.values import as_text, first, folded

Kind = Literal["content", "call", "result"]

_MEDIA = ("inlinedata", "filedata", "image", "document", "video", "executablecode", "codeexecutionresult")
_UNSAID = {"thoughtsignature", "reasoningcontent", "cachepoint"}
_RESULTS = ("response", "result", "output", "toolresult", "functioncalloutput", "content")
_TEXT_BLOCK_FIELDS = {"type", "text", "citations", "annotations", "logprobs", "parsed_output"}


def read(part: Any) -> Iterator[tuple[Kind, Any]]:
    """What a part holds: content, a tool call, or a tool's result as a turn."""
    if not isinstance(part, dict):
        yield "content", part
        return
    match fields := folded(part):
        case {"thought": True} | {"type": "step-start" | "redacted-reasoning" | "source" | "source-url"}:
            pass
        case {"type": "text", "text": str()}:
            yield "content", part
        case {"type": "text", "content": text} | {"type": "text", "value": text}:
            yield "content", {"type": "text", "text": text}
        case {"guardcontent": {"text": {"text": text}}}:
            yield "content", {"type": "text", "text": text}
        case {"functionresponse": dict(inner)} | {"toolresult": {"toolUseId": _} as inner}:
            yield "result", _result(folded(inner))
        case {"type": "tool_call_response" | "tool-result" | "function_call_output" | "function_call_result"} | {
            "type": "tool_result",
            "toolresult": _,
        }:
            yield "result", _result(fields)
        case {"type": "tool_call" | "tool-call" | "function_call"} | {"functioncall": dict()} | {"tooluse": dict()}:
            yield "call", tools.read_call(part)
        case {"toolcallid": _, "type": str(kind), "state": _}:  # Vercel's messages for a page, since version 5.
            yield from _call_and_result({"toolname": kind.removeprefix("tool-")} | fields)
        case {"toolinvocation": dict(inner)}:
            yield from _call_and_result(folded(inner))
        case {"toolcallid": _, "toolname": _}:
            yield "call", tools.read_call(part)
        case {"type": _} | {"text": _}:
            yield "content", part
        case _ if media := next((name for name in _MEDIA if name in fields), None):
            yield "content", {"type": media}
        case _ if not (fields and fields.keys() <= _UNSAID):
            yield "content", part


def are_an_answer(value: Any) -> bool:
    """Whether a list is the parts of an answer, with no message around them, and not an answer that is JSON."""

    def is_part(part: Any) -> bool:
        match part:
            case {"toolCallId": _, "toolName": _} | {"type": "tool_use", "id": _, "name": _, "input": _}:
                return True
            case {"type": "tool_call", "name": _, "id": _} | {"type": "tool_call", "name": _, "tool_call_id": _}:
                return True
            case {"type": "function", "id": _, "function": {"name": _, "arguments": _}}:
                return True
            case {"type": "thinking", "signature": _} | {"type": "redacted_thinking"}:
                return True
            case {"type": "text", "text": str()}:
                return bool(part.keys() <= _TEXT_BLOCK_FIELDS)
        return False

    return isinstance(value, list) and bool(value) and all(map(is_part, value))


def _call_and_result(fields: dict[str, Any]) -> Iterator[tuple[Kind, Any]]:
    yield "call", tools.read_call({name: fields.get(name) for name in ("toolcallid", "toolname", "input", "args")})
    if first(fields, *_RESULTS) is not None:
        yield "result", _result(fields)


def _result(fields: dict[str, Any]) -> dict[str, Any]:
    match value := first(fields, *_RESULTS):
        case {"type": "text" | "json" | "error-text" | "error-json" | "content", "value": inner}:
            value = inner
        case {"type": "text", "text": inner} | [{"json": inner}]:
            value = inner
    if isinstance(value, list) and value and all(map(_is_text, value)):
        value = [inner for part in value for _, inner in read(part)]
    elif value is not None:
        value = as_text(value)
    call_id, tool = tools.read_id(fields), first(fields, "name", "toolname")
    return {"role": "tool", "content": value, "tool_call_id": call_id, "tool": tool}


def _is_text(part: Any) -> bool:
    return isinstance(part, dict) and (part.get("type") == "text" or part.keys() == {"text"})
