"""A vLLM that is away, restarts or fails, callers that leave, and the settings."""

import asyncio
import logging
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace

import pytest

from tests.engine.chats import ask
from tests.support.scripted_engine import ScriptedEngine
from tests.support.vllm import Refused
from tests.support.waiting import eventually
from tests.vllm.calls import SKY, assert_same, refusal, streamed
from tuneloop.backends.engines import for_settings
from tuneloop.backends.local_engine import LocalEngine
from tuneloop.backends.vllm.engine import VllmEngine
from tuneloop.base import settings
from tuneloop.base.errors import Invalid, Unavailable
from tuneloop.base.settings import Settings, VllmServer
from tuneloop.models.interface import Interrupted, Sampling, Weights

pytestmark = pytest.mark.slow


@pytest.fixture
def ready(stand_in, connect, version):
    engine, weights = connect(stand_in), version()
    return engine, weights, streamed(engine, weights)


def test_a_restart_is_unreachable_while_it_lasts_and_unseen_afterwards(stand_in, ready):
    engine, weights, first = ready
    stand_in.stop()
    assert refusal(engine, weights).code == "ENGINE_UNREACHABLE"
    with pytest.raises(Unavailable) as refused:
        engine.answer_all(weights, [SKY, SKY], Sampling(), lambda: True)
    assert refused.value.code == "ENGINE_UNREACHABLE"
    stand_in.start()
    assert_same(streamed(engine, weights), first)
    assert stand_in.loads == stand_in.loads[:1] * 2


def test_an_answer_goes_on_where_a_restart_cut_it(stand_in, ready):
    engine, weights, first = ready

    def restart(request, number):
        if number == 3 and len(stand_in.loads) == 1:
            stand_in.adapters.clear()
            raise OSError

    stand_in.before_token = restart
    assert_same(streamed(engine, weights), first)
    assert stand_in.requests[-1]["max_tokens"] == 3


def test_vllms_shorter_context_holds(stand_in, ready):
    engine, weights, _ = ready
    stand_in.context = 100
    reply = streamed(engine, weights, ask("1" * 70), max_tokens=None)
    assert (reply.finish, reply.prompt_tokens + reply.completion_tokens) == ("length", 100)
    refused = refusal(engine, weights, ask("1" * 100))
    assert (refused.code, refused.facts["context_tokens"]) == ("CONTEXT_TOO_LONG", 100)


@pytest.mark.parametrize(
    ("status", "code"), [(400, "ENGINE_FAULT"), (500, "ENGINE_FAULT"), (503, "ENGINE_UNREACHABLE")]
)
def test_vllms_own_words_are_never_repeated(stand_in, ready, caplog, monkeypatch, status, code):
    def fail(*_):
        raise Refused(status, "a quoted prompt")

    caplog.set_level(logging.DEBUG)
    for moment in "before_token", "_chunks":  # Inside the stream, and in its place.
        monkeypatch.setattr(stand_in, moment, fail)
        refused = refusal(*ready[:2])
        assert (refused.code, "quoted" in refused.message + caplog.text) == (code, False)


def test_silence_is_unreachable(stand_in, connect, base):
    stand_in.before_token = lambda *_: time.sleep(1)
    assert refusal(connect(stand_in, timeout_seconds=0.2), Weights(base)).code == "ENGINE_UNREACHABLE"


@pytest.mark.parametrize("how", ["closing the stream", "keep_going", "closing the engine"])
def test_work_that_nobody_waits_for_is_stopped_in_vllm(stand_in, ready, how):
    engine, weights, _ = ready
    written, begun = [], threading.Event()

    def slowly(request, number):
        written.append(number)
        begun.set()
        time.sleep(0.05)

    async def leave():
        pieces = engine.stream(weights, SKY, Sampling(max_tokens=40))
        await anext(pieces)
        await pieces.aclose()

    assert streamed(engine, weights, max_tokens=40).completion_tokens == 40
    stand_in.before_token = slowly
    if how == "closing the stream":
        asyncio.run(leave())
    elif how == "keep_going":
        with pytest.raises(Interrupted):
            engine.answer_all(weights, [SKY], Sampling(max_tokens=40), lambda: not begun.is_set())
    else:
        with ThreadPoolExecutor() as pool:
            call = pool.submit(streamed, engine, weights, max_tokens=40)
            begun.wait(10)
            engine.close()
        assert call.exception().code == refusal(engine, weights).code == "ENGINE_FAULT"
        engine.unload(weights.adapter)
    eventually(lambda: not stand_in.running)
    assert 0 < len(written) < 40


def test_the_key_comes_from_its_variable(stand_in, connect, base, monkeypatch):
    stand_in.key = "secret"
    assert "set TUNELOOP_GPU_KEY" in refusal(connect(stand_in, api_key_env="TUNELOOP_GPU_KEY"), Weights(base)).message
    monkeypatch.setenv("TUNELOOP_GPU_KEY", "secret")
    engine = connect(stand_in, api_key_env="TUNELOOP_GPU_KEY", base_url=f"{stand_in.url}/v1/")
    assert streamed(engine, Weights(base)).completion_tokens == 6


def test_other_models_and_revisions_stay_local(stand_in, base):
    local = ScriptedEngine()
    engine = VllmEngine(local, [VllmServer(model=base.id.upper(), revision=base.revision, base_url=stand_in.url)])
    for other in Weights(replace(base, id="other")), Weights(replace(base, revision="older")):
        assert streamed(engine, other) == streamed(local, other)
        assert engine.answer_all(other, [SKY], Sampling(max_tokens=6), lambda: True) == [streamed(local, other)]
    assert not stand_in.requests
    assert streamed(engine, Weights(base)).completion_tokens == 6
    engine.close()


def test_the_fingerprint_follows_the_settings_and_asks_nobody(stand_in, connect):
    changes = [{}, {}, {"build": "fp8"}, {"model": "other"}, {"base_url": f"{stand_in.url}/second"}]
    prints = [connect(stand_in, **change).fingerprint() for change in changes]
    plain = for_settings(Settings())
    assert isinstance(plain, LocalEngine)
    assert (prints[0], len({*prints, plain.fingerprint()}), stand_in.connections) == (prints[1], 5, set())


@pytest.mark.parametrize(
    "folders",
    [
        'adapters_folder = "shared"',
        'adapters_folder_in_vllm = "/adapters"',
        'adapters_folder = "/shared"\nadapters_folder_in_vllm = "adapters"',
    ],
)
def test_folders_that_cannot_work_stop_the_start(tmp_path, folders):
    (tmp_path / settings.FILE_NAME).write_text(f'[[vllm]]\nmodel = "m"\nbase_url = "http://127.0.0.1"\n{folders}')
    with pytest.raises(Invalid, match=r"vllm\.0 is wrong.*folder"):
        settings.load(tmp_path)
