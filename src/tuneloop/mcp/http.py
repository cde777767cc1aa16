"""MCP over streamable HTTP. It keeps no sessions: each request brings its key, and is answered by itself."""

import asyncio
import logging
from functools import partial
from typing import Any
from urllib.parse import unquote

from mcp import types
from mcp.server.streamable_http_manager import StreamableHTTPSessionManager
from starlette.concurrency import run_in_threadpool
from starlette.responses import JSONResponse
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from tuneloop.access import keys
from tuneloop.api import bodies
from tuneloop.base import http, strict_json
from tuneloop.base.errors import RequestError, TooLarge, Unauthenticated
from tuneloop.installation import Installation
from tuneloop.mcp import server
from tuneloop.mcp.transport import ApiRequest, ApiResponse, Transport, broke_off

MAX_ENVELOPE_CHARACTERS = 2**16

_log = logging.getLogger(__name__)


class McpOverHttp:
    """The ASGI application at /mcp. Its tools call the API in this process, with the caller's key."""

    def __init__(self, installation: Installation, api_app: ASGIApp) -> None:
        self._installation, self._api = installation, api_app
        self._server = server.build(self._transport_for)

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        headers = dict(scope["headers"])
        try:
            keys.authenticate(self._installation.db, http.presented_key(headers))
            body = await bodies.read_checked(headers, receive, _check_envelope)
        except RequestError as error:
            await _error_response(error)(scope, receive, send)
            return
        except http.HungUp:
            return
        await run_in_threadpool(server.listed)  # The first time takes a moment, and the gateway shares this loop.
        # A manager runs once, and one for each request needs no lifespan. The body has met its limit already.
        manager = StreamableHTTPSessionManager(
            self._server, json_response=True, stateless=True, max_request_body_size=http.MAX_BODY_BYTES + len(body)
        )
        async with manager.run():
            await manager.handle_request(scope, bodies.replaying(body, receive), send)

    def _transport_for(self, context: server.Context) -> Transport:
        assert context.request is not None
        return partial(self._call_api, http.presented_key(dict(context.request.scope["headers"])) or b"")

    async def _call_api(self, key: bytes, request: ApiRequest) -> ApiResponse:
        path, _, query = request.address.partition("?")
        headers = {name.lower().encode(): value.encode() for name, value in request.headers.items()}
        headers |= {b"x-api-key": key, b"content-type": b"application/json"}
        scope: dict[str, Any] = {"type": "http", "method": request.method, "headers": list(headers.items())}
        scope |= {"path": unquote(path), "query_string": query.encode()}
        body = b"" if request.body is None else strict_json.dump(request.body).encode()
        sent: list[Message] = []

        async def keep(message: Message) -> None:
            sent.append(message)

        try:
            await self._api(scope, bodies.replaying(body, asyncio.Future), keep)
        except Exception:  # The API has answered 500 by now, and leaves the log to whoever serves it.
            _log.exception("An MCP tool's call to the API failed.")
        if len(sent) < 2 or sent[-1].get("more_body"):
            raise broke_off()
        start, *pieces = sent
        named = {name.decode("latin-1").lower(): value.decode("latin-1") for name, value in start["headers"]}
        return ApiResponse(start["status"], b"".join(piece.get("body", b"") for piece in pieces), named)


def _check_envelope(message: Any) -> None:
    """The MCP library describes every error that it finds, in every part but a tool's arguments."""
    match message:
        case {"method": "tools/call", "params": {"arguments": dict()} as params}:
            message = {**message, "params": {**params, "arguments": None}}
    if len(strict_json.dump(message)) > MAX_ENVELOPE_CHARACTERS:
        raise TooLarge(f"Apart from a tool's arguments, a message has at most {MAX_ENVELOPE_CHARACTERS:,} characters.")


def _error_response(error: RequestError) -> JSONResponse:
    """The API's status and sentence as a JSON-RPC error, which is the only kind that MCP clients show."""
    code = types.PARSE_ERROR if error.code == "INVALID_JSON" else types.INVALID_REQUEST
    details = {"code": code, "message": error.message, "data": {"code": error.code}}
    headers = {"WWW-Authenticate": "Bearer"} if isinstance(error, Unauthenticated) else None
    body = strict_json.storable({"jsonrpc": "2.0", "id": None, "error": details})
    return JSONResponse(body, http.status_of(error), headers)
