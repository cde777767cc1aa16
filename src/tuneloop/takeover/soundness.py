"""Whether a version's reply is fit to send at all, however sure it is."""

from typing import Any, Literal

from tuneloop import json_schemas, jsontext
from tuneloop.models.interface import Reply
from tuneloop.prompts.conversation import Prompt

Flaw = Literal["cut_off", "malformed"]


def flaw(prompt: Prompt, reply: Reply) -> Flaw | None:
    if reply.finish == "length":
        return "cut_off"
    try:
        return None if reply.answer and _keeps_to_schemas(prompt, reply) else "malformed"
    except Exception:
        # The schemas are the caller's, and one that cannot be checked is one that the model had better take.
        return "malformed"


def _keeps_to_schemas(prompt: Prompt, reply: Reply) -> bool:
    offered = {tool["function"]["name"]: tool["function"].get("parameters") or {} for tool in prompt.tools or []}
    if calls := [call["function"] for call in reply.answer.tool_calls]:
        return all(call["name"] in offered and _valid(call["arguments"], offered[call["name"]]) for call in calls)
    wanted = prompt.response_format or {}
    if wanted.get("type") in ("json_object", "json_schema"):
        return _valid(reply.answer.text, wanted.get("json_schema", {}).get("schema") or {})
    return True


def _valid(text: str, schema: Any) -> bool:
    return json_schemas.fault(schema, jsontext.parse(text)) is None
