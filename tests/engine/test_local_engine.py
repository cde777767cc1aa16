import asyncio
import subprocess
import sys
from contextlib import aclosing, closing
from dataclasses import replace

import psutil
import pytest

from tests.engine.chats import COLOURS, ask, colour_rows
from tests.engine.processes import children, have_ended
from tests.support.waiting import eventually
from tuneloop.backends.local_engine import LocalEngine
from tuneloop.base.errors import RequestError
from tuneloop.base.settings import EngineSettings
from tuneloop.models.interface import Interrupted, Recipe, Sampling, TrainingJob, Weights
from tuneloop.prompts.conversation import Prompt

pytestmark = pytest.mark.slow

SETTINGS = EngineSettings(device="cpu", precision="fp32", threads=1, max_batch=2, max_queue=1)
SHORT = Sampling(max_tokens=8)
# Its grammar does not let it end before the context does.
ENDLESS = ask("?", response_format={"type": "json_schema", "json_schema": {"schema": {"const": "7" * 600}}})


@pytest.fixture(scope="module")
def engine():
    with closing(LocalEngine(SETTINGS)) as engine:
        yield engine


@pytest.fixture
def job(tiny, tmp_path):
    rows = colour_rows(51)
    return TrainingJob(Weights(tiny), rows[:48], rows[48:], Recipe(15, 1e-2, 8, 16, 0), tmp_path / "c", tmp_path / "a")


async def drained(stream):
    return [event async for event in stream]


def refusal_of(engine, weights, prompt):
    with pytest.raises(RequestError) as refused:
        asyncio.run(anext(engine.stream(weights, prompt, SHORT)))
    return refused.value


def test_what_was_trained_is_answered_and_streamed(engine, job):
    steps = []
    trained = engine.train(job, steps.append, lambda: True)
    assert trained.steps == steps
    assert not children("train")

    weights = Weights(job.start.base, str(job.output))
    prompts = [ask(f"{number} {thing}") for number in (60, 71) for thing in COLOURS]
    too_long, *replies = engine.answer_all(weights, [ask("x" * 600), *prompts], SHORT, lambda: True)
    assert too_long.code == "CONTEXT_TOO_LONG"
    assert [(reply.answer.text, reply.finish) for reply in replies] == [(each, "end") for each in COLOURS.values()] * 2
    *pieces, reply = asyncio.run(drained(engine.stream(weights, prompts[0], SHORT)))
    assert "".join(pieces) == reply.answer.text == "blue"


def test_work_stops_when_told_to_and_a_training_has_a_low_priority(engine, job):
    niceness = []
    endless = replace(job, recipe=replace(job.recipe, epochs=1000))
    with pytest.raises(Interrupted):
        engine.train(endless, lambda _: niceness.append(children("train")[0].nice()), lambda: not niceness)
    assert niceness == [min(19, psutil.Process().nice() + 10)]
    assert not children("train")
    with pytest.raises(Interrupted):
        engine.answer_all(job.start, [ENDLESS] * 50, Sampling(), iter([True, False]).__next__)


def test_refusals_come_before_any_text(engine, tiny, tmp_path):
    too_long = refusal_of(engine, Weights(tiny), ask("x" * 600))
    assert (too_long.code, too_long.facts["context_tokens"]) == ("CONTEXT_TOO_LONG", 512)
    picture = Prompt([{"role": "user", "content": "", "omitted": ["image_url"]}])
    assert refusal_of(engine, Weights(tiny), picture).code == "UNSUPPORTED_PARAMETER"
    assert refusal_of(engine, Weights(tiny, str(tmp_path)), ask("?")).code == "WEIGHTS_DAMAGED"
    assert refusal_of(engine, Weights(tiny, rendering=99), ask("?")).code == "RENDERING_UNKNOWN"


def test_a_full_queue_is_refused_until_callers_hang_up(engine, tiny):
    async def crowd():
        streams = [engine.stream(Weights(tiny), ENDLESS, Sampling()) for _ in range(4)]
        firsts = [asyncio.ensure_future(anext(stream)) for stream in streams]
        with pytest.raises(RequestError) as refused:
            await firsts[3]
        for first, stream in zip(firsts[:3], streams, strict=False):
            await first
            await stream.aclose()
        return refused.value.code, await drained(engine.stream(Weights(tiny), ask("?"), SHORT))

    code, events = asyncio.run(crowd())
    assert (code, events[-1].completion_tokens) == ("ENGINE_BUSY", 8)


def test_a_crash_fails_the_calls_in_flight_and_the_next_call_starts_afresh(engine, tiny):
    async def crash():
        async with aclosing(engine.stream(Weights(tiny), ENDLESS, Sampling())) as stream:
            await anext(stream)
            children("serve")[-1].kill()
            await drained(stream)

    with pytest.raises(RequestError) as refused:
        asyncio.run(crash())
    assert refused.value.code == "ENGINE_FAULT"
    assert engine.answer_all(Weights(tiny), [ask("?")], SHORT, lambda: True)[0].completion_tokens == 8


def test_a_model_past_the_budget_is_refused_and_an_idle_process_ends(tiny):
    before = set(children("serve"))
    with closing(LocalEngine(SETTINGS.model_copy(update={"serving_memory_gb": 0.1, "idle_seconds": 0.5}))) as engine:
        refusal = refusal_of(engine, Weights(tiny), ask("?"))
        assert (refusal.code, refusal.facts["budget_gb"]) == ("NOT_ENOUGH_MEMORY", 0.1)
        assert not psutil.wait_procs(set(children("serve")) - before, timeout=30)[1]


PARENT = """
import sys, threading
from pathlib import Path
from tests.engine.chats import ask, colour_rows
from tuneloop.models.interface import *
from tuneloop.backends.local_engine import LocalEngine
from tuneloop.base.settings import EngineSettings

engine, weights, folder = LocalEngine(EngineSettings(threads=1)), Weights({base!r}), Path({folder!r})
assert engine.fits(weights.base, colour_rows(1)[0])
threading.Thread(target=engine.answer_all, args=[weights, [ask("?")], Sampling(2), lambda: True]).start()
job = TrainingJob(weights, colour_rows(8), [], Recipe(50_000, 1e-4, 4, 8, 0), folder, folder)
engine.train(job, lambda step: print(sys.modules.keys() & {{"torch", "transformers"}}, flush=True), lambda: True)
"""


def test_children_die_with_their_parent_which_never_imports_torch(tiny, tmp_path, pytestconfig):
    command = [sys.executable, "-c", PARENT.format(base=tiny, folder=str(tmp_path))]
    with subprocess.Popen(command, stdout=subprocess.PIPE, text=True, cwd=pytestconfig.rootpath) as parent:
        imported, orphans = parent.stdout.readline(), psutil.Process(parent.pid).children()
        parent.kill()
    assert (imported, len(orphans)) == ("set()\n", 2)
    assert eventually(lambda: have_ended(orphans), 10)


@pytest.mark.real_model
def test_entailment_keeps_the_order_of_its_pairs(engine):
    same, opposite = ("A dog sleeps on the old red sofa.", "A dog sleeps."), ("It is hot.", "It is cold.")
    found = engine.entailment([same, opposite] * 5)
    assert [each.entails > each.contradicts for each in found] == [True, False] * 5
