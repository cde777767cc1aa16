"""Real servers and workers, with the real engine on a tiny model."""

import signal
import threading
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing

import pytest
import requests
from hypothesis import given
from hypothesis import strategies as st

from benchmarks import services
from tests.support import databases
from tests.support.lessons import ask, lesson, teach, trainings
from tests.support.samples import capture, error_of, listed, with_key
from tests.support.tiny_model import make_tiny_model
from tests.support.upstream import Script
from tests.support.waiting import eventually
from tuneloop.base import home as homes
from tuneloop.store import processes, schema, tables

pytestmark = pytest.mark.slow


@pytest.fixture(scope="module")
def tiny(tmp_path_factory):
    return [{"id": "tiny", "path": make_tiny_model(tmp_path_factory.mktemp("model")).path}]


def test_a_frozen_workers_training_is_finished_once_by_another_and_reaches_every_server(start, tiny):
    s3 = databases.s3()
    shared = {"database_url": databases.postgresql().new_database(), "artifacts_url": s3.new_prefix()}
    shared |= s3.environment() | {"models": tiny}
    nodes = [start(home, "serve --no-worker", **shared) for home in "ab"]
    first, second = (node.wait().client for node in nodes)
    first.pipeline(model={"id": "tiny"})
    teach(first, lesson("cards", 70) + lesson("loans", 70))
    (warning,) = eventually(lambda: second.loop.get_pipeline("support")["warnings"])
    assert "No worker is running" in warning

    frozen = start("c", "worker", **shared)
    eventually(frozen.engines, 120)
    frozen.process.send_signal(signal.SIGSTOP)
    start("d", "worker", **shared)
    eventually(lambda: trainings(second)[0]["version"], 300)
    frozen.process.send_signal(signal.SIGCONT)
    eventually(lambda: "taken for dead" in frozen.log.read_text() and not frozen.engines())

    (training,) = trainings(first)
    states = [event["to_state"] for event in first.loop.get_training_run(training["run_id"])["timeline"]]
    assert states == ["built", "training", "training", "checkpoint_ready", "evaluating", "promoted"]
    assert [ask(client, "cards please").headers["X-Loop-Answered-By"] for client in (first, second)] == ["v1", "v1"]
    assert len({name.split("/")[1] for name in s3.names_under(shared["artifacts_url"])}) == 1

    app = with_key(first, "inference")
    eventually(lambda: second.request("GET", "/v1/models", key=app.key).ok, 10)
    first.call("DELETE", f"/api/keys/{app.key_id}")
    eventually(lambda: second.request("GET", "/v1/models", key=app.key).status_code == 401, 10)

    second.loop.delete_pipeline("support")
    assert s3.names_under(shared["artifacts_url"]) == []
    eventually(lambda: not [file for home in "abcd" for file in (first.home.parent / home).rglob("*.safetensors")])


def test_on_sqlite_a_worker_shares_the_servers_home(start, tiny):
    with pytest.raises(RuntimeError, match="no installation to work for"):
        start("home", "worker").wait()
    client = start("home", "serve --no-worker", models=tiny).wait().client
    worker = start("home", "worker", models=tiny)
    client.pipeline(model={"id": "tiny"})
    teach(client, lesson("cards", 70) + lesson("loans", 70))
    eventually(lambda: client.loop.get_pipeline("support")["live_version"], 300)
    assert client.loop.delete_trace(capture(client, "saffron heron"))["erased"]
    assert not client.holds("saffron heron")
    assert worker.stop(signal.SIGTERM) == 0
    assert client.call("GET", "/readyz")["checks"]["workers"] == "failing"


def test_servers_share_a_home_on_postgresql_but_not_a_database_without_its_weights(start):
    url = databases.postgresql().new_database()
    first, second = (start("home", "serve --no-worker", database_url=url).wait() for _ in range(2))
    with pytest.raises(RuntimeError, match="keeps its weights elsewhere"):
        start("elsewhere", "worker", database_url=url).wait()
    note = homes.read_address(first.home)
    assert first.stop(signal.SIGTERM) == 0
    eventually(lambda: second.client.request("GET", "/api/keys", key=note.key).status_code == 401)
    assert second.client.cli("keys", "list", "--home", first.home, TUNELOOP_API_KEY="").returncode == 0


def test_calls_are_answered_while_postgresql_is_down_and_saved_once_it_is_back(start, stack, upstream):
    databases.postgresql()
    postgresql = stack.enter_context(closing(services.PostgreSql(durable=False)))
    node = start("home", "serve", database_url=postgresql.new_database(), upstreams=upstream.settings).wait()
    client = node.client
    client.pipeline()

    def call():
        body = {"model": "teacher", "messages": [{"role": "user", "content": "Hello"}]}
        reply = client.request("POST", "/v1/chat/completions", body, headers={"X-Loop-Pipeline": "support"})
        assert reply.ok, reply.text
        return reply.headers.get("X-Loop-Sample-Id")

    before = call()
    postgresql.crash()
    during = [call(), call()]
    assert error_of(client.request("GET", "/api/loop/stats")) == (503, "DATABASE_UNAVAILABLE")
    assert [client.request("GET", path).status_code for path in ("/healthz", "/readyz")] == [200, 503]
    assert "tuneloop_database_up 0" in client.request("GET", "/metrics").text
    postgresql.start()
    called = sorted([before, *during, call()])
    eventually(lambda: sorted(listed(client)) == called)
    assert client.call("GET", "/readyz")["checks"]["database"] == "ok"
    postgresql.crash()
    assert node.stop(signal.SIGTERM) == 0
    assert "made-up-password" not in node.log.read_text()


def test_sigterm_lets_a_call_in_flight_finish_and_be_saved(start, upstream):
    node = start("home", "serve --no-worker", upstreams=upstream.settings).wait()
    node.client.pipeline()
    go_on = threading.Event()
    choices = b'{"choices": [{"message": {"content": "Done."}, "finish_reason": "stop"}]}'
    upstream.reset(Script([go_on, choices]))

    def refuses_connections():
        try:
            requests.get(f"{node.url}/healthz", timeout=30)
        except requests.ConnectionError:
            return True
        return False

    with ThreadPoolExecutor(1) as pool:
        call = pool.submit(node.client.loop.chat, "support", [{"role": "user", "content": "Hello"}], model="teacher")
        eventually(lambda: upstream.seen)
        node.process.terminate()
        eventually(refuses_connections)
        go_on.set()
        sample_id = call.result().sample_id
    assert node.process.wait(60) == 0
    node.stop()
    node.start()
    assert listed(node.wait().client) == [sample_id]


def test_a_read_that_hangs_is_waited_for_once_while_writes_go_on(tmp_path):
    release, loads = threading.Event(), []

    def load(conn):
        conn.execute(tables.repairs.select())
        loads.append(len(loads))
        return release.wait(60) if loads[1:] else "first"

    with closing(schema.open_database(tmp_path, databases.postgresql().new_database())) as db:
        db.cached("key", load)
        for number in range(5):
            with db.writing() as conn:
                conn.execute(tables.repairs.insert().values(name=str(number)))
            assert db.cached("key", load) == "first"
        assert len(loads) == 2
        release.set()
        eventually(lambda: db.cached("key", load) is True)


@given(st.lists(st.booleans(), max_size=60))
def test_a_process_is_given_up_only_after_missing_every_one_of_the_last_beats(beating):
    watch, process, beats, missed = processes.FailureDetector(), processes.Process("id", "host", False, True, ""), 0, 0
    watch.silent({process: beats})
    for beat in beating:
        beats, missed = beats + beat, 0 if beat else missed + 1
        assert bool(watch.silent({process: beats})) == (missed >= processes.MISSED_BEATS)
