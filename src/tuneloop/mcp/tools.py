"""The kinds of tool: how a call becomes a request to the API, and its response a result."""

import json
import re
from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any, Literal

from mcp import types

from tuneloop.base import strict_json
from tuneloop.base.errors import Invalid, RequestError, Unavailable
from tuneloop.mcp.arguments import Argument, Signature
from tuneloop.mcp.transport import ApiRequest, ApiResponse, Transport
from tuneloop.samples import tags

DEFAULT_LINES = 100
MAX_LINES = 1000
PAGE_SIZE = 20
# Other tools take an ID or a slug. The gateway would take an ID for an unknown slug, and save nothing.
_PIPELINE_ID = re.compile("pl_[0-9a-f]{31,}")

# `overwrites` is whatever removes or replaces something, which MCP calls destructive.
Effect = Literal["reads", "adds", "overwrites"]
_EFFECTS: dict[str, Effect] = {"GET": "reads", "POST": "adds", "PUT": "overwrites", "DELETE": "overwrites"}


@dataclass(frozen=True)
class Tool:
    """An operation of the API, offered to an assistant. Its arguments come from /openapi.json."""

    name: str
    operation_id: str
    description: str
    effect: Effect | None = None  # Where its HTTP method would mislead.
    ask: str | None = None  # Why the user is to be asked first.
    renamed: Mapping[str, str] = field(default_factory=dict)  # An argument's name, by its name in the API.
    defaults: Mapping[str, Any] = field(default_factory=dict)  # Where they differ from the API's.
    describe_body: bool = True  # False where another tool describes the same fields, to spare the assistant's context.

    @cached_property
    def signature(self) -> Signature:
        return Signature.of(
            self.operation_id, {"deployment_id": "source", **self.renamed}, describe_body=self.describe_body
        )

    def listing(self) -> types.Tool:
        effect = self.effect or _EFFECTS[self.signature.method]
        hints = types.ToolAnnotations(
            read_only_hint=effect == "reads",
            destructive_hint=effect == "overwrites",
            # Left out where it is false, which is the default, and where the tool only reads and it has no meaning.
            idempotent_hint=self.signature.method in ("PUT", "DELETE") or None,
            open_world_hint=self.signature.path.startswith("/v1/"),
        )
        return types.Tool(
            name=self.name,
            description=self.description + (f" Ask the user first: {self.ask}." if self.ask else ""),
            input_schema=self.signature.schema(),
            annotations=hints,
        )

    async def call(self, given: Mapping[str, Any], transport: Transport) -> str:
        """The result, as JSON text."""
        reply = await transport(self._request(given))
        try:
            if reply.status >= 300:
                raise self._error(json.loads(reply.body))
            return strict_json.dump(self._result(reply))
        except (ValueError, LookupError, TypeError, AttributeError):
            raise Unavailable(self._describe_unreadable(reply)) from None

    def _request(self, given: Mapping[str, Any]) -> ApiRequest:
        unset = {name: value for name, value in self.defaults.items() if given.get(name) is None}
        return self.signature.request({**given, **unset})

    def _result(self, reply: ApiResponse) -> Any:
        return json.loads(reply.body)

    def _error(self, body: dict[str, Any]) -> RequestError:
        error = body.pop("error")
        raised = RequestError(self.signature.with_argument_names(error["message"]), error["code"])
        raised.facts = body
        return raised

    def _describe_unreadable(self, reply: ApiResponse) -> str:
        return f"The server answered {reply.status}, and not as tuneloop does. Check TUNELOOP_URL."


class Export(Tool):
    """A file of any length over HTTP, and here as many of its lines as an assistant can read."""

    @cached_property
    def signature(self) -> Signature:
        whole = super().signature
        limit = {"type": "integer", "minimum": 1, "maximum": MAX_LINES, "default": DEFAULT_LINES}
        return replace(whole, arguments={**whole.arguments, "limit": Argument("limit", "query", limit)})

    def _request(self, given: Mapping[str, Any]) -> ApiRequest:
        limit = DEFAULT_LINES if given.get("limit") is None else given["limit"]
        if isinstance(limit, bool) or limit not in range(1, MAX_LINES + 1):
            raise Invalid(f"limit must be a number from 1 to {MAX_LINES:,}. For more, use GET {self.signature.path}.")
        return super()._request({**given, "limit": int(limit)})

    def _result(self, reply: ApiResponse) -> Any:
        lines = [json.loads(line) for line in reply.body.splitlines()]
        return {"lines": lines, "returned": len(lines)}


class Paged(Tool):
    """A list that comes whole over HTTP, and here a page at a time."""

    @cached_property
    def signature(self) -> Signature:
        offset = {"type": "integer", "minimum": 0, "description": f"A page has {PAGE_SIZE}."}
        return replace(super().signature, arguments={"offset": Argument("offset", "query", offset)})

    async def call(self, given: Mapping[str, Any], transport: Transport) -> str:
        offset = 0 if given.get("offset") is None else given["offset"]
        if type(offset) is not int or offset < 0:
            raise Invalid("offset must be a whole number, 0 or more.")
        ((name, items),) = json.loads(await super().call({**given, "offset": None}, transport)).items()
        return strict_json.dump({name: items[offset : offset + PAGE_SIZE], "total": len(items)})


class Chat(Tool):
    """The gateway relays a body as it comes, so it has no schema to read these few arguments from."""

    @cached_property
    def signature(self) -> Signature:
        schemas: dict[str, dict[str, Any]] = {
            "pipeline": {"type": "string", "description": "The pipeline's slug (own_tag), not its ID."},
            "messages": {"type": "array", "items": {"type": "object"}, "description": "OpenAI chat messages."},
            "model": {"type": "string", "description": "loop-<slug> if left out."},
            "max_tokens": {"type": "integer", "minimum": 1},
            "temperature": {"type": "number", "minimum": 0},
        }
        required = ("pipeline", "messages")
        arguments = {name: Argument(name, "body", schema, name in required) for name, schema in schemas.items()}
        return replace(super().signature, arguments=arguments)

    def _request(self, given: Mapping[str, Any]) -> ApiRequest:
        request = super()._request(given)
        slug = request.body.pop("pipeline")
        slug = slug.strip().lower() if isinstance(slug, str) else ""
        if not tags.SLUG.fullmatch(slug) or _PIPELINE_ID.fullmatch(slug):
            raise Invalid("pipeline must be a slug, such as support-replies. It is own_tag in loop_list_pipelines.")
        return replace(request, body={"model": f"loop-{slug}"} | request.body, headers={"X-Loop-Pipeline": slug})

    def _result(self, reply: ApiResponse) -> Any:
        message = json.loads(reply.body)["choices"][0]["message"]
        return {
            "answer": message.get("content") or "",
            "tool_calls": message.get("tool_calls") or [],
            "sample_id": reply.headers.get("x-loop-sample-id"),
        }

    def _error(self, body: dict[str, Any]) -> RequestError:
        """An upstream's own error is relayed, and may have no code."""
        return RequestError(body["error"]["message"], str(body["error"].get("code") or "UPSTREAM_ERROR"))

    def _describe_unreadable(self, reply: ApiResponse) -> str:
        said = reply.body[:300].decode(errors="replace")
        return f"The model's provider answered {reply.status}, with no chat completion. It said: {said!r}."
