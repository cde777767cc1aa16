"""Checks that a version's reply is complete and valid, whatever its confidence."""

from collections.abc import Mapping
from typing import Any, Literal

from tuneloop.base import json_schemas, strict_json
from tuneloop.models.interface import Reply
from tuneloop.prompts.conversation import Prompt
from tuneloop.prompts.tasks import FieldRule, rule_for

Flaw = Literal["cut_off", "malformed"]


def flaw(prompt: Prompt, reply: Reply, rules: Mapping[str, FieldRule]) -> Flaw | None:
    """A field that `rules` ignore may be empty, as an encoder leaves it."""
    if reply.finish == "length":
        return "cut_off"
    try:
        return None if reply.answer and _keeps_to_schemas(prompt, reply, rules) else "malformed"
    except Exception:
        # The schemas are the caller's, and one that cannot be checked is one that the model had better take.
        return "malformed"


def _keeps_to_schemas(prompt: Prompt, reply: Reply, rules: Mapping[str, FieldRule]) -> bool:
    def is_valid(text: str, schema: Any, tool: str | None = None) -> bool:
        value = strict_json.parse(text)
        return json_schemas.first_error(schema, value, lambda path: rule_for(rules, tool, path) == "ignore") is None

    offered = {tool["function"]["name"]: tool["function"].get("parameters") or {} for tool in prompt.tools or []}
    if calls := [call["function"] for call in reply.answer.tool_calls]:
        return all(
            call["name"] in offered and is_valid(call["arguments"], offered[call["name"]], call["name"])
            for call in calls
        )
    wanted = prompt.response_format or {}
    if wanted.get("type") in ("json_object", "json_schema"):
        return is_valid(reply.answer.text, wanted.get("json_schema", {}).get("schema") or {})
    return True
