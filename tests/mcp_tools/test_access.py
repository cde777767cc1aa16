"""Keys, scopes, workspaces and limits, and a server that is not there."""

import json
import logging
import socket
import subprocess
from http.client import HTTPConnection

import pytest
from mcp import MCPError

from tests.mcp_tools.assistant import connected, over_http, over_stdio
from tests.support.lessons import lesson, user
from tests.support.samples import capture, with_key
from tests.support.server import KEY, TUNELOOP, serving
from tests.support.upstream import Script, ScriptedUpstream
from tuneloop.base import http
from tuneloop.base.errors import TooLarge, Unavailable
from tuneloop.cli.connection import connect
from tuneloop.cli.mcp import send
from tuneloop.mcp.transport import ApiRequest
from tuneloop.models.catalogue import DEFAULT_MODEL
from tuneloop.samples import records

pytestmark = pytest.mark.slow

ACCEPT = {"Accept": "application/json, text/event-stream", "Content-Type": "application/json"}


def rpc(tool, **arguments):
    return {"jsonrpc": "2.0", "id": 1, "method": "tools/call", "params": {"name": tool, "arguments": arguments}}


def sentence_of(reply):
    return reply.json()["error"]["message"]


def cli_sentence(home):
    with pytest.raises(Unavailable) as caught:
        connect(home).call("GET", "/api/loop/stats")
    return caught.value.message


@pytest.mark.parametrize("transport", ["stdio", "http"])
def test_a_key_has_its_scopes_and_its_workspace_until_it_is_revoked(server, transport):
    server.pipeline("Support")
    theirs = capture(server)
    reader = with_key(server, "loop:read", workspace="other")
    with connected(transport, reader) as call:
        assert call("loop_list_traces")["total"] == 0
        assert call.refused("loop_get_trace", trace_id=theirs)["code"] == "NOT_FOUND"
        too_small = reader.request("DELETE", f"/api/loop/traces/{theirs}")
        assert call.attempt("loop_delete_trace", trace_id=theirs) == (True, too_small.json())
        assert call.refused("loop_chat", pipeline="support", messages=user("Hi"))["code"] == "INSUFFICIENT_SCOPE"

        server.call("DELETE", f"/api/keys/{reader.key_id}")
        revoked = reader.request("GET", "/api/loop/stats")
        if transport == "stdio":
            assert call.attempt("loop_stats") == (True, revoked.json())
        else:
            with pytest.raises(MCPError) as caught:
                call("loop_stats")
            assert caught.value.message == sentence_of(revoked)


def test_an_apps_key_chats_and_gives_feedback_but_reads_nothing(server):
    server.pipeline("Support")
    with connected("http", with_key(server, "inference")) as app, connected("http", server) as admin:
        sample = app("loop_chat", pipeline="support", messages=user("Hi"), model=DEFAULT_MODEL)["sample_id"]
        app("loop_add_signal", trace_id=sample, verdict="bad")
        assert admin("loop_get_trace", trace_id=sample)["trace"]["feedback"] == "bad"
        assert app.refused("loop_get_trace", trace_id=sample)["code"] == "INSUFFICIENT_SCOPE"


@pytest.mark.parametrize("mode", ["auto", "legacy"])
def test_a_client_with_a_wrong_key_is_told_why_when_it_connects(server, mode):
    sentence = sentence_of(server.request("GET", "/api/loop/stats", key="wrong"))
    with pytest.raises((MCPError, ExceptionGroup)) as caught, over_http(server.url, "wrong", mode):
        pass
    assert sentence in repr(caught.value)


@pytest.mark.parametrize("key, status, code", [("", 401, "UNAUTHORIZED"), (KEY, 413, "TOO_LARGE")])
def test_no_body_is_waited_for_without_a_key_or_past_the_limit(server, key, status, code):
    connection = HTTPConnection(server.url.removeprefix("http://"), timeout=60)
    length = http.MAX_BODY_BYTES + bool(key)
    connection.request("POST", "/mcp", headers=ACCEPT | {"X-API-Key": key, "Content-Length": str(length)})
    reply = connection.getresponse()
    assert (reply.status, json.load(reply)["error"]["data"]["code"]) == (status, code)
    connection.close()


def test_a_body_is_read_as_the_api_reads_it(server):
    server.pipeline("Support", enabled=False)
    for data in (b"{", b"[" * 100 + b"]" * 100):
        ours, apis = (server.request("POST", path, data=data, headers=ACCEPT) for path in ("/mcp", "/api/loop/import"))
        assert (ours.status_code, sentence_of(ours)) == (400, sentence_of(apis))

    odd = rpc("loop_capture_trace", source="support", messages=user("a\0b\ud800"), completion="c")
    server.call("POST", "/mcp", odd, headers=ACCEPT)
    assert server.loop.list_traces()["traces"][0]["messages"] == user("a\ufffdb\ufffd")

    # More than the 4 MB that the mcp package takes unless told otherwise.
    rows = [one | {"unread": "x" * 2**20} for one in lesson("big", 5)]
    with connected("http", server) as call:
        assert call("loop_import_into_pipeline", pipeline_id="support", rows=rows)["imported"] == 5


def test_there_is_no_stream_to_hold_open(server):
    assert server.request("GET", "/mcp", headers=ACCEPT).status_code == 405


def test_a_fault_in_the_api_is_a_tool_error_and_no_text_is_logged(server, monkeypatch, caplog):
    caplog.set_level(logging.INFO)
    server.request("POST", "/mcp", rpc("loop_stats") | {"params": {"arguments": "saffron"}}, headers=ACCEPT)
    monkeypatch.setattr(records, "get", lambda *_: 1 / 0)
    with connected("http", server) as call:
        assert call("loop_list_traces", q="saffron")["total"] == 0
        assert call.refused("loop_get_trace", trace_id="any")["code"] == "INTERNAL_ERROR"
    assert "ZeroDivisionError" in caplog.text and "saffron" not in caplog.text


def test_stdio_starts_before_the_server_and_outlives_its_restarts(tmp_path):
    with over_stdio("--home", tmp_path) as call:
        assert "loop_stats" in call.tools
        assert call.refused("loop_stats") == {"code": "UNAVAILABLE", "message": cli_sentence(tmp_path)}
        for _ in range(2):
            with serving(tmp_path):
                assert call("loop_stats")["stats"]["traces"] == 0


def test_stdio_says_what_is_wrong_with_the_address(monkeypatch):
    with ScriptedUpstream() as other:
        monkeypatch.setenv("TUNELOOP_URL", other.base_url)
        monkeypatch.setenv("TUNELOOP_API_KEY", KEY)
        with over_stdio() as call:
            other.reset(Script([b"<html>"], 404))
            assert "Check TUNELOOP_URL" in call.refused("loop_preview_dataset")["message"]
            other.reset(Script([b"{"], end="cut"))
            assert "broke off" in call.refused("loop_preview_dataset")["message"]
            other.__exit__()
            assert call.refused("loop_stats") == {"code": "UNAVAILABLE", "message": cli_sentence(None)}


def test_stdio_refuses_too_large_a_body_before_it_is_sent(monkeypatch):
    with socket.socket() as deaf, pytest.raises(TooLarge):
        deaf.bind(("127.0.0.1", 0))
        monkeypatch.setenv("TUNELOOP_URL", f"http://127.0.0.1:{deaf.getsockname()[1]}")
        monkeypatch.setenv("TUNELOOP_API_KEY", "tl-any")
        send(None, ApiRequest("POST", "/api/loop/import", {"rows": ["x" * http.MAX_BODY_BYTES]}))


def test_stdio_prints_only_the_protocol_and_ends_with_its_input(tmp_path):
    hello = {"protocolVersion": "2025-06-18", "capabilities": {}, "clientInfo": {"name": "test", "version": "1"}}
    lines = "not JSON\n" + json.dumps({"jsonrpc": "2.0", "id": 1, "method": "initialize", "params": hello}) + "\n"
    done = subprocess.run([TUNELOOP, "mcp", "--home", tmp_path], input=lines.encode(), capture_output=True, timeout=120)
    assert done.returncode == 0 and b"Traceback" not in done.stderr
    assert [json.loads(line) for line in done.stdout.splitlines()][-1]["result"]["serverInfo"]["name"] == "tuneloop"
