"""`tuneloop mcp`."""

from tuneloop.cli.options import Home


def mcp(home: Home = None) -> None:
    """Give an assistant tuneloop's tools, over MCP on standard input and output. The assistant runs this itself."""
    import asyncio

    from tuneloop.cli.mcp_transport import send
    from tuneloop.mcp.server import serve_stdio

    asyncio.run(serve_stdio(lambda request: asyncio.to_thread(send, home, request)))
