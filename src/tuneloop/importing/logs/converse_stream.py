"""Turns the events of Bedrock's ConverseStream into those of Anthropic's Messages, which they follow closely."""

from typing import Any


def is_stream(value: Any) -> bool:
    return isinstance(value, list) and bool(value) and isinstance(value[0], dict) and "messageStart" in value[0]


def as_messages_event(event: Any) -> dict[str, Any]:
    match event:
        case {"messageStart": _}:
            return {"type": "message_start", "message": {}}
        case {"contentBlockStart": {"start": {"toolUse": dict(use)}, "contentBlockIndex": index}}:
            block = {"type": "tool_use", "id": use.get("toolUseId"), "name": use.get("name")}
            return {"type": "content_block_start", "index": index, "content_block": block}
        case {"contentBlockDelta": {"delta": {"text": text}}}:
            return {"type": "content_block_delta", "delta": {"type": "text_delta", "text": text}}
        case {"contentBlockDelta": {"delta": {"toolUse": {"input": piece}}, "contentBlockIndex": index}}:
            delta = {"type": "input_json_delta", "partial_json": piece}
            return {"type": "content_block_delta", "index": index, "delta": delta}
        case {"messageStop": {"stopReason": reason}}:
            return {"type": "message_delta", "delta": {"stop_reason": reason}}
        case {"metadata": {"usage": counts}}:
            return {"usage": counts}
    return {}
