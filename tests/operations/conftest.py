import json
from contextlib import ExitStack, closing

import pytest

from benchmarks import nodes, services
from tests.support import databases
from tests.support.server import FLOORS, Client
from tests.support.upstream import ScriptedUpstream
from tuneloop.trainings.run import context


@pytest.fixture
def stack():
    with ExitStack() as entered:
        yield entered


@pytest.fixture
def upstream():
    with ScriptedUpstream() as provider:
        provider.settings = [{"name": "stand-in", "base_url": provider.base_url, "models": ["teacher"]}]
        yield provider


@pytest.fixture
def link(stack, monkeypatch):
    """The way to S3, which a test can cut."""
    opened = stack.enter_context(closing(services.Link(databases.s3().port)))
    for name, value in databases.s3().environment(opened.port).items():
        monkeypatch.setenv(name, value)
    monkeypatch.setattr(context, "FIRST_PAUSE_SECONDS", 0.05)
    return opened


@pytest.fixture
def bucket(link):
    return databases.s3().new_prefix()


@pytest.fixture
def start(tmp_path, stack):
    """Starts a real process: `start("home", "serve --no-worker", database_url=...)`. `wait` for it before use."""

    def run(home, words, **settings):
        settings = {"floors": FLOORS} | settings
        variables = {
            name if name.startswith("AWS_") else f"TUNELOOP_{name.upper()}": (
                value if isinstance(value, str) else json.dumps(value)
            )
            for name, value in settings.items()
        }
        started.append(nodes.Node(tmp_path / home, str(len(started)), words, variables))
        started[-1].client = Client(started[-1].url, tmp_path / home, nodes.KEY)
        return stack.enter_context(closing(started[-1]))

    started = []
    return run
