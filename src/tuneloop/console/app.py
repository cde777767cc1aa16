"""The console's ASGI application."""

from starlette.types import Receive, Scope, Send

from tuneloop.api.app import App
from tuneloop.installation import Installation


class Console:
    def __init__(self, site: Installation, api: App) -> None:
        self._api = api

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        await self._api(scope, receive, send)
