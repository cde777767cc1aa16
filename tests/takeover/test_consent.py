"""A pipeline's source holds for every way in but an import."""

import pytest

from tests.console.visiting import Session
from tests.support.lessons import ask, user
from tests.support.samples import capture, everything_stored, listed
from tests.takeover.conftest import TAKEOVER

pytestmark = pytest.mark.slow

SOURCE = "/api/loop/configs/support"


def call(server, text, model="paid", pipelines=None):
    body = {"model": model, "messages": user(text)}
    reply = server.request("POST", "/v1/chat/completions", body, headers={"X-Loop-Pipeline": pipelines})
    assert reply.ok, reply.text
    return reply.headers.get("X-Loop-Sample-Id")


def in_playground(server, text):
    Session(server).post("/pipelines/support/playground", question=text, left="loop-support", right="v0")


WAYS_IN = {
    "header": lambda server, text: call(server, text, pipelines="support"),
    "model's name": lambda server, text: call(server, text, "loop-support"),
    "capture": capture,
    "playground": in_playground,
}


@pytest.mark.parametrize("way", WAYS_IN)
def test_off_and_the_sample_rate_hold(app, way):
    server, send = app.server, WAYS_IN[way]
    server.pipeline(takeover=TAKEOVER)
    server.loop.set_config("paid", enabled=True, tags=["support"])
    for setting in ({"enabled": False}, {"enabled": True, "sample_rate": 0}):
        server.call("PUT", SOURCE, setting)
        assert send(server, "saffron heron") is None
    assert not listed(server) + server.holds("saffron heron")
    server.call("PUT", SOURCE, {"sample_rate": 0.1})
    for number in range(40):
        send(server, f"question {number}")
    assert 1 <= len(listed(server)) <= 10
    assert not everything_stored(server)["missed_calls"]


def test_another_source_keeps_its_sample_but_cannot_put_it_into_a_pipeline_that_is_off(app):
    server = app.server
    server.pipeline(), server.pipeline("Sales")
    server.loop.set_config("paid", enabled=True, tags=["support"])
    server.loop.set_config("desk", enabled=True)
    server.call("PUT", SOURCE, {"enabled": False})
    kept = [call(server, "one", pipelines="support,sales"), call(server, "two")]
    kept.append(capture(server, source="desk", labels=["Support"]))
    imported = server.loop.import_into_pipeline("support", [{"question": "Why?", "answer": "So."}])["trace_ids"]
    assert set(listed(server)) == {*kept, *imported} and listed(server, label="support") == imported
    assert "is off" in server.loop.get_pipeline("support")["warnings"][0]


def test_a_source_named_after_a_pipelines_model_does_not_overrule_it(app):
    server = app.go_live().server
    server.call("PUT", "/api/loop/pipelines/support", {"takeover": None})
    server.loop.set_config("loop-support", enabled=True)
    assert call(server, "easy one", "loop-support")
    server.call("PUT", SOURCE, {"enabled": False})
    assert call(server, "easy two", "loop-support") is None


def test_a_new_pipeline_does_not_undo_an_off(server):
    server.loop.set_config("support", enabled=False)
    server.call("PUT", "/api/loop/configs/sales", {"retention_days": 90})
    server.pipeline(), server.pipeline("Sales")
    assert [server.loop.get_config(name)["enabled"] for name in ("support", "sales")] == [False, True]


@pytest.mark.parametrize("mode", ["guarded", "full"])
@pytest.mark.parametrize("setting", [{"enabled": False}, {"sample_rate": 0}])
def test_a_takeover_that_can_save_no_audits_keeps_no_calls_and_says_so(app, mode, setting):
    server = app.go_live(mode=mode).server
    server.call("PUT", SOURCE, setting)
    assert app.call("easy") == ("paid", "about_easy")
    status = app.status()
    assert (status["calls"]["source_off"], status["expected_share"]) == (1, 0)
    pages = [Session(server).get(f"/pipelines/support{tab}") for tab in ("", "/takeover")]
    for said in (status["reason"], *pages, str(server.loop.get_pipeline("support")["warnings"])):
        assert "keeps no calls" in said
    server.call("PUT", SOURCE, {"enabled": True, "sample_rate": 1})
    assert app.call("easy")[0] == "v1"


def test_under_a_sample_rate_every_call_is_counted_and_every_audit_is_saved(app):
    server = app.go_live().server
    server.call("PUT", SOURCE, {"sample_rate": 0.25})
    before = app.status()
    app.audit_all(True)
    saved = sum("X-Loop-Sample-Id" in ask(server, f"easy again {number}").headers for number in range(40))
    after = app.status()
    assert 0 < saved == after["audits"] - before["audits"] == after["calls"]["audit"] - before["calls"]["audit"] < 20
    assert after["calls"]["kept"] == 40 - saved
