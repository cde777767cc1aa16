"""The routes that FastAPI does not know: /v1 is plain ASGI. Their bodies are OpenAI's and Anthropic's to define."""

from datetime import datetime
from typing import Literal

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


class GatewayFault(Fault):
    type: str


class GatewayError(TypedDict):
    type: Literal["error"]
    error: GatewayFault


SCHEMAS = (ModelName, ModelNames, GatewayError)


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


def _operation(name: str, summary: str, reply: Json) -> Json:
    error = {"description": "A refusal. An upstream's own error is relayed as it came."} | json_of("GatewayError")
    responses = {"200": {"description": "Done."} | reply, "4XX": error, "5XX": error}
    return {"tags": ["gateway"], "summary": summary, "operationId": name, "responses": responses}
