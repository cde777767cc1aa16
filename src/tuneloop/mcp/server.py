"""The MCP server, whichever way it is spoken to."""

from collections.abc import Callable
from functools import cache
from importlib.metadata import version
from importlib.resources import files
from typing import Any

from mcp import MCPError, types
from mcp.server import Server, ServerRequestContext
from mcp.server.stdio import stdio_server

from tuneloop.base import http, strict_json
from tuneloop.base.errors import RequestError
from tuneloop.mcp import (
    benchmark_tools,
    grader_tools,
    job_tools,
    pipeline_tools,
    run_tools,
    sample_tools,
    training_tools,
)
from tuneloop.mcp.transport import Transport

_GROUPS = (pipeline_tools, job_tools, sample_tools, training_tools, benchmark_tools, grader_tools, run_tools)
TOOLS = {tool.name: tool for group in _GROUPS for tool in group.TOOLS}

Context = ServerRequestContext[Any]


def build(transport_for: Callable[[Context], Transport]) -> Server[Any]:
    """`transport_for` gives the way to the API for one call of a tool."""

    async def list_tools(_: Context, __: types.PaginatedRequestParams | None) -> types.ListToolsResult:
        return types.ListToolsResult(tools=list(listed().values()))

    async def call_tool(context: Context, call: types.CallToolRequestParams) -> types.CallToolResult:
        if call.name not in TOOLS:
            raise MCPError(types.INVALID_PARAMS, f"There is no tool {call.name[:80]!r}. tools/list names them.")
        try:
            return _result(await TOOLS[call.name].call(call.arguments or {}, transport_for(context)))
        except RequestError as error:
            return _result(strict_json.dump(http.error_body(error)), is_error=True)

    return Server(
        "tuneloop",
        version=version("tuneloop"),
        instructions=files(__package__).joinpath("instructions.md").read_text(encoding="utf-8"),
        get_tool_input_schema=lambda name: listed()[name].input_schema if name in TOOLS else None,
        on_list_tools=list_tools,
        on_call_tool=call_tool,
    )


async def serve_stdio(transport: Transport) -> None:
    """Until standard input ends."""
    server = build(lambda _: transport)
    async with stdio_server() as (incoming, outgoing):
        await server.run(incoming, outgoing, server.create_initialization_options())


@cache
def listed() -> dict[str, types.Tool]:
    return {name: tool.listing() for name, tool in TOOLS.items()}


def _result(text: str, *, is_error: bool = False) -> types.CallToolResult:
    # An upstream's answer can hold a lone surrogate, which could not be sent on.
    return types.CallToolResult(content=[types.TextContent(text=strict_json.storable(text))], is_error=is_error)
