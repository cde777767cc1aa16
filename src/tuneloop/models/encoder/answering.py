"""An encoder's reply to a call, or its refusal of one that is outside its task."""

import math
from typing import Any

from tuneloop import json_schemas, jsontext
from tuneloop.ids import new_id
from tuneloop.models.encoder.limits import outside_task
from tuneloop.models.encoder.runtime import scope, size
from tuneloop.models.encoder.runtime.model import Encoder
from tuneloop.models.interface import Reply
from tuneloop.prompts.conversation import Answer, Prompt, tool_call

_CHARACTERS_A_TOKEN = 4  # Usage is an estimate: n-grams have no tokens, and an encoder writes none.


def reply(encoder: Encoder, prompt: Prompt) -> Reply:
    schemas = _schemas(encoder, prompt)
    decoded = encoder.answer(prompt.messages, None if None in schemas else [name for name in schemas if name])
    if (schema := schemas[decoded.tool]) and not _fits(decoded.text, schema):
        raise outside_task("the fields that it has learned do not fit this call's schema")
    calls = [tool_call(decoded.tool, decoded.text, new_id("call"))] if decoded.tool else []
    tokens = (math.ceil(count / _CHARACTERS_A_TOKEN) for count in (size.characters(prompt.messages), len(decoded.text)))
    return Reply(
        Answer("" if calls else decoded.text, calls), "end", next(tokens), next(tokens), logprob=decoded.logprob
    )


def _schemas(encoder: Encoder, prompt: Prompt) -> dict[str | None, Any]:
    """For each tool that may be called, or for None if the answer is text, the schema that the answer must fit."""
    try:
        tools = scope.callable_tools(encoder.forms, encoder.saw_tools, prompt.tools or [], prompt.tool_choice)
    except scope.OutsideTask as outside:
        raise outside_task(outside.why) from None
    if tools:
        return dict(tools.items())
    wanted = prompt.response_format or {}
    if wanted.get("type", "text") == "text":
        return {None: None}
    if encoder.forms.forms[0].label is not None:
        raise outside_task("it answers with a label, where this call asks for JSON")
    described = wanted.get("json_schema")
    return {None: described.get("schema") if isinstance(described, dict) else None}


def _fits(text: str, schema: Any) -> bool:
    try:
        return json_schemas.fault(schema, jsontext.parse(text)) is None
    except Exception:  # The schema is the caller's, and may not be one.
        raise outside_task("this call's schema cannot be checked") from None
