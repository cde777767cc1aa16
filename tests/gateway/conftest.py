import http.client
import itertools
import json
import socket
import time
from contextlib import closing, contextmanager
from functools import cached_property

import anthropic
import openai
import pytest
import requests

from tests.support.server import serving
from tests.support.upstream import ScriptedUpstream
from tuneloop.access import keys
from tuneloop.models.catalogue import DEFAULT_MODEL
from tuneloop.pipelines import actions
from tuneloop.pipelines.settings import PipelineSettings
from tuneloop.samples import filters, missed_calls, records

_case_numbers = itertools.count()


class Case:
    """One test's view of the shared server: a pipeline of its own, and clients that name it."""

    def __init__(self, server, upstream):
        self.server, self.url, self.key, self.upstream = server, server.url, server.key, upstream
        self.caller = keys.authenticate(self.installation.db, self.key.encode())
        settings = PipelineSettings(
            name=f"case-{next(_case_numbers)}", model=self.installation.catalogue.pin(DEFAULT_MODEL)
        )
        with self.installation.db.writing() as conn:
            self.slug = actions.create(conn, self.caller.workspace_id, settings, "a test").slug
        self._headers = {"Authorization": f"Bearer {self.key}", "X-Loop-Pipeline": self.slug}
        self._client_options = {
            "api_key": self.key,
            "max_retries": 0,
            "default_headers": {"X-Loop-Pipeline": self.slug},
        }

    @property
    def installation(self):
        return self.server.installation

    @cached_property
    def openai(self):
        return openai.OpenAI(base_url=f"{self.url}/v1", **self._client_options)

    @cached_property
    def anthropic(self):
        return anthropic.Anthropic(base_url=self.url, **self._client_options)

    def post(self, api, headers=None, query="", read=True, **body):
        url, body = f"{self.url}/v1/{api.path}{query}", api.body | {"model": api.model} | body
        return requests.post(url, json=body, headers=self._headers | (headers or {}), stream=not read, timeout=30)

    @contextmanager
    def calling(self, api, **body):
        """Sends a call, and hangs up at the end of the block."""
        with closing(http.client.HTTPConnection(self.url.removeprefix("http://"))) as connection:
            body = json.dumps(api.body | {"model": api.model} | body)
            connection.request("POST", f"/v1/{api.path}", body, self._headers)
            yield

    def sample(self, reply):
        with self.installation.db.reading() as conn:
            return records.get(conn, self.caller.workspace_id, reply.headers["X-Loop-Sample-Id"])

    def samples(self):
        workspace_id = self.caller.workspace_id
        with self.installation.db.reading() as conn:
            return records.newest(conn, workspace_id, filters.tagged(workspace_id, [self.slug]), limit=1000)

    def misses(self, slug=None):
        with self.installation.db.reading() as conn:
            recent = missed_calls.recent(conn, self.caller.workspace_id)
        return {miss.reason: miss.calls for miss in recent if miss.slug == (slug or self.slug)}

    def eventually(self, probe):
        deadline = time.monotonic() + 60
        while not (found := probe()) and time.monotonic() < deadline:
            time.sleep(0.02)
        return found


@pytest.fixture(scope="module")
def _served(tmp_path_factory):
    with ScriptedUpstream() as upstream, socket.socket() as deaf, pytest.MonkeyPatch.context() as patch:
        deaf.bind(("127.0.0.1", 0))  # Ours, and never listening.
        patch.setenv("PROVIDER_KEY", "the-providers-key")
        differences = {
            "teacher*": {},
            "claude": {"api": "anthropic"},
            "hasty": {"timeout_seconds": 0.2},
            "hasty-claude": {"timeout_seconds": 0.2, "api": "anthropic"},
            "keyless": {"api_key_env": "NO_SUCH_PROVIDER_KEY"},
            "absent": {"base_url": f"http://127.0.0.1:{deaf.getsockname()[1]}/v1"},
        }
        usual = {"base_url": upstream.base_url, "api_key_env": "PROVIDER_KEY"}
        upstreams = [usual | {"name": name, "models": [name]} | own for name, own in differences.items()]
        with serving(tmp_path_factory.mktemp("home"), upstreams=upstreams) as server:
            yield server, upstream


@pytest.fixture
def gateway(_served):
    server, upstream = _served
    upstream.reset()
    return Case(server, upstream)
