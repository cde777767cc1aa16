"""A tool's arguments, read from its route, and the request that they make."""

import json
import re
from collections.abc import Mapping
from dataclasses import dataclass
from functools import cache
from typing import Any, Literal
from urllib.parse import quote, urlencode

from tuneloop.api.app import ROUTES, openapi_json
from tuneloop.base.errors import Invalid
from tuneloop.mcp.schemas import Schema, compact
from tuneloop.mcp.transport import ApiRequest

# What servers and proxies commonly take in a request's first line.
MAX_ADDRESS = 8000
_NAMES_SHOWN = 5
# Dozens of tools have these, and every word goes into the assistant's context.
_SELF_EXPLANATORY = ("limit", "offset")


@dataclass(frozen=True)
class Argument:
    """One argument of a tool, and where it goes in the request."""

    field: str  # Its name in the API.
    # `rest` is the end of a path, which may hold slashes.
    place: Literal["segment", "rest", "query", "body"]
    schema: Schema
    required: bool = False


@dataclass(frozen=True)
class Signature:
    """A tool's route, and its arguments by name."""

    method: str
    path: str
    arguments: Mapping[str, Argument]

    @classmethod
    def of(cls, operation_id: str, renamed: Mapping[str, str], *, describe_body: bool) -> "Signature":
        """`renamed` gives the arguments whose names differ from their fields'."""
        operations, components = _api()
        method, path, operation = operations[operation_id]
        found = []
        for parameter in operation.get("parameters", []):
            name = parameter["name"]
            schema = {"description": parameter.get("description")} | parameter["schema"]
            schema = compact(schema, components, edits=False, described=name not in _SELF_EXPLANATORY)
            if parameter["in"] == "query":
                found.append(Argument(name, "query", schema, parameter["required"]))
            elif parameter["in"] == "path":
                found.append(Argument(name, "rest" if _takes_slashes(path, name) else "segment", schema, True))
        if "requestBody" in operation:
            body = operation["requestBody"]["content"]["application/json"]["schema"]
            body = compact(body, components, edits=method == "PUT", described=describe_body)
            found += [
                Argument(name, "body", schema, name in body.get("required", []))
                for name, schema in body["properties"].items()
            ]
        return cls(method, path, {renamed.get(argument.field, argument.field): argument for argument in found})

    def schema(self) -> Schema:
        required = [name for name, argument in self.arguments.items() if argument.required]
        properties = {name: argument.schema for name, argument in self.arguments.items()}
        schema = {"type": "object", "properties": properties, "additionalProperties": False}
        return schema | ({"required": required} if required else {})

    def check_names(self, given: Mapping[str, Any]) -> None:
        if unknown := [name[:80] for name in given if name not in self.arguments]:
            known = ", ".join(self.arguments) or "no arguments"
            raise Invalid(f"Leave out {', '.join(unknown[:_NAMES_SHOWN])}. This tool takes {known}.")
        if missing := [
            name for name, argument in self.arguments.items() if argument.required and given.get(name) is None
        ]:
            raise Invalid(" ".join(f"{name} is required." for name in missing))

    def request(self, given: Mapping[str, Any]) -> ApiRequest:
        """Values are the API's to check. Only what could not be put into an address is refused here."""
        self.check_names(given)
        segments, query, body = {}, [], {}
        for name, value in given.items():
            argument = self.arguments[name]
            if argument.place == "body":
                # Some clients send null for every argument that they do not use. Only an edit gives it a meaning.
                if value is not None or self.method == "PUT":
                    body[argument.field] = value
            elif argument.place != "query":
                segments[argument.field] = _in_path(name, value, slashes=argument.place == "rest")
            elif value is not None:
                several = argument.schema.get("type") == "array" and isinstance(value, list)
                query += [(argument.field, _in_query(name, item)) for item in (value if several else [value])]
        address = self.path.format_map(segments) + (f"?{urlencode(query)}" if query else "")
        if len(address) > MAX_ADDRESS:
            raise Invalid("An ID, name or filter is far too long. Send a shorter one.")
        return ApiRequest(self.method, address, body if self.method in ("POST", "PUT") else None)

    def with_argument_names(self, message: str) -> str:
        """The API's sentence about an invalid field, under the name of its argument."""
        for name, argument in self.arguments.items():
            if name != argument.field:
                message = re.sub(rf"\b{argument.field}(?=: )", name, message)
        return message


@cache
def _api() -> tuple[dict[str, tuple[str, str, Schema]], dict[str, Schema]]:
    """From the OpenAPI document: each operation's method, path and description, by its ID; and the named schemas."""
    document = json.loads(openapi_json())
    operations = {
        operation["operationId"]: (method.upper(), path, operation)
        for path, by_method in document["paths"].items()
        for method, operation in by_method.items()
    }
    return operations, document["components"]["schemas"]


def _takes_slashes(path: str, parameter: str) -> bool:
    """OpenAPI cannot say so, and only the route knows."""
    return any(route.path_format == path and f"{{{parameter}:path}}" in route.path for route in ROUTES)


def _in_path(name: str, value: Any, *, slashes: bool) -> str:
    """A server decodes %2F before it picks a route, and a proxy may resolve `..`, so quoting is not enough."""
    if not isinstance(value, str) or not value.strip():
        raise Invalid(f"{name} must be text, and not empty.")
    if ("/" in value and not slashes) or {".", ".."} & set(value.split("/")):
        raise Invalid(f"{name} cannot be {value[:80]!r}, which reads as a path. Send the ID or name alone.")
    return quote(value, safe="")


def _in_query(name: str, value: Any) -> str:
    if isinstance(value, list | dict):
        raise Invalid(f"{name} takes one text, number, true or false here, and no list or object.")
    return value if isinstance(value, str) else json.dumps(value)
