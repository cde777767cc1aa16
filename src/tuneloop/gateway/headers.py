"""Which headers cross the gateway."""

from collections.abc import Iterable

import aiohttp

from tuneloop.base import http
from tuneloop.gateway.call import Header

_NEVER = {b"connection", b"keep-alive", b"te", b"trailer", b"transfer-encoding", b"upgrade", b"content-length"}
_NEVER_PREFIXES = (b"x-loop-", b"proxy-")
_NOT_UP = _NEVER | {b"host", b"expect", b"accept-encoding", b"cookie", b"authorization", b"x-api-key", b"api-key"}
# A client that followed `location` would take its key there. The others speak of the upstream's host, not of this one.
_NOT_DOWN = _NEVER | {b"set-cookie", b"location", b"date", b"server", b"alt-svc", b"strict-transport-security"}
_DECODED = {"gzip", "deflate", "br", "zstd"}


def for_upstream(headers: dict[bytes, bytes]) -> dict[str, str]:
    key = http.presented_key(headers) or b""
    passed = _passed(headers.items(), _NOT_UP, headers.get(b"connection", b""))
    return {name.decode(): value.decode(errors="replace") for name, value in passed if key not in value}


def for_caller(response: aiohttp.ClientResponse) -> list[Header]:
    decoded = response.headers.get("content-encoding", "").lower() in _DECODED
    return _passed(
        [(name.lower(), value) for name, value in response.raw_headers],
        _NOT_DOWN | {b"content-encoding"} if decoded else _NOT_DOWN,
        response.headers.get("connection", "").encode(errors="replace"),
    )


def _passed(headers: Iterable[Header], stopped: set[bytes], connection: bytes) -> list[Header]:
    one_hop = connection.lower().replace(b",", b" ").split()
    return [
        (name, value)
        for name, value in headers
        if name not in stopped and name not in one_hop and not name.startswith(_NEVER_PREFIXES)
    ]
