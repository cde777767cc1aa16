"""A request's JSON body, checked before any route or tool sees it."""

from collections.abc import Callable, Mapping
from typing import Any

from starlette.concurrency import run_in_threadpool
from starlette.types import Message, Receive

from tuneloop.base import http, strict_json

Check = Callable[[Any], None]


async def read_checked(headers: Mapping[bytes, bytes], receive: Receive, check: Check | None = None) -> bytes:
    """Reads the body as strict JSON, and returns it with the characters that a database refuses replaced."""
    raw = await http.read_body(headers, receive)
    return await run_in_threadpool(_checked, raw, check) if raw else raw


def replaying(body: bytes, afterwards: Receive) -> Receive:
    """An ASGI `receive` that first gives a body that has been read already."""
    unread = [{"type": "http.request", "body": body}]

    async def receive() -> Message:
        return unread.pop() if unread else await afterwards()

    return receive


def _checked(raw: bytes, check: Check | None) -> bytes:
    value = strict_json.parse(raw)
    if check:
        check(value)
    return strict_json.dump_storable(value).encode()
