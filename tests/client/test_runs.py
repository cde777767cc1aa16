"""Working an outside run, waiting for a run, and the place of a fault."""

import json

import pytest

from tests.support.lessons import lesson, teach
from tuneloop.models.catalogue import DEFAULT_MODEL
from tuneloop.operations import background_tasks
from tuneloop.prompts.conversation import Answer
from tuneloop_client import Invalid, Tuneloop, Unprocessable, WaitTimeout

MARKS = '{"reason": "Warm.", "tone": 9}'


@pytest.fixture
def client(client, server):
    server.pipeline()
    teach(server, lesson("cards", 22))
    client.rubrics.create("Tone", {"tone": "It is kind."}, model=DEFAULT_MODEL)
    return client


@pytest.mark.slow
def test_a_run_is_worked_through_a_fault_and_a_stop_and_no_reply_is_asked_for_twice(client, server):
    run = client.runs.score("Tone", samples={"pipeline": "support"}, outside=True)["id"]
    replies, asked, told = [MARKS, TimeoutError(), None, "No marks.", *[MARKS] * 21], [], []

    def judge(messages):
        asked.append(json.loads(messages[-1]["content"])["conversation"]["messages"][-1]["content"])
        if len(asked) == 5:
            server.call("POST", f"/api/loop/runs/{run}/stop")
        if isinstance(reply := replies.pop(0), Exception):
            raise reply
        return reply

    with pytest.raises(TimeoutError):
        client.runs.work_with(run, judge)
    for _ in range(2):
        stopped = client.runs.work_with(run, judge, on_progress=told.append)
        assert (stopped["status"], stopped["done"], stopped["failed"]) == ("stopped", 2, 2)
    assert [(one.done, one.failed, one.of) for one in told] == [(1, 1, 22), (1, 2, 22), (2, 2, 22)]
    client.runs.resume(run)
    ended = client.runs.work_with(run, judge)
    assert (ended["status"], ended["passed"], replies, len(set(asked))) == ("done", 22, [], 22)


def test_only_the_async_client_takes_an_async_judge(client):
    async def judge(messages):
        return MARKS

    run = client.runs.score("Tone", samples={"limit": 2}, outside=True)["id"]
    with pytest.raises(Invalid, match="judge returned a dict"):
        client.runs.work_with(run, lambda messages: {"tone": 9})
    if isinstance(client, Tuneloop):
        with pytest.raises(Invalid, match="Use AsyncTuneloop"):
            client.runs.work_with(run, judge)
    else:
        assert client.runs.work_with(run, judge)["passed"] == 2


@pytest.mark.slow
def test_wait_follows_a_run_to_its_end(client, server):
    server.engine.script = lambda weights, prompt: Answer(MARKS)
    run, told = client.runs.score("Tone", samples={"limit": 3})["id"], []
    with pytest.raises(WaitTimeout, match=r"0 of 3 samples are done\.$"):
        client.runs.wait(run, timeout=0)

    def go_on(progress):
        told.append(str(progress))
        background_tasks.work_on_runs(server.installation)

    assert client.runs.wait(run, on_progress=go_on, interval=0, timeout=60)["passed"] == 3
    assert told == ["0 of 3 samples are done.", "3 of 3 samples are done."]


@pytest.mark.slow
def test_a_fault_says_where_it_is(client):
    run = client.runs.score("Tone", outside=True)["id"]
    for place, act in {
        "rule.pattern": lambda: client.graders.create("Open", {"kind": "pattern", "pattern": "(a"}),
        "dimensions.1.key": lambda: client.rubrics.edit("Tone", dimensions={"tone": "Kind.", "two words": "No."}),
        "verdicts.0": lambda: client.runs.post_verdicts(run, [{"item_id": 1}]),
    }.items():
        with pytest.raises(Unprocessable) as caught:
            act()
        assert caught.value.place == place
    for act in (lambda: client.runs.score(samples=["smp_1"]), lambda: client.rubrics.create("List", ["tone"])):
        with pytest.raises(Invalid, match="takes a dict") as caught:
            act()
        assert caught.value.place is None
