"""The one ASGI application that is served: it sends each request to the API, to MCP or to the console."""

import asyncio
from functools import cached_property

from starlette.types import ASGIApp, Receive, Scope, Send

from tuneloop.api.app import App
from tuneloop.base import http
from tuneloop.installation import Installation


class Router:
    """MCP and the console are loaded at their first request, so that a server that only relays stays small."""

    def __init__(self, installation: Installation) -> None:
        self._installation, self._api = installation, App(installation)

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        path = scope.get("path")  # The lifespan has none.
        if path is None or path.startswith(("/v1/", "/api/")) or path in (*http.PROBES, "/openapi.json"):
            await self._api(scope, receive, send)
        elif path in ("/mcp", "/mcp/"):
            await (await self._loaded("_mcp"))(scope, receive, send)
        else:
            await (await self._loaded("_console"))(scope, receive, send)

    async def _loaded(self, name: str) -> ASGIApp:
        """On a thread: importing takes a second, and the gateway shares this loop."""
        app: ASGIApp = vars(self).get(name) or await asyncio.to_thread(getattr, self, name)
        return app

    @cached_property
    def _mcp(self) -> ASGIApp:
        from tuneloop.mcp.http import McpOverHttp

        return McpOverHttp(self._installation, self._api)

    @cached_property
    def _console(self) -> ASGIApp:
        from tuneloop.console.app import Console

        return Console(self._installation, self._api)
