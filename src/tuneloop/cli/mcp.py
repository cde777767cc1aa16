"""`tuneloop mcp`."""

import signal
import sys

from tuneloop.cli.options import Home


def mcp(home: Home = None) -> None:
    """Give an assistant tuneloop's tools, over MCP on standard input and output. The assistant runs this itself."""
    import asyncio

    from tuneloop.cli.mcp_transport import send
    from tuneloop.mcp.server import serve_stdio

    if sys.stdin.isatty():
        print("This waits for an assistant. Put `tuneloop mcp` into its MCP settings. Ctrl-C stops.", file=sys.stderr)
    # Python's own handler would wait for the thread that reads standard input.
    signal.signal(signal.SIGINT, signal.SIG_DFL)
    asyncio.run(serve_stdio(lambda request: asyncio.to_thread(send, home, request)))
