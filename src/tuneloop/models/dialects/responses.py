"""OpenAI's Responses API: reading its requests and replies."""

from typing import Any

from tuneloop import conversation
from tuneloop.conversation import Prompt
from tuneloop.errors import Invalid
from tuneloop.models.dialects.assembly import Assembly, PartialCall

_STORED_STATE = ("previous_response_id", "conversation", "prompt")
_LAST_EVENTS = ("response.completed", "response.incomplete", "response.failed")


def read_prompt(body: dict[str, Any]) -> Prompt:
    for name in _STORED_STATE:
        if body.get(name):
            raise _not_stored(name)
    conversation.check_lengths(body, "input", "tools")
    items = body.get("input")
    if isinstance(items, str):
        items = [{"role": "user", "content": items}]
    if not isinstance(items, list) or not items:
        raise Invalid("input must be a string, or a list with at least one item.")
    turns = [{"role": "system", "content": body["instructions"]}] if body.get("instructions") else []
    for index, item in enumerate(items):
        _add_turn(turns, item, f"input[{index}]")
    tools, text = body.get("tools"), body.get("text")
    return conversation.read_prompt(
        {
            "messages": turns,
            "tools": [_nested(tool, "function") for tool in tools] if isinstance(tools, list) else tools,
            "tool_choice": _nested(body.get("tool_choice"), "function"),
            "response_format": _nested(text.get("format"), "json_schema") if isinstance(text, dict) else None,
        }
    )


class ResponsesAssembly(Assembly):
    """The last event repeats the whole output. Where a provider leaves that empty, the pieces stand."""

    def __init__(self, room: int) -> None:
        super().__init__(room)
        self._whole_room = room
        self._by_index: dict[int, PartialCall] = {}

    def _read_whole(self, reply: Any) -> None:
        self._note(reply, ("input_tokens",), "output_tokens")
        self.finish_reason = reply.get("status") or self.finish_reason or "completed"
        if reply.get("output"):
            self._start_over(self._whole_room)
            for index, item in enumerate(reply["output"]):
                self._read_item(index, item)

    def _read_event(self, event: Any) -> None:
        match event:
            case {"type": "response.output_text.delta", "delta": piece}:
                self._add_text(piece)
            case {"type": "response.function_call_arguments.delta", "delta": piece}:
                self._add_arguments(self._by_index.get(event["output_index"]), piece)
            case {"type": "response.output_item.added", "item": {"type": "function_call"} as item}:
                self._read_item(event["output_index"], item)
            case {"type": "response.output_item.done", "item": {"type": "function_call"} as item}:
                call = self._by_index.get(event["output_index"]) or self._open(event["output_index"], item)
                if call and not call.arguments.tell():
                    self._add_arguments(call, item.get("arguments"))
            case {"type": kind} if kind in _LAST_EVENTS:
                self.ended, self.finish_reason = True, kind.removeprefix("response.")
                self._read_whole(event["response"])
            case {"type": "error"} | {"error": dict()}:
                self.ended, self.finish_reason = True, "error"

    def _read_item(self, index: int, item: dict[str, Any]) -> None:
        if item["type"] == "message":
            self._add_text("".join(part["text"] for part in item["content"] if part["type"] == "output_text"))
        elif item["type"] == "function_call":
            self._add_arguments(self._open(index, item), item.get("arguments"))
        elif "call_id" in item:
            raise Invalid("The answer calls a tool that is not a function.")

    def _open(self, index: int, item: dict[str, Any]) -> PartialCall | None:
        if call := self._open_call(item.get("call_id"), index, item["name"]):
            self._by_index[index] = call
        return call


def _add_turn(turns: list[dict[str, Any]], item: Any, place: str) -> None:
    if not isinstance(item, dict):
        raise Invalid(f"{place} must be an object.")
    match item.get("type") or ("message" if "role" in item or "id" not in item else "item_reference"):
        case "message":
            turns.append(dict(conversation.read_message(item, place)))
        case "function_call":
            if not turns or turns[-1]["role"] != "assistant":
                turns.append({"role": "assistant"})
            call = {"id": item.get("call_id"), "name": item.get("name"), "arguments": item.get("arguments")}
            turns[-1].setdefault("tool_calls", []).append(call)
        case "function_call_output":
            turns.append({"role": "tool", "tool_call_id": item.get("call_id"), "content": item.get("output")})
        case "item_reference":
            raise _not_stored(f"{place} (an item_reference)")
        case "reasoning":
            pass
        case kind:
            turns.append({"role": "assistant", "omitted": [kind]})


def _nested(value: Any, kind: str) -> Any:
    """Responses writes `{type, ...}` where Chat Completions writes `{type, <type>: {...}}`."""
    if not isinstance(value, dict) or value.get("type") != kind or kind in value:
        return value
    return {"type": kind, kind: {name: inner for name, inner in value.items() if name != "type" and inner is not None}}


def _not_stored(name: str) -> Invalid:
    message = f"{name} needs stored state, which a local model does not keep. Send the whole conversation as input."
    return Invalid(message, "UNSUPPORTED_PARAMETER")
