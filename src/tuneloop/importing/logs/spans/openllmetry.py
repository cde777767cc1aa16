"""OpenLLMetry's numbered attributes. Its newer versions follow OpenTelemetry's conventions instead."""

from typing import Any

from tuneloop.base import strict_json
from tuneloop.importing.logs import messages
from tuneloop.importing.logs.spans.span import Content, Json, Span, lost_attributes, numbered, parsed, text_missing
from tuneloop.prompts import conversation

# Content in parts is written as JSON text, like JSON that a user typed. Each kind of part is known by a field.
_FIELD_OF_PART = {
    "text": "text",
    "input_text": "text",
    "output_text": "text",
    "image_url": "image_url",
    "input_image": "image_url",
    "input_audio": "input_audio",
    "file": "file",
    "image": "source",
    "document": "source",
    "thinking": "thinking",
    "tool_use": "input",
    "tool_result": "tool_use_id",
}


def read(span: Span) -> Content:
    if span.dropped_some:
        raise lost_attributes()
    asked = numbered(span.attributes, "gen_ai.prompt", gapless=True)
    choices = [one for one in numbered(span.attributes, "gen_ai.completion") if one.get("role") != "thinking"]
    if not asked or not choices:
        raise text_missing("Leave TRACELOOP_TRACE_CONTENT unset, or set it to true.")
    if "role" not in asked[0]:
        raise lost_attributes()
    turns = [_message(one) | {"content": _content(one.get("content"))} for one in asked]
    tools = [_tool(one) for one in numbered(span.attributes, "llm.request.functions")]
    prompt = messages.read_prompt(turns, tools=tools or None, response_format=response_format(span))
    finish_reason = "refusal" if choices[0].get("refusal") else choices[0].get("finish_reason")
    return Content(prompt, conversation.read_answer(_message(choices[0])), [finish_reason])


def response_format(span: Span) -> Json | None:
    schema = span.json("gen_ai.request.structured_output_schema")
    if not isinstance(schema, dict) or not schema:
        return None
    if schema.get("type") in ("json_schema", "json_object", "text"):
        return schema
    return {"type": "json_schema", "json_schema": {"name": "response", "schema": schema}}


def _message(fields: Json) -> Json:
    message: Json = {name: fields[name] for name in ("role", "content", "tool_call_id", "name") if name in fields}
    calls = numbered(fields, "tool_calls")
    if "function_call.name" in fields:
        calls.append({"name": fields["function_call.name"], "arguments": fields.get("function_call.arguments")})
    if calls:
        message["tool_calls"] = [{"id": call.pop("id", None), "type": "function", "function": call} for call in calls]
    return message


def _content(text: Any) -> Any:
    parts = strict_json.parse_or(text, None) if isinstance(text, str) and text.startswith("[{") else None
    return parts if parts and all(map(_is_part, parts)) else text


def _is_part(value: Any) -> bool:
    return isinstance(value, dict) and _FIELD_OF_PART.get(str(value.get("type"))) in value


def _tool(fields: Json) -> Json:
    function: Json = {name: fields[name] for name in ("name", "description") if name in fields}
    if schema := fields.get("parameters") or fields.get("input_schema"):
        function["parameters"] = parsed(schema, "schema of a tool")
    return {"type": "function", "function": function}
