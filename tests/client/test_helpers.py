"""Paging, importing, waiting, chatting and errors."""

import pickle
from datetime import date
from decimal import Decimal

import pytest

import tuneloop_client as errors
from tests.support.lessons import lesson, row, teach
from tests.support.samples import capture, with_key
from tuneloop.base.errors import Unavailable
from tuneloop.models.catalogue import DEFAULT_MODEL
from tuneloop.prompts.conversation import Answer, tool_call
from tuneloop_client import Tuneloop, imports, listing


@pytest.fixture
def server(server):
    server.pipeline()
    return server


def raised(kind, call, *args, **kwargs):
    with pytest.raises(kind) as caught:
        call(*args, **kwargs)
    return caught.value


@pytest.mark.slow
def test_a_loop_sees_each_sample_once_though_it_reviews_them_and_more_arrive(client, server, proxy, monkeypatch):
    monkeypatch.setattr(listing, "PAGE_SIZE", 4)
    before, seen = client.import_rows(lesson("cards", 23), pipeline="support").sample_ids, []
    unreviewed = client.samples.list(feedback="unreviewed")
    assert (len(proxy.requests), len(unreviewed.page(limit=5, offset=20)["traces"])) == (1, 3)
    for sample in unreviewed:
        seen.append(sample["id"])
        if len(seen) % 3:
            client.feedback.good(sample["id"])
        if len(seen) in (2, 3, 4, 13):
            capture(server, f"New {len(seen)}")
    assert set(before) <= set(seen) and len(seen) == len(set(seen))


def test_an_import_is_cut_by_rows_and_by_bytes_and_numbers_its_refusals_throughout(client, monkeypatch):
    monkeypatch.setattr(imports, "BATCH_ROWS", 10)
    monkeypatch.setattr(imports, "BATCH_BYTES", 5000)
    odd = {"question": "When\u2028and \ud800?", "answer": "Soon", "day": date(2026, 1, 2), "price": Decimal("1.10")}
    rows, told = [*lesson("cards", 12), row("Long", "so " * 2000), {"colour": "red"}, odd], []
    result = client.import_rows(iter(rows), pipeline="support", on_progress=lambda so_far: told.append(so_far.rows))
    assert (told, result.imported, [one["row"] for one in result.refused]) == ([10, 12, 13, 15], 14, [14])
    exported = client.datasets.export(client.datasets.create("All", tags=["support"])["id"])
    assert "When\u2028and \ufffd?" in [one["messages"][0]["content"] for one in exported]
    assert client.import_rows([], pipeline="support").rows == 0


def test_rows_with_ids_of_their_own_come_again_in_any_order(client):
    rows = [one | {"id": number} for number, one in enumerate(lesson("cards", 5))]
    for some in (rows[:3], rows[::-1]):
        result = client.import_rows(some, pipeline="support", row_id=lambda one: one["id"])
    assert (result.imported, result.already_present) == (2, 3)


@pytest.mark.slow
def test_wait_reports_each_change_outlasts_an_outage_and_returns_the_end(client, server, proxy):
    told, steps = [], ["train", "test", "decide"]
    teach(server, lesson("cards", 100))
    assert "enough to train" in str(raised(TimeoutError, client.pipelines.wait, "support", timeout=0.05))
    (running,) = server.start_trainings()
    assert "Waiting to start" in str(raised(errors.WaitTimeout, client.trainings.wait, running.id, timeout=0))

    def go_on(progress):
        told.append(str(progress))
        proxy.faults = [503] * 6
        if steps:
            server.step(running, steps.pop(0))

    ended = client.pipelines.wait("support", on_progress=go_on, interval=0, timeout=60)
    assert (told[0], told[-1], len(set(told))) == ("#1: Waiting to start", "#1: Went live as v1", 4)
    proxy.faults = []
    assert ended["run"]["version_no"] == client.pipelines.wait("support")["run"]["version_no"] == 1


@pytest.mark.slow
def test_wait_does_not_wait_for_what_will_not_come(client, server):
    short = raised(errors.Unprocessable, client.pipelines.wait, "support")
    assert (short.code, short.facts) == ("NOT_ENOUGH_SAMPLES", {"have": 0, "need": 70})
    teach(server, lesson("cards", 100))
    client.pipelines.edit("support", enabled=False, policy="manual")
    assert raised(errors.Conflict, client.pipelines.wait, "support").code == "RULE_PAUSED"
    client.pipelines.edit("support", enabled=True)
    server.work()
    assert client.pipelines.wait("support")["promotion"]["outcome"] == "waiting_for_review"


def test_an_apps_key_chats_and_gives_feedback(connect, server):
    app = connect(server.url, with_key(server, "inference").key)
    server.engine.script = lambda weights, prompt: Answer("Grüße\u2028aus Köln")
    asked = {"pipeline": "support", "model": DEFAULT_MODEL}
    pieces = list(app.chat_stream("Hi", **asked))
    assert "".join(piece.text for piece in pieces) == "Grüße\u2028aus Köln"
    assert app.feedback.good(pieces[0].sample_id)["verdict"] == "accepted"

    server.engine.script = lambda weights, prompt: Answer(tool_calls=[tool_call("track", {}, "c1")])
    reply = app.chat("Hi", **asked, tools=[{"type": "function", "function": {"name": "track"}}], request_id="r1")
    assert (reply.text, reply.tool_calls[0]["function"]["name"], reply.answered_by) == ("", "track", DEFAULT_MODEL)
    assert server.loop.get_trace(reply.sample_id)["request_id"] == "r1"
    for unsaved in (app.chat("Hi", **asked, save=False), app.chat("Hi", **asked | {"pipeline": "typo"})):
        assert unsaved.saved_as is None and raised(errors.Invalid, getattr, unsaved, "sample_id").code == "NOT_SAVED"

    server.engine.script = lambda weights, prompt: Unavailable("It broke.", "ENGINE_FAULT")
    assert raised(errors.Unavailable, list, app.chat_stream("Hi", **asked)).code == "ENGINE_FAULT"


@pytest.mark.slow
def test_a_refusal_has_its_kind_and_the_servers_code_and_sentence(client, connect, server):
    wrong, app = connect(server.url, "wrong"), connect(server.url, with_key(server, "inference").key)
    for kind, code, call in (
        (errors.Unauthenticated, "UNAUTHORIZED", wrong.stats),
        (errors.Forbidden, "INSUFFICIENT_SCOPE", app.stats),
        (errors.NotFound, "MODEL_NOT_FOUND", lambda: app.chat("Hi", pipeline="support")),
        (errors.Invalid, "INVALID_REQUEST", lambda: client.pipelines.edit("support", colour="red")),
        (errors.Conflict, "PIPELINE_NAME_TAKEN", lambda: client.pipelines.create("Support", DEFAULT_MODEL)),
        (errors.TooLarge, "TOO_LARGE", lambda: client.samples.capture("support", "x" * 2**20)),
        (errors.Unprocessable, "NOT_ENOUGH_SAMPLES", lambda: client.pipelines.train_now("support")),
    ):
        error = raised(kind, call)
        assert error.code == code
    said = server.request("POST", "/api/loop/pipelines/support/run").json()
    error = pickle.loads(pickle.dumps(error))
    assert (str(error), error.status, error.facts) == (said.pop("error")["message"], 422, said)


@pytest.mark.slow
def test_a_name_stays_one_part_of_the_path(client, proxy):
    for name in ("a/../b", "..", ".", "50% ?#&+é", "%2F"):
        assert client.sources.set(name, enabled=True)["deployment_id"] == name
    for odd in ("..", "support?x", "support#", "%73upport"):
        raised(errors.NotFound, client.pipelines.delete, odd)
    proxy.requests = []
    for odd in ("support/benchmarks/b", "", None):
        raised(errors.Invalid, client.pipelines.delete, odd)
    assert proxy.requests == []


def test_bad_input_is_refused_before_anything_is_sent(client, proxy):
    for words, call in (
        ("Row 2", lambda: client.import_rows([row("a", "b"), {"answer": float("nan")}], source="file")),
        ("tuneloop import", lambda: client.import_rows("tickets.csv", source="file")),
        ("Name the pipeline", lambda: client.import_rows([])),
        ("holds a set", lambda: client.feedback.good("smp_1", tags={"a"})),
        ("one line", lambda: client.chat("Hi", pipeline="a\r\nX-Other: b")),
        ("chat_stream", lambda: client.chat("Hi", pipeline="support", stream=True)),
        ("too long", lambda: client.samples.list(search="x" * 10**5).first()),
    ):
        assert words in str(raised(errors.Invalid, call))
    raised(TypeError, client.samples.capture, "support", "Hi", labels=["a"])
    raised(TypeError, Tuneloop(proxy.url, "key").samples.list().__bool__)
    raised(TypeError, client.tests.questions, "rep_1", q="a")
    assert proxy.requests == []


def test_the_address_and_key_come_from_the_environment_and_loopback_skips_a_proxy(connect, server, proxy, monkeypatch):
    monkeypatch.setenv("TUNELOOP_URL", server.url + "/")
    assert "Set TUNELOOP_API_KEY" in str(raised(errors.Unauthenticated, connect))
    monkeypatch.setenv("TUNELOOP_API_KEY", server.key + "\n")
    for name, value in (("http_proxy", proxy.url), ("no_proxy", ""), ("NO_PROXY", "")):
        monkeypatch.setenv(name, value)
    assert connect().stats()["traces"] == 0 and proxy.requests == []
    for url, key in (("127.0.0.1:1", "k"), ("http://127.0.0.1:port", "k"), ("http://:1", "k"), (server.url, "a\nb")):
        assert "TUNELOOP_URL must" in str(raised(errors.Invalid, connect, url, key))
