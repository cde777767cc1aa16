"""What goes wrong is said in the same words by the console, the command line, MCP and the Python client."""

import socket

import pytest
import requests

from tests.console.visiting import Session
from tests.mcp_tools.assistant import connected
from tests.support.server import Client
from tuneloop_client import Tuneloop, TuneloopError

pytestmark = pytest.mark.slow

WRONG_KEY = "tl-wrong-0123456789abcdef"


def on_train_now(client):
    """The sentence of each door that runs outside the server."""
    with Tuneloop(client.url, client.key, retries=0) as python, pytest.raises(TuneloopError) as raised:
        python.pipelines.train_now("support")
    with connected("stdio", client) as assistant:
        over_mcp = assistant.refused("loop_run_pipeline", pipeline_id="support")["message"]
    return {str(raised.value), over_mcp, client.cli("train", "support").stderr.splitlines()[0]}


def message(reply):
    return reply.json()["error"]["message"]


def test_a_refused_action(server):
    server.pipeline()
    sentence = message(server.request("POST", "/api/loop/pipelines/support/run", {}))
    in_console = message(Session(server).request("POST", "/pipelines/support/train"))
    assert on_train_now(server) | {in_console} == {sentence}


def test_a_wrong_key(server):
    sentence = message(server.request("GET", "/api/loop/stats", key=WRONG_KEY))
    signing_in = requests.post(f"{server.url}/sign-in", {"key": WRONG_KEY}, headers={"X-CSRF-Token": "signing-in"})
    assert on_train_now(Client(server.url, server.home, WRONG_KEY)) | {message(signing_in)} == {sentence}


def test_a_server_that_is_down(tmp_path):
    """The console's journey expects this sentence too, in a browser whose server has stopped."""
    with socket.socket() as held:
        held.bind(("127.0.0.1", 0))
        url = f"http://127.0.0.1:{held.getsockname()[1]}"
        said = on_train_now(Client(url, tmp_path))
    assert said == {f"No tuneloop answers at {url}. Start it with `tuneloop serve`."}
