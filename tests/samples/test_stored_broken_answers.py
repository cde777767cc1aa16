"""A broken answer that is stored all the same is never taught as right."""

import pytest

from tests.support.lessons import row, state_of, user
from tests.support.samples import capture, listed
from tuneloop.operations import repairs
from tuneloop.prompts.conversation import tool_call
from tuneloop.samples import actions, feedback, records
from tuneloop.samples import capture as capturing
from tuneloop.store import tables


def training_file(server, method):
    dataset = server.loop.create_dataset(f"For {method}")["id"]
    return server.request("GET", f"/api/loop/datasets/{dataset}/export?format={method}").text


@pytest.mark.slow
@pytest.mark.parametrize("method", ["sft", "kto"])
def test_one_that_was_kept_as_bad_and_then_marked_good_is_left_out_until_corrected(server, method):
    server.pipeline(enabled=False, training={"method": method})
    cut = {"completion": "Turn the", "finish_reason": "length"}
    captured = capture(server, "Which way?", **cut, feedback={"verdict": "bad"})
    server.loop.import_rows("support", [{"prompt": user("And now?"), **cut, "label": "bad"}], labels=["support"])
    (imported,) = set(listed(server)) - {captured}
    for sample_id in (captured, imported):
        assert state_of(server, sample_id)["state"] == {"sft": "left_out", "kto": "waiting"}[method]
        server.loop.upvote(sample_id)
        state = state_of(server, sample_id)
        assert state["state"] == "left_out" and "cut short" in state["reason"]
    assert training_file(server, method) == ""
    server.loop.correct(captured, "Turn the corner.")
    assert state_of(server, captured)["state"] == "waiting"


def test_a_benchmark_does_not_take_one_for_a_right_answer(server):
    server.pipeline(enabled=False)
    server.loop.import_rows("exam", [row(f"Question {number}?", "Yes.", label="good") for number in range(20)])
    cut = capture(server, completion="Turn the", finish_reason="length", feedback={"verdict": "bad"})
    server.loop.upvote(cut)
    reply = server.request("POST", "/api/loop/benchmarks", {"name": "Exam", "source": {"trace_ids": listed(server)}})
    assert "BENCHMARK_ROW_HAS_NO_ANSWER" in reply.text and cut in reply.text


def test_those_of_the_first_release_are_found_and_their_reasoning_is_not_taught(server, monkeypatch):
    server.pipeline(enabled=False)
    good = {"feedback": {"verdict": "good"}}
    with monkeypatch.context() as patch:
        patch.setattr(actions, "why_broken", lambda *_: None)
        for module in (capturing, feedback):
            patch.setattr(module, "without_reasoning", lambda answer: answer)
        cut = capture(server, "One?", completion="", tool_calls=[tool_call("weather", '{"city":"Os', "a")], **good)
        musing = capture(server, "Two?", completion="<think>They ask", **good)
        thought = "<thinking>Not bob@b.org.</thinking>\nWrite to ann@a.org."
        wrapped = capture(server, "Is it ann@a.org?", completion=thought, **good)
        corrected = capture(server, "Four?", feedback={"verdict": "corrected", "correction": "<think>They ask"})
    with server.installation.db.writing() as conn:
        conn.execute(tables.feedback.update().values(given_by=None))
        conn.execute(tables.repairs.insert().values(name="broken_answers"))
    repairs.run(server.installation)
    states = [state_of(server, one)["state"] for one in (cut, musing, corrected, wrapped)]
    assert states == ["left_out", "left_out", "left_out", "waiting"]
    with server.installation.db.reading() as conn:
        taught = records.by_ids(conn, [wrapped])[wrapped].reviewed()
    address = taught.prompt.messages[0]["content"].removeprefix("Is it ").removesuffix("?")
    assert taught.answer.text == f"Write to {address}."
    written = training_file(server, "sft")
    assert len(written.splitlines()) == 1 and "think" not in written
