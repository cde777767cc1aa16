"""One call to a model: what was asked, and the way back to the caller."""

import time
from collections.abc import Awaitable, Callable, Iterable, MutableMapping
from dataclasses import dataclass, field
from typing import Any

from tuneloop.base import http, strict_json
from tuneloop.base.errors import Invalid, RequestError
from tuneloop.prompts.conversation import Prompt
from tuneloop.providers.formats import sse
from tuneloop.providers.formats.apis import ApiFormat

MAX_MODEL_NAME = 256

Header = tuple[bytes, bytes]
Send = Callable[[MutableMapping[str, Any]], Awaitable[None]]

_STATUS_OF_CODE = {"METHOD_NOT_ALLOWED": 405, "UPSTREAM_UNREACHABLE": 502, "UPSTREAM_CUT": 502, "UPSTREAM_TIMEOUT": 504}
# Both official clients read an error's `type`.
_TYPE_OF_STATUS = {
    401: "authentication_error",
    403: "permission_error",
    404: "not_found_error",
    413: "request_too_large",
    504: "timeout_error",
}


@dataclass(slots=True)
class Call:
    workspace_id: str
    api: ApiFormat
    headers: dict[bytes, bytes]
    query: str
    raw: bytes
    body: dict[str, Any] = field(init=False)
    model: str = field(init=False)
    began: float = field(default_factory=time.monotonic)
    _prompt: Prompt | None = None

    def __post_init__(self) -> None:
        self.body = strict_json.parse(self.raw)
        model = self.body.get("model") if isinstance(self.body, dict) else None
        if not isinstance(model, str) or not 0 < len(model) <= MAX_MODEL_NAME or not model.isprintable():
            raise Invalid(f"The body must be a JSON object whose model is a name of 1 to {MAX_MODEL_NAME} characters.")
        self.model = model

    @property
    def streamed(self) -> bool:
        return self.body.get("stream") is True

    def to(self, model: str) -> "Call":
        """The same call to another model, from now."""
        return Call(self.workspace_id, self.api, self.headers, self.query, sse.encode(self.body | {"model": model}))

    def prompt(self) -> Prompt:
        """Raises `Invalid` where it cannot be read, which does not keep a call from being relayed."""
        self._prompt = self._prompt or self.api.read_prompt(self.body)
        return self._prompt


class Responder:
    """Sends one reply, whole or in pieces."""

    def __init__(self, send: Send) -> None:
        self._send = send
        self._started = False

    async def start(self, status: int, headers: list[Header]) -> None:
        self._started = True
        await self._send({"type": "http.response.start", "status": status, "headers": headers})

    async def write(self, piece: bytes) -> None:
        if piece:
            await self._send({"type": "http.response.body", "body": piece, "more_body": True})

    async def end(self, piece: bytes = b"") -> None:
        await self._send({"type": "http.response.body", "body": piece})

    async def whole(self, status: int, headers: Iterable[Header], body: bytes) -> None:
        await self.start(status, [*headers, (b"content-length", b"%d" % len(body))])
        await self.end(body)

    async def json(self, value: Any, status: int = 200, headers: Iterable[Header] = ()) -> None:
        await self.whole(status, [(b"content-type", b"application/json"), *headers], sse.encode(value))

    async def refuse(self, refusal: RequestError) -> None:
        """Once a reply has begun, leaving it unended drops the connection, which is all that can still be said."""
        if not self._started:
            await self.json(_error_body(refusal), _status(refusal))


def error_event(api: ApiFormat, refusal: RequestError, events_before: int) -> bytes:
    return api.error_event(_error_body(refusal)["error"], events_before)


def answered_by(label: str) -> Header:
    return b"x-loop-answered-by", label.encode("ascii", "backslashreplace").strip()


def _status(refusal: RequestError) -> int:
    return _STATUS_OF_CODE.get(refusal.code) or http.status_of(refusal)


def _error_body(refusal: RequestError) -> dict[str, Any]:
    body, status = http.error_body(refusal), _status(refusal)
    body["error"]["type"] = _TYPE_OF_STATUS.get(status, "invalid_request_error" if status < 500 else "api_error")
    return {"type": "error"} | body
