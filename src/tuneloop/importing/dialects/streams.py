"""A streamed reply, which a log keeps as a list of its events or as their text."""

import sys
from typing import Any

from tuneloop.importing.dialects import gemini
from tuneloop.importing.dialects.values import as_object, first_text, loaded
from tuneloop.providers.formats import apis, broken_answers, sse
from tuneloop.providers.formats.apis import ApiFormat

_ENDED_EARLY = {"finish_reason": "incomplete"}


def decoded(cell: Any) -> Any:
    """The JSON, or the list of a stream's events, that a cell holds as text. Any other cell stays as it is."""
    match value := loaded(cell):
        case str() if value.startswith(("data:", "event:", ": ", '{"')):
            lines = value.split("\n")
        case [str(), *_] if all(isinstance(line, str) for line in value):
            lines = value
        case _:
            return value
    texts = (line.removeprefix("data:").strip() for piece in lines for line in piece.split("\n"))
    events = [loaded(text) for text in texts if text.startswith("{")]
    return events if api_of(events) or _is_geminis(events) or _is_ollamas(events) else value


def api_of(events: Any) -> ApiFormat | None:
    match events:
        case [{"choices": [] | [{"delta": _}, *_]}, *_]:
            return apis.CHAT
        case [{"type": "message_start"}, *_]:
            return apis.MESSAGES
        case [{"type": str(kind)}, *_] if kind.startswith("response."):
            return apis.RESPONSES
    return None


def message_in(events: Any) -> dict[str, Any] | None:
    """The message that the events add up to. None if they are no stream."""
    if api := api_of(events):
        reader = api.reader(sys.maxsize, None)
        for event in events:
            reader.add_event(sse.encode(event))
        return dict(reader.answer().to_message()) | ({} if reader.finished else _ENDED_EARLY)
    if _is_geminis(events):
        pieces = [turn for chunk in events if (turn := gemini.as_turn(as_object(chunk)))]
        said = [part for piece in pieces if isinstance(piece["parts"], list) for part in piece["parts"]]
        return pieces[-1] | {"parts": said} | ({} if any(map(gemini.has_ended, events)) else _ENDED_EARLY)
    return _from_ollama(list(map(as_object, events))) if _is_ollamas(events) else None


def gathered(events: list[Any]) -> dict[str, Any]:
    """The fields that a whole reply would have, each from the last event that gives it."""
    fields: dict[str, Any] = {}
    counts: dict[str, Any] = {}
    for event in map(as_object, events):
        said = event if "type" not in event else as_object(event.get("message") or event.get("response") or event)
        fields |= {name: value for name, value in said.items() if value}
        counts |= {name: count for name, count in as_object(said.get("usage")).items() if count}
    return fields | ({"usage": counts} if counts else {})


def _is_geminis(events: Any) -> bool:
    match events:
        case [{"candidates": [{"content": {"parts": list()}}, *_]}, *_]:
            return True
    return False


def _is_ollamas(events: Any) -> bool:
    match events:
        case [{"model": _, "done": bool()} as chunk, *_]:
            return "message" in chunk or "response" in chunk
    return False


def _from_ollama(chunks: list[dict[str, Any]]) -> dict[str, Any]:
    pieces = [as_object(chunk.get("message")) or {"content": chunk.get("response")} for chunk in chunks]
    text = "".join(first_text(piece.get("content")) or "" for piece in pieces)
    calls = [call for piece in pieces if isinstance(piece.get("tool_calls"), list) for call in piece["tool_calls"]]
    is_whole = chunks[-1].get("done") is True and not broken_answers.ended_early(chunks[-1])
    return {"role": "assistant", "content": text, "tool_calls": calls} | ({} if is_whole else _ENDED_EARLY)
