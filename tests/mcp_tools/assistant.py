"""The official MCP client, for tests that are not async."""

import json
import os
from contextlib import ExitStack, asynccontextmanager, contextmanager
from functools import partial

import httpx2
import jsonschema
from anyio.from_thread import start_blocking_portal
from mcp import Client, StdioServerParameters
from mcp.client.streamable_http import streamable_http_client

from tests.support.server import TUNELOOP


class Assistant:
    def __init__(self, portal, client):
        self._portal, self.client = portal, client
        self.tools = {tool.name: tool for tool in portal.call(client.list_tools).tools}
        self.succeeded = set()

    def attempt(self, tool, /, **arguments):
        """Whether it is an error, and the JSON that came back."""
        result = self._portal.call(partial(self.client.call_tool, tool, arguments))
        (content,) = result.content
        return result.is_error, json.loads(content.text)

    def __call__(self, tool, /, **arguments):
        """A call that the tool's schema allows, and that succeeds."""
        jsonschema.validate(arguments, self.tools[tool].input_schema)
        failed, reply = self.attempt(tool, **arguments)
        assert not failed, reply
        self.succeeded.add(tool)
        return reply

    def refused(self, tool, /, **arguments):
        failed, reply = self.attempt(tool, **arguments)
        assert failed, reply
        return reply["error"]


@contextmanager
def _connected(client):
    with start_blocking_portal() as portal, ExitStack() as stack:
        manager = portal.wrap_async_context_manager(client)
        entered = manager.__enter__()
        # The client is not told of a test's failure, which it would bury in groups of exceptions.
        stack.callback(manager.__exit__, None, None, None)
        yield Assistant(portal, entered)


def over_stdio(*words, mode="auto", **env):
    command = StdioServerParameters(command=TUNELOOP, args=["mcp", *map(str, words)], env=os.environ | env)
    return _connected(Client(command, mode=mode))


def over_http(url, key, mode="auto"):
    @asynccontextmanager
    async def client():
        async with (
            httpx2.AsyncClient(headers={"Authorization": f"Bearer {key}"}, trust_env=False, timeout=120) as http,
            Client(streamable_http_client(f"{url}/mcp", http_client=http), mode=mode) as connected,
        ):
            yield connected

    return _connected(client())


def connected(transport, client, **options):
    """An assistant with the address and key of one of `tests.support.server`'s clients."""
    if transport == "stdio":
        return over_stdio(TUNELOOP_URL=client.url, TUNELOOP_API_KEY=client.key, **options)
    return over_http(client.url, client.key, **options)
