"""Saving needs consent, never breaks a call, and counts what it loses."""

import threading
from concurrent.futures import ThreadPoolExecutor

import pytest

from tests.gateway.apis import CHAT, RESPONSES, both_ways
from tuneloop.gateway import write_queue
from tuneloop.samples import capture, sources


def said(text):
    return [{"role": "user", "content": text}]


def test_nothing_is_saved_without_consent(gateway):
    reply = gateway.post(CHAT, headers={"X-Loop-Pipeline": None})
    assert reply.ok and "X-Loop-Sample-Id" not in reply.headers
    assert (gateway.samples(), gateway.misses()) == ([], {})


def test_a_source_named_after_the_model_is_consent(gateway):
    with gateway.installation.db.writing() as conn:
        sources.change(conn, gateway.caller.workspace_id, "teacher-too", "a test", enabled=True)
    reply = gateway.post(CHAT, headers={"X-Loop-Pipeline": None}, model="teacher-too")
    assert gateway.sample(reply).source == "teacher-too"


@both_ways
def test_slugs_are_tidied_and_an_unknown_one_is_counted(gateway, streamed):
    typo = f"{gateway.slug}x"
    reply = gateway.post(CHAT, headers={"X-Loop-Pipeline": f"{gateway.slug.upper()} ,, {typo},{typo}"}, stream=streamed)
    assert [sample.id for sample in gateway.samples()] == [reply.headers["X-Loop-Sample-Id"]]
    assert (gateway.misses(), gateway.misses(typo)) == ({}, {"no_pipeline": 1})


def test_an_unknown_slug_is_redacted_and_bounded(gateway):
    gateway.post(CHAT, headers={"X-Loop-Pipeline": ",".join(["pat@example.org", "y" * 999, *map(str, range(99))])})
    assert gateway.misses("[redacted:email]") == gateway.misses("y" * 64) == gateway.misses("13") == {"no_pipeline": 1}
    assert gateway.misses("14") == {}


@pytest.mark.parametrize("header", ["X-Loop-Request-Id", "Idempotency-Key"])
def test_a_repeated_request_is_one_sample(gateway, header):
    headers = {header: "r" * 300, "X-Loop-Conversation-Id": "chat-7"}
    first, again = gateway.post(CHAT, headers=headers), gateway.post(CHAT, headers=headers)
    assert first.headers["X-Loop-Sample-Id"] == again.headers["X-Loop-Sample-Id"]
    assert [sample.conversation_id for sample in gateway.samples()] == ["chat-7"]


def test_a_prompt_that_the_provider_holds_part_of_is_no_sample(gateway):
    reply = gateway.post(RESPONSES, previous_response_id="r0", stream=True)
    assert reply.ok and "X-Loop-Sample-Id" not in reply.headers
    assert (gateway.samples(), gateway.misses()) == ([], {"incomplete": 1})


@both_ways
def test_too_large_a_prompt_or_answer_is_counted(gateway, streamed):
    huge = "x" * (capture.MAX_SAMPLE_BYTES + 1)
    assert gateway.post(CHAT, messages=said(huge), stream=streamed).ok
    gateway.upstream.answer = huge
    assert huge in gateway.post(CHAT, stream=streamed).text
    assert (gateway.samples(), gateway.misses()) == ([], {"too_large": 2})


def test_other_calls_go_on_while_a_large_sample_is_redacted(gateway, monkeypatch):
    prepare, begun, finish = capture.prepare, threading.Event(), threading.Event()

    def slow_for_large(redactor, secret, new):
        if len(new.prompt.question) > 1000:
            begun.set()
            assert finish.wait(10)
        return prepare(redactor, secret, new)

    monkeypatch.setattr(capture, "prepare", slow_for_large)
    with ThreadPoolExecutor(1) as pool:
        large = pool.submit(gateway.post, CHAT, messages=said("x " * 50_000 + "pat@example.org"))
        assert begun.wait(10) and gateway.sample(gateway.post(CHAT))
        finish.set()
    assert gateway.sample(large.result()).prompt.question.endswith("[redacted:email]")


def test_counts_in_memory_are_bounded(gateway, monkeypatch):
    monkeypatch.setattr(write_queue, "MAX_UNWRITTEN_SLUGS", 1)
    gateway.post(CHAT, headers={"X-Loop-Pipeline": "stray-a,stray-b,stray-c"})
    assert (gateway.misses("stray-a"), gateway.misses("(others)")) == ({"no_pipeline": 1}, {"no_pipeline": 2})
