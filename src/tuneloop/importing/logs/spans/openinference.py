"""OpenInference's attributes, as Arize's and Phoenix's instrumentations write them."""

from typing import Any

from tuneloop.base import strict_json
from tuneloop.importing.logs import bodies, messages
from tuneloop.importing.logs.call import CallFacts
from tuneloop.importing.logs.spans.span import Content, Json, Span, lost_attributes, numbered, parsed, text_missing
from tuneloop.prompts import conversation
from tuneloop.providers.formats import broken_answers

_ADVICE = "Unset the OPENINFERENCE_HIDE_ settings."
_TEXT_ENDINGS = (".value", ".content", ".text", ".arguments")


def read(span: Span) -> Content:
    if any(value == "__REDACTED__" and name.endswith(_TEXT_ENDINGS) for name, value in span.attributes.items()):
        raise text_missing(_ADVICE)
    request, reply, settings = _body(span, "input"), _body(span, "output"), span.json("llm.invocation_parameters")
    settings = settings if isinstance(settings, dict) else {}
    listed = numbered(span.attributes, "llm.tools")
    if tools := [parsed(one["tool.json_schema"], "schema of a tool") for one in listed if "tool.json_schema" in one]:
        settings = settings | {"tools": tools}
    # The provider's own bodies are exact, and outlive the numbered attributes of a long chat.
    if isinstance(request, dict) and request.keys() & {"messages", "input"} and bodies.api_of(reply):
        call = bodies.read_call("openinference", settings | request, reply)
        return Content(call.prompt, call.answer, ["incomplete" if call.why_broken else "stop"], call.facts)
    if span.dropped_some:
        raise lost_attributes()
    asked = input_messages(span.attributes)
    answered = numbered(span.attributes, "llm.output_messages")
    if not asked or not answered:
        raise text_missing(_ADVICE)
    wanted = {name: settings.get(name) for name in ("tools", "tool_choice", "response_format")}
    prompt = messages.read_prompt(asked, **wanted)
    answer = conversation.read_answer(_message(answered[0]))
    records = [] if span.text("output.value") == answer.text else _records(reply)
    finish_reasons = ["incomplete"] if any(map(broken_answers.ended_early, records)) else []
    ids = (record["id"] for record in records if isinstance(record, dict) and isinstance(record.get("id"), str))
    models = (model for name in ("model", "model_name") if isinstance(model := settings.get(name), str))
    return Content(prompt, answer, finish_reasons, CallFacts(id=next(ids, None), model=next(models, None)))


def input_messages(attributes: Json) -> list[Json]:
    return [_message(one) for one in numbered(attributes, "llm.input_messages", gapless=True)]


def _body(span: Span, side: str) -> Any:
    """Where it is said to be JSON and is not, the exporter has cut it, and so it may have cut any text."""
    value = span.attributes.get(f"{side}.value")
    if isinstance(value, str) and span.text(f"{side}.mime_type") != "application/json":
        return strict_json.parse_or(value, None)
    return span.json(f"{side}.value")


def _records(reply: Any) -> list[Any]:
    """The parts of a framework's reply that may hold its ID and its finish reason."""
    match reply:
        case {"generations": [[dict() as generation, *_], *_]}:  # LangChain
            return [generation.get("generation_info"), reply.get("llm_output")]
        case {"candidates": [first, *_]} | {"choices": [first, *_]}:
            return [reply, first]
    return [reply]


def _message(fields: Json) -> Json:
    message = {name: fields.get(f"message.{name}") for name in ("role", "content", "tool_call_id", "name")}
    if not message["content"] and (parts := numbered(fields, "message.contents")):
        message["content"] = [
            {"type": part.get("message_content.type", "text"), "text": part.get("message_content.text")}
            for part in parts
            if part.get("message_content.type") != "tool_use"  # It is among the tool calls too.
        ]
    calls = [
        (one.get("tool_call.id"), one.get("tool_call.function.name"), one.get("tool_call.function.arguments"))
        for one in numbered(fields, "message.tool_calls")
    ]
    if name := fields.get("message.function_call_name"):
        calls.append((None, name, fields.get("message.function_call_arguments_json")))
    message["tool_calls"] = [
        {"id": call_id, "type": "function", "function": {"name": name, "arguments": arguments}}
        for call_id, name, arguments in calls
    ] or None
    return {name: value for name, value in message.items() if value is not None}
