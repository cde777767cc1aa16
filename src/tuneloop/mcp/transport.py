"""How a tool reaches the API: over HTTP from `tuneloop mcp`, or inside the server from /mcp."""

from collections.abc import Awaitable, Callable, Mapping
from dataclasses import dataclass, field
from typing import Any

from tuneloop.base.errors import Unavailable


@dataclass(frozen=True)
class ApiRequest:
    method: str
    address: str  # The path and the query, quoted.
    body: Any = None
    headers: Mapping[str, str] = field(default_factory=dict)


@dataclass(frozen=True)
class ApiResponse:
    status: int
    body: bytes
    headers: Mapping[str, str]  # With lower-case names.


# It adds the key. It raises a `RequestError` where there is no reply.
Transport = Callable[[ApiRequest], Awaitable[ApiResponse]]


def broke_off() -> Unavailable:
    return Unavailable("The server's answer broke off. See whether the call took effect before you try it again.")
