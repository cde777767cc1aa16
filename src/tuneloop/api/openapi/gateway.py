"""The routes that FastAPI does not know: /v1 is plain ASGI. Their bodies are OpenAI's and Anthropic's to define."""

from datetime import datetime
from typing import Literal, NotRequired

from typing_extensions import TypedDict

from tuneloop.api.common import Json
from tuneloop.api.errors import Fault

_TEXT = {"type": "string"}
_HEADERS_IN = {
    "X-Loop-Pipeline": (
        "Consent to save this call for these pipelines: slugs, with commas between them. "
        "One whose takeover intercepts the model takes the call."
    ),
    "X-Loop-Conversation-Id": "Keeps a conversation's turns together in sampling and holding back.",
    "X-Loop-Request-Id": "A call with the same ID, prompt and answer as an earlier one gives that call's sample.",
    "Idempotency-Key": "Stands in for X-Loop-Request-Id.",
}
_HEADERS_OUT = {
    "X-Loop-Sample-Id": "The sample's ID, for feedback. Absent if the call is not saved.",
    "X-Loop-Answered-By": "The version, as v3, or the model's name.",
    "X-Loop-Route": (
        "For a takeover's call, who answered or why: kept, audit, unsure and so on. unsupported has the parameter or "
        "cause, as in `unsupported; cause=n`. near_miss is a relayed call that nearly fitted a template."
    ),
    "X-Loop-Logprob": "The log-probability of a local model's whole answer. A decoder's stream has none.",
}
_TURNS = {"type": "array", "items": {"type": "object"}}
_SUMMARIES = {
    "chat/completions": ("create_chat_completion", "OpenAI's Chat Completions"),
    "responses": ("create_response", "OpenAI's Responses"),
    "messages": ("create_message", "Anthropic's Messages"),
}


class ModelName(TypedDict):
    """With the fields that OpenAI's and Anthropic's clients each expect."""

    id: str
    object: Literal["model"]
    created: int
    owned_by: str
    type: Literal["model"]
    created_at: datetime
    display_name: str
    lifecycle: str


class ModelNames(TypedDict):
    object: Literal["list"]
    data: list[ModelName]
    has_more: Literal[False]
    first_id: str | None
    last_id: str | None


class OtlpRefusals(TypedDict):
    rejectedSpans: str
    errorMessage: str


class OtlpReply(TypedDict):
    """In protobuf, if the export was."""

    partialSuccess: NotRequired[OtlpRefusals]


class LiteLLMReply(TypedDict):
    """A call that no source consents to is in neither count. A repeat is accepted, and saved once."""

    accepted: int
    refused: int
    message: str


class GatewayFault(Fault):
    type: str


class GatewayError(TypedDict):
    type: Literal["error"]
    error: GatewayFault
    message: NotRequired[str]  # Only for an OTLP export, whose sender looks here.


SCHEMAS = (ModelName, ModelNames, OtlpReply, LiteLLMReply, GatewayError)


def json_of(schema: Json | str) -> Json:
    """A body's content: a schema, or the name of one."""
    named = {"$ref": f"#/components/schemas/{schema}"} if isinstance(schema, str) else schema
    return {"content": {"application/json": {"schema": named}}}


def paths() -> dict[str, dict[str, Json]]:
    model = {"name": "model", "in": "path", "required": True, "schema": _TEXT}
    return {
        "/v1/chat/completions": _completion_route("chat/completions", "messages", _TURNS, "choices"),
        "/v1/responses": _completion_route("responses", "input", {"anyOf": [_TEXT, _TURNS]}, "output"),
        "/v1/messages": _completion_route("messages", "messages", _TURNS, "content"),
        "/v1/traces": _export_route("export_spans", "Save the calls in an OTLP export of spans", "OtlpReply"),
        "/v1/litellm": _export_route("export_litellm_calls", "Save the calls that LiteLLM logs", "LiteLLMReply"),
        "/v1/models": {
            "get": _operation("list_model_names", "List the model names that answer", json_of("ModelNames"))
        },
        "/v1/models/{model}": {
            "get": _operation("get_model_name", "Check a model name", json_of("ModelName")) | {"parameters": [model]}
        },
    }


def _completion_route(path: str, question: str, question_schema: Json, answer: str) -> dict[str, Json]:
    name, api = _SUMMARIES[path]
    rest = {"type": "object", "additionalProperties": True, "description": f"Other fields are as in {api} API."}
    model = _TEXT | {"description": "An alias, loop-<slug>, a base model or an upstream's model."}
    body = {"model": model, question: question_schema, "stream": {"type": "boolean", "default": False}}
    fields = {"id": _TEXT, "model": _TEXT, answer: _TURNS, "usage": {"type": "object"}}
    reply = json_of(rest | {"properties": fields, "required": [answer]})
    reply["content"]["text/event-stream"] = {"schema": _TEXT}
    reply["headers"] = {header: {"description": text, "schema": _TEXT} for header, text in _HEADERS_OUT.items()}
    asked = {
        "parameters": [
            {"name": header, "in": "header", "description": text, "schema": _TEXT}
            for header, text in _HEADERS_IN.items()
        ],
        "requestBody": {"required": True} | json_of(rest | {"properties": body, "required": ["model", question]}),
    }
    return {"post": _operation(name, f"Ask a model through {api} API", reply) | asked}


def _export_route(name: str, summary: str, reply: str) -> dict[str, Json]:
    calls = {"type": "array", "items": {"type": "object"}}
    if reply == "OtlpReply":
        body = json_of({"type": "object", "properties": {"resourceSpans": calls}, "additionalProperties": True})
        body["content"]["application/x-protobuf"] = {"schema": _TEXT | {"format": "binary"}}
    else:
        body = json_of({"anyOf": [calls, {"type": "object"}], "description": "Or one call on each line."})
    consent = "Consent to save the calls that name no pipeline themselves: slugs, with commas between them."
    header = {"name": "X-Loop-Pipeline", "in": "header", "description": consent, "schema": _TEXT}
    asked = {"parameters": [header], "requestBody": {"required": True} | body}
    return {"post": _operation(name, summary, json_of(reply)) | asked}


def _operation(name: str, summary: str, reply: Json) -> Json:
    error = {"description": "A refusal. An upstream's own error is relayed as it came."} | json_of("GatewayError")
    responses = {"200": {"description": "Done."} | reply, "4XX": error, "5XX": error}
    return {"tags": ["gateway"], "summary": summary, "operationId": name, "responses": responses}
