"""`tuneloop mcp`, and how its tools reach the server."""

import signal
import sys
from http.client import HTTPException, HTTPResponse
from pathlib import Path
from urllib.error import HTTPError

from tuneloop.base.errors import RequestError
from tuneloop.cli.connection import ServerConnection, connect
from tuneloop.cli.options import Home
from tuneloop.mcp.transport import ApiRequest, ApiResponse, broke_off


def mcp(home: Home = None) -> None:
    """Give an assistant tuneloop's tools, over MCP on standard input and output. The assistant runs this itself."""
    import asyncio

    from tuneloop.mcp.server import serve_stdio

    if sys.stdin.isatty():
        print("This waits for an assistant. Put `tuneloop mcp` into its MCP settings. Ctrl-C stops.", file=sys.stderr)
    # Python's own handler would wait for the thread that reads standard input.
    signal.signal(signal.SIGINT, signal.SIG_DFL)
    asyncio.run(serve_stdio(lambda request: asyncio.to_thread(send, home, request)))


class _Unread(RequestError):
    def __init__(self, reply: HTTPError) -> None:
        self.reply = reply


class _Verbatim(ServerConnection):
    """Leaves an error for the tool to read: one that is relayed from an upstream can have any shape."""

    def _error(self, reply: HTTPError) -> RequestError:
        return _Unread(reply)


def send(home: Path | None, request: ApiRequest) -> ApiResponse:
    # Found anew for each call: the server may start later, and each start has a new key.
    server = connect(home)
    reply: HTTPResponse | HTTPError
    try:
        reply = _Verbatim(server.url, server.key).open(request.method, request.address, request.body, request.headers)
    except _Unread as unread:
        reply = unread.reply
    with reply:
        try:
            return ApiResponse(
                reply.status or 0, reply.read(), {k.lower(): value for k, value in reply.headers.items()}
            )
        except (OSError, HTTPException):
            raise broke_off() from None
