import asyncio
import inspect
from collections.abc import AsyncIterable

import pytest

from tests.client.proxy import FlakyProxy
from tuneloop_client import AsyncTuneloop, Listing, Tuneloop, _api


class Awaited:
    """The async client behind the blocking one's face, so that one test tries both."""

    def __init__(self, inner, runner):
        self._inner, self._runner = inner, runner

    def __getattr__(self, name):
        found = getattr(self._inner, name)
        return found if isinstance(found, str) else Awaited(found, self._runner)

    def __call__(self, *args, **kwargs):
        result = self._inner(*args, **kwargs)
        if inspect.iscoroutine(result):
            return self._runner.run(result)
        assert isinstance(result, AsyncIterable), f"{self._inner} did its work without being awaited"
        awaited = Awaited(result, self._runner)
        return awaited if isinstance(result, Listing) else iter(awaited)

    def __iter__(self):
        async def following(items):
            return await anext(items, None)

        items = aiter(self._inner)
        while (item := self._runner.run(following(items))) is not None:
            yield item


@pytest.fixture(params=["sync", "async"])
def connect(request, monkeypatch):
    """Makes clients of one kind. They pause for no time between tries."""
    monkeypatch.setattr(_api, "FIRST_PAUSE_SECONDS", 0)
    made = []
    with asyncio.Runner() as runner:

        def connect(*args, **options):
            sync = request.param == "sync"
            made.append(Tuneloop(*args, **options) if sync else Awaited(AsyncTuneloop(*args, **options), runner))
            return made[-1]

        yield connect
        for client in made:
            client.close()


@pytest.fixture
def proxy(server):
    with FlakyProxy(server.url) as running:
        yield running


@pytest.fixture
def client(connect, proxy, server):
    return connect(proxy.url, server.key)
