"""Builds /openapi.json. FastAPI describes the requests, and this adds each route's reply, errors and scope."""

import json
import re
from collections.abc import Sequence
from importlib.metadata import version
from typing import Any, get_type_hints

from fastapi import Response
from fastapi.openapi.utils import get_openapi
from fastapi.routing import APIRoute
from pydantic import TypeAdapter
from pydantic.json_schema import GenerateJsonSchema, JsonSchemaValue
from pydantic_core import core_schema

from tuneloop.api.common import Json, RequireScope
from tuneloop.api.errors import Error
from tuneloop.api.monitoring import Health, Readiness
from tuneloop.api.openapi import gateway
from tuneloop.api.openapi.gateway import json_of

_SCHEMAS = "#/components/schemas/"
_DESCRIPTION = (
    "Saves an app's LLM calls, takes feedback on them, trains a small model and puts it live when it is better.\n\n"
    "On the wire a sample is a trace, feedback is a signal, a tag is a label, a source is a config or deployment_id, "
    "a pipeline is a rule, a training is an attempt or a run, and its test is an evaluation. "
    "Replies may gain fields."
)
_SECURITY = {
    "apiKey": {"type": "apiKey", "in": "header", "name": "X-API-Key", "description": "A tuneloop key."},
    "bearer": {"type": "http", "scheme": "bearer", "description": "The same key, as a bearer token."},
}
_ERROR_RESPONSES = {
    "401": ("Unauthorized", "The key is missing, unknown or revoked."),
    "403": ("InsufficientScope", "The key lacks the scope."),
    "4XX": (
        "Refused",
        "Nothing was changed. 400: malformed; 404: unknown; 409: not now; 413: too large; 422: cannot be.",
    ),
    "5XX": ("Failed", "500: a fault in tuneloop; 503: something that it needs is away, and trying again may work."),
}
_ERRORS = {status: {"$ref": f"#/components/responses/{name}"} for status, (name, _) in _ERROR_RESPONSES.items()}
_READINESS = {"200": "It can take traffic.", "503": "The database cannot be written."}
# Names that are clear in their own modules, and not among all the others.
_RENAMED = {
    "Status": "TakeoverStatus",
    "Day": "TakeoverDay",
    "Manifest": "Export",
    "Point": "TradeOffPoint",
}
# Descriptions of parameters that many routes share.
_PARAMETERS = {
    "pipeline_id": "A pipeline's ID or slug.",
    "rule_id": "A pipeline's ID or slug.",
    "pipeline": "A pipeline's ID or slug.",
    "trace_id": "A sample's ID.",
    "run_id": "A training's ID.",
    "scoring_run_id": "The ID of a scoring run, or of one that generates alternatives.",
    "grader_id": "A grader's ID or name.",
    "judge_id": "A rubric's ID or name. The stock one is `default`.",
    "candidate_id": "An alternative's ID.",
    "evaluation_id": "A test's ID.",
    "deployment_id": "A source's name.",
    "dataset": "A dataset's ID.",
    "attempt": "A training's ID. It goes with split.",
    "split": "Which side of the training that attempt names.",
    "label": "A tag.",
    "key": "With it, label is the value of this attribute.",
    "attr": "An attribute as key:value. Repeat it for several.",
    "unlabelled": "Only samples without a tag.",
    "signal": "What a person's newest feedback says.",
    "signalled": "Only samples that have feedback.",
    "unsignalled": "Only samples that have none.",
    "route": "What a takeover did with the call.",
    "from": "A date, or a date and time; UTC unless it says otherwise.",
    "to": "As from. A date takes in the whole day.",
    "q": "Text to look for, literally and in any case.",
    "limit": "The most to return.",
    "offset": "How many to skip.",
}


class _ReplySchemas(GenerateJsonSchema):
    """Describes a type as a reply, where pydantic would describe it as input."""

    def field_is_required(self, field: Any, total: bool) -> bool:
        """A default does not make a field optional in a reply."""
        return field["type"] != "typed-dict-field" or super().field_is_required(field, total)

    def default_schema(self, schema: core_schema.WithDefaultSchema) -> JsonSchemaValue:
        return self.generate_inner(schema["schema"])

    def model_schema(self, schema: core_schema.ModelSchema) -> JsonSchemaValue:
        """A model that refuses unknown fields in a request may still gain some in a reply."""
        return {key: value for key, value in super().model_schema(schema).items() if key != "additionalProperties"}

    def field_title_should_be_set(self, schema: Any) -> bool:
        return False


def build(routes: Sequence[APIRoute]) -> Json:
    document = get_openapi(title="tuneloop", version=version("tuneloop"), description=_DESCRIPTION, routes=routes)
    for name in ("HTTPValidationError", "ValidationError"):
        del document["components"]["schemas"][name]
    # The name of each part of a request ends in Body, which keeps it apart from the replies.
    bodies = {name: f"{name.removesuffix('Body')}Body" for name in document["components"]["schemas"]}
    document = _renamed(document, bodies)

    replies = dict.fromkeys([*filter(None, map(_reply_type, routes)), Error, Health, Readiness, *gateway.SCHEMAS])
    _, found = TypeAdapter.json_schemas(
        [(kind, "serialization", TypeAdapter(kind)) for kind in replies],
        ref_template=_SCHEMAS + "{model}",
        schema_generator=_ReplySchemas,
    )
    document["components"]["schemas"] |= found["$defs"]
    for route in routes:
        for method in route.methods or ():
            _describe(document["paths"][route.path_format][method.lower()], route)
    for path, operations in gateway.paths().items():
        document["paths"][path] = {method: _with_scopes(spec, ["inference"]) for method, spec in operations.items()}
    document["paths"] |= _monitoring()
    document["components"] |= {
        "securitySchemes": _SECURITY,
        "responses": {name: {"description": text} | json_of("Error") for name, text in _ERROR_RESPONSES.values()},
    }
    return _renamed(document, _RENAMED)


def _monitoring() -> Json:
    def get(name: str, summary: str, responses: Json) -> Json:
        return {"tags": ["server"], "summary": summary, "operationId": name, "security": [], "responses": responses}

    alive = {"200": {"description": "It is."} | json_of("Health")}
    ready = {status: {"description": text} | json_of("Readiness") for status, text in _READINESS.items()}
    counted = {"200": {"description": "In Prometheus's text format.", "content": {"text/plain": {}}}} | _ERRORS
    return {
        "/healthz": {"get": get("get_health", "Check that the server is up", alive)},
        "/readyz": {"get": get("get_readiness", "Check what the server depends on", ready)},
        "/metrics": {
            "get": _with_scopes(get("get_server_metrics", "Read the server's metrics", counted), ["loop:read"])
        },
    }


def _reply_type(route: APIRoute) -> Any:
    """Its return type, or None if its reply is not JSON."""
    kind = get_type_hints(route.endpoint)["return"]
    return None if issubclass(kind, Response) else kind


def _describe(operation: Json, route: APIRoute) -> None:
    kind = _reply_type(route)
    reply = json_of(kind.__name__) if kind else route.responses[200]
    operation["summary"], operation["operationId"] = route.summary, route.name
    operation["responses"] = {str(route.status_code or 200): {"description": "Done."} | reply} | _ERRORS
    for parameter in operation.get("parameters", []):
        if parameter["name"] in _PARAMETERS:
            parameter.setdefault("description", _PARAMETERS[parameter["name"]])
    calls = [dependency.call for dependency in route.dependant.dependencies]
    _with_scopes(operation, [scope for call in calls if isinstance(call, RequireScope) for scope in call.any_of])


def _with_scopes(operation: Json, any_of: Sequence[str]) -> Json:
    scopes = list(dict.fromkeys([*any_of, "admin"]))
    needs = f"Needs a key with one of the scopes {', '.join(f'`{scope}`' for scope in scopes)}."
    operation["description"] = f"{operation.get('description', '')}\n\n{needs}".strip()
    operation["security"] = [{scheme: [scope]} for scope in scopes for scheme in _SECURITY]
    return operation


def _renamed(document: Json, names: dict[str, str]) -> Json:
    text = re.sub(f'(?<="{_SCHEMAS})[^"]+', lambda found: names.get(found[0], found[0]), json.dumps(document))
    renamed: Json = json.loads(text)
    schemas = {names.get(name, name): schema for name, schema in renamed["components"]["schemas"].items()}
    renamed["components"]["schemas"] = {name: schemas[name] | {"title": name} for name in sorted(schemas)}
    return renamed
