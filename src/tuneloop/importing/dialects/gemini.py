"""Gemini's requests and replies, in camel case as its API has them or in snake case as its SDKs do."""

from typing import Any

from tuneloop.importing.dialects import tools
from tuneloop.importing.dialects.values import first, folded

# Vertex's SDK logs the number of the reason. Every reason but these is a limit, a filter or an error.
_NORMAL_ENDS = (None, 1, "STOP", "stop", "FinishReason.STOP")
_COUNTS = ("promptTokenCount", "candidatesTokenCount", "cachedContentTokenCount", "thoughtsTokenCount")


def as_request(body: dict[str, Any]) -> dict[str, Any]:
    fields = folded(body)
    fields |= folded(fields.get("generationconfig")) | folded(fields.get("config"))
    listed: list[Any] = fields["contents"] if isinstance(fields.get("contents"), list) else [fields.get("contents")]
    if not all(isinstance(turn, dict) and "parts" in turn for turn in listed):  # The SDKs take bare texts and parts.
        listed = [{"parts": listed}]
    return {
        "model": fields.get("model"),
        "messages": [turn | {"role": turn.get("role") or "user"} for turn in listed],
        "system": fields.get("systeminstruction"),
        "tools": fields.get("tools"),
        "tool_choice": _tool_choice(folded(folded(fields.get("toolconfig")).get("functioncallingconfig"))),
        "response_format": _response_format(fields),
        "max_tokens": fields.get("maxoutputtokens"),
    }


def as_turn(reply: dict[str, Any]) -> dict[str, Any] | None:
    """The first candidate, if `reply` is a reply of Gemini's or one of its candidates."""
    match fields := folded(reply):
        case {"candidates": [dict(candidate), *_]}:
            fields = folded(candidate)
        case {"promptfeedback": dict(), "usagemetadata": _} | {"promptfeedback": {"blockReason": _}}:
            fields = {"finishreason": "blocked"}
        case {"content": {"parts": list(), "role": "model"}}:
            pass
        case _:
            return None
    parts = folded(fields.get("content")).get("parts")
    if parts is None and "finishreason" not in fields:
        return None
    finish = "stop" if fields.get("finishreason") in _NORMAL_ENDS else "incomplete"
    return {"role": "assistant", "parts": parts or [], "finish_reason": finish}


def has_ended(chunk: Any) -> bool:
    """Whether it is the piece of a stream that gives the finish reason."""
    match folded(chunk):
        case {"candidates": [candidate, *_]}:
            return "finishreason" in folded(candidate)
    return False


def usage_metadata(reported: Any) -> dict[str, Any]:
    """Its counts under the API's own names."""
    fields = folded(reported)
    return {name: fields[name.lower()] for name in _COUNTS if name.lower() in fields}


def _tool_choice(config: dict[str, Any]) -> Any:
    match str(config.get("mode", "")).lower(), config.get("allowedfunctionnames"):
        case "any", [name]:
            return {"type": "tool", "name": name}
        case ("any" | "auto" | "none") as mode, _:
            return mode
    return None


def _response_format(config: dict[str, Any]) -> Any:
    if isinstance(schema := first(config, "responsejsonschema", "responseschema"), dict):
        return {"schema": tools.json_schema(schema)}
    return {"type": "json_object"} if config.get("responsemimetype") == "application/json" else None
