"""Real servers that are stopped or killed with calls in their spools."""

import signal
from contextlib import closing

import pytest

from benchmarks import services
from tests.support import databases
from tests.support.lessons import user
from tests.support.samples import error_of, listed, with_key
from tests.support.waiting import eventually
from tuneloop.access import workspaces
from tuneloop.samples import sources
from tuneloop.store import database, schema, table_usage

pytestmark = pytest.mark.slow

UNKNOWN = "/api/loop/traces/smp_" + "0" * 31


def chat(client, slug, text="Hello", **headers):
    body = {"model": "teacher", "messages": user(text)}
    return client.request("POST", "/v1/chat/completions", body, headers={"X-Loop-Pipeline": slug} | headers)


def call(node, text="Hello", **headers):
    reply = chat(node.client, "support", text, **headers)
    assert reply.ok, reply.text
    return reply.headers["X-Loop-Sample-Id"]


def spooled(node):
    return b"".join(path.read_bytes() for path in node.home.glob("spool/*"))


def waiting(node):
    return node.client.call("GET", "/api/loop/stats")["stats"]["waiting_calls"]


@pytest.fixture
def postgresql(stack):
    databases.postgresql()
    return stack.enter_context(closing(services.PostgreSql(durable=False)))


def test_calls_outlast_a_kill_and_are_saved_once(start, upstream):
    node = start("home", "serve --no-worker", upstreams=upstream.settings).wait()
    node.client.pipeline()
    ids, files = [], {}
    for bird in ("Heron", "Egret"):
        with closing(schema.connect(node.home, checkpoints=False)) as db, db.writing():
            ids += [call(node, f"{bird} {number}") for number in range(3)]
            eventually(lambda bird=bird: f"{bird} 2".encode() in spooled(node))
            node.stop()
        # The first run's files come back, as after a kill between a commit and the removal of its file.
        files |= {path: path.read_bytes() for path in node.home.glob("spool/*")}
        for path, content in files.items():
            path.write_bytes(content + b"\n0000 torn")
        node.start()
        eventually(lambda: not waiting(node.wait()))
        assert listed(node.client) == ids[::-1] and spooled(node) == b""


def test_another_servers_spool_gives_no_false_404_and_undoes_no_deletion(start, upstream, postgresql, tmp_path):
    shared = {"database_url": postgresql.new_database(), "artifacts_url": str(tmp_path / "weights")}
    first, second = (start(home, "serve --no-worker", upstreams=upstream.settings, **shared).wait() for home in "ab")
    first.client.pipeline()
    same = {"Idempotency-Key": "again"}
    deleted = call(first, "Teal marmot", **same)
    eventually(lambda: second.client.request("GET", UNKNOWN).status_code == 404)
    eventually(lambda: not waiting(first) and listed(second.client))

    postgresql.crash()
    assert call(first, "Teal marmot", **same) == deleted
    pending = call(first, "Saffron heron")
    eventually(lambda: b"Saffron heron" in spooled(first))
    first.stop()
    postgresql.start()
    eventually(lambda: second.client.request("GET", f"/api/loop/traces/{deleted}").ok)
    second.client.call("DELETE", f"/api/loop/traces/{deleted}")
    assert error_of(second.client.request("GET", f"/api/loop/traces/{pending}")) == (503, "SAMPLE_PENDING")

    first.start()
    eventually(lambda: not waiting(first.wait()))
    second.client.loop.upvote(pending)
    assert listed(second.client) == [pending] and spooled(first) == b""
    eventually(lambda: second.client.request("GET", UNKNOWN).status_code == 404)


def test_a_server_saves_the_spool_of_one_that_stopped_in_its_home(start, upstream, postgresql):
    url = postgresql.new_database()
    first, second = (
        start("home", "serve --no-worker", upstreams=upstream.settings, database_url=url).wait() for _ in "ab"
    )
    second.client.pipeline()
    ids = [call(second)]
    postgresql.crash()
    ids.append(call(second, "Saffron heron"))
    eventually(lambda: b"Saffron heron" in spooled(second))
    assert second.stop(signal.SIGTERM) == 0
    postgresql.start()
    eventually(lambda: first.client.request("GET", f"/api/loop/traces/{ids[1]}").ok)
    assert listed(first.client) == ids[::-1]


def test_what_was_changed_just_before_an_outage_holds_during_it(serve, upstream, postgresql):
    server = serve(upstreams=upstream.settings, database_url=postgresql.new_database())
    for name in ("Support", "Private"):
        server.pipeline(name)
    server.call("PUT", "/api/loop/configs/private", {"enabled": False})
    revoked = with_key(server, "inference")
    server.call("DELETE", f"/api/keys/{revoked.key_id}")

    postgresql.crash()
    replies = [chat(server, "support"), chat(server, "private"), chat(revoked, "support")]
    postgresql.start()
    assert [reply.status_code for reply in replies] == [200, 200, 401]
    assert ["X-Loop-Sample-Id" in reply.headers for reply in replies] == [True, False, False]
    eventually(lambda: listed(server) == [replies[0].headers["X-Loop-Sample-Id"]])


def test_a_source_that_another_server_switched_off_stays_off_in_an_outage(serve, upstream, postgresql):
    url = postgresql.new_database()
    server = serve(upstreams=upstream.settings, database_url=url, background=True)
    server.pipeline()
    assert "X-Loop-Sample-Id" in chat(server, "support").headers
    db = server.installation.db
    with closing(schema.connect(server.home, url)) as other, other.writing() as conn:
        workspace_id = workspaces.ensure(conn, workspaces.DEFAULT)
        sources.change(conn, workspace_id, "support", "another server", enabled=False)
    # Asking through the gateway would itself read the sources again.
    eventually(lambda: not db._cache["sources", workspace_id].value[0]["support"].enabled)

    postgresql.crash()
    reply = chat(server, "support")
    postgresql.start()
    assert reply.ok and "X-Loop-Sample-Id" not in reply.headers


def test_the_first_call_to_a_pipeline_that_another_server_made_is_saved(serve, upstream, monkeypatch):
    monkeypatch.setattr(database, "CACHE_SECONDS", 3600)
    server = serve(upstreams=upstream.settings)
    # Another server's write is one that this process does not count as a change.
    with monkeypatch.context() as patch:
        patch.setattr(table_usage, "written_by", lambda _: set())
        server.pipeline()
    sample_id = chat(server, "support").headers["X-Loop-Sample-Id"]
    eventually(lambda: listed(server) == [sample_id])
