"""Sends a request to the API inside this process, so that the console has its checks, scopes and messages."""

import asyncio
import json
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

from starlette.types import ASGIApp, Message

from tuneloop.access import keys
from tuneloop.access.keys import Caller
from tuneloop.api import bodies
from tuneloop.base.errors import RequestError


class ApiError(RequestError):
    """An error that the API, or an upstream behind it, answered with."""

    def __init__(self, status: int, message: str, code: str | None = None) -> None:
        super().__init__(message, code or "REFUSED")
        self.status = status


@dataclass(frozen=True)
class Reply:
    """What the API answered to a forwarded request."""

    json: Any
    headers: Mapping[bytes, bytes]


async def forward(api: ASGIApp, caller: Caller, method: str, path: str, body: object = None) -> Reply:
    """Calls the API's ASGI application as the caller, and raises what it refuses."""
    receive = bodies.replaying(b"" if body is None else json.dumps(body).encode(), asyncio.Future)  # Never hangs up.
    sent: list[Message] = []

    async def send(message: Message) -> None:
        sent.append(message)

    headers = [(b"x-api-key", keys.internal_secret(caller)), (b"content-type", b"application/json")]
    await api({"type": "http", "method": method, "path": path, "query_string": b"", "headers": headers}, receive, send)
    status = sent[0]["status"]
    try:
        said = json.loads(b"".join(message.get("body", b"") for message in sent[1:]))
    except ValueError:
        raise ApiError(502, f"The upstream answered {status}, and not in JSON. Check its base_url.") from None
    match said:
        case {"error": {"message": str(message)} as error} if status >= 400:
            raise ApiError(status, message, error.get("code"))
        case _ if status >= 400:
            raise ApiError(status, f"The upstream answered {status}. Check its key and the model's name.")
    return Reply(said, dict(sent[0]["headers"]))
