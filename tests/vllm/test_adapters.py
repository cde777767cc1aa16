"""Loading and unloading, and what vLLM has to show first."""

import asyncio
import shutil
import time
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from pathlib import Path

import pytest
import requests
from tokenizers import Tokenizer, models

from tests.support.tiny_model import make_tiny_model
from tests.support.vllm import StandIn
from tests.support.waiting import eventually
from tests.vllm.calls import adapters_in, assert_same, refusal, streamed
from tuneloop.backends.vllm import backend, probes
from tuneloop.backends.vllm import engine as vllm_engine
from tuneloop.backends.vllm.client import Client, ModelCard
from tuneloop.base.errors import Unavailable
from tuneloop.base.settings import VllmServer
from tuneloop.models.interface import Base, Weights

pytestmark = pytest.mark.slow


def test_processes_share_one_copy_and_any_of_them_removes_it(vllm, connect, version, tmp_path):
    shared, weights, other = tmp_path / "shared", version(), version()
    one, two, three = (connect(vllm, adapters_folder=shared) for _ in range(3))
    streamed(one, other)
    before = adapters_in(vllm)
    elsewhere = tmp_path / "elsewhere" / Path(weights.adapter).relative_to(tmp_path)
    twin = replace(weights, adapter=str(shutil.copytree(weights.adapter, elsewhere)))
    with ThreadPoolExecutor() as pool:
        assert_same(*pool.map(streamed, [one, two], [weights, twin]))
    (name,) = adapters_in(vllm) - before
    assert sorted(file.name for file in (shared / name).iterdir()) == [
        "adapter_config.json",
        "adapter_model.safetensors",
    ]

    shutil.rmtree(weights.adapter)
    three.unload(weights.adapter)
    assert (adapters_in(vllm), len(list(shared.iterdir())), (shared / name).exists()) == (before, 1, False)
    assert refusal(one, weights).code == "MODEL_UNAVAILABLE"


def test_an_adapter_that_vllm_has_forgotten_is_loaded_again(vllm, connect, version):
    engine, weights, before = connect(vllm), version(), adapters_in(vllm)
    first = streamed(engine, weights)
    (name,) = adapters_in(vllm) - before
    requests.post(f"{vllm.url}/v1/unload_lora_adapter", json={"lora_name": name}).raise_for_status()
    assert_same(streamed(engine, weights), first)


def test_vllm_is_told_when_an_adapter_has_moved(vllm, connect, version, tmp_path):
    weights = version()
    first = streamed(connect(vllm), weights)
    assert_same(streamed(connect(vllm, adapters_folder=tmp_path / "shared"), weights), first)
    (copy,) = (tmp_path / "shared").iterdir()
    cards = requests.get(f"{vllm.url}/v1/models").json()["data"]
    assert [card["root"] for card in cards if card["id"] == copy.name] == [str(copy)]


def test_other_weights_of_one_training_get_another_name(vllm, connect, version):
    weights, other, before = version(), version(), adapters_in(vllm)
    first = streamed(connect(vllm), weights)
    shutil.copytree(other.adapter, weights.adapter, dirs_exist_ok=True)
    assert streamed(connect(vllm), weights).logprob != pytest.approx(first.logprob)
    assert len(adapters_in(vllm) - before) == 2


def test_adapters_that_cannot_be_served_are_refused(vllm, connect, version, tmp_path):
    engine, damaged = connect(vllm), version()
    with Path(damaged.adapter, "adapter_model.safetensors").open("ab") as file:
        file.write(b"\0")
    before = adapters_in(vllm)
    assert (refusal(engine, damaged).code, adapters_in(vllm)) == ("WEIGHTS_DAMAGED", before)
    assert "--max-lora-rank" in refusal(engine, version(rank=32)).message
    assert "changes nothing" in refusal(engine, version(size=0)).message
    unmounted = connect(vllm, adapters_folder=tmp_path / "shared", adapters_folder_in_vllm=str(tmp_path / "none"))
    assert "cannot read" in refusal(unmounted, version()).message
    (tmp_path / "file").touch()
    assert "no copy" in refusal(connect(vllm, adapters_folder=tmp_path / "file"), version()).message
    assert streamed(engine, version()).completion_tokens == 6


def test_the_shared_folder_may_have_another_path_in_vllm(stand_in, connect, version, tmp_path):
    stand_in.mounts["/adapters"] = tmp_path / "shared"
    streamed(connect(stand_in, adapters_folder=tmp_path / "shared", adapters_folder_in_vllm="/adapters"), version())
    assert [path for path, _ in stand_in.adapters.values()] == [f"/adapters/{stand_in.loads[0]}"]


@pytest.mark.parametrize(
    ("option", "value", "advice"),
    [
        ("name", "other/model", "serves other/model"),
        ("tokenizer", Tokenizer(models.BPE()), "tokenizer"),
        ("raw_logprobs", False, "--logprobs-mode"),
        ("takes_adapters", False, "VLLM_ALLOW_RUNTIME_LORA_UPDATING"),
        ("adapters_work", False, "changes nothing"),
        ("key", "secret", "api_key_env"),
    ],
)
def test_a_vllm_that_was_started_wrongly_takes_no_traffic_until_it_is_put_right(
    stand_in, connect, version, monkeypatch, caplog, option, value, advice
):
    monkeypatch.setattr(backend, "FAILURE_CACHE_SECONDS", 0)
    engine, weights, right = connect(stand_in), version(), getattr(stand_in, option)
    setattr(stand_in, option, value)
    refused = refusal(engine, weights)
    assert (refused.code, advice in refused.message, advice in caplog.text) == ("VLLM_MISCONFIGURED", True, True)
    stand_in.stop()
    setattr(stand_in, option, right)
    stand_in.start()
    assert streamed(engine, weights).completion_tokens == 6


def test_a_refusal_stands_for_a_while(stand_in, connect, version):
    engine, weights = connect(stand_in), version(size=0)
    refusal(engine, weights)
    stand_in.requests.clear()
    assert (refusal(engine, weights).code, stand_in.requests) == ("VLLM_MISCONFIGURED", [])


@pytest.mark.parametrize("source", ["org/small", "/models/ours", f"/hub/snapshots/{'a' * 40}"])
def test_the_source_of_a_hub_model_is_checked_where_vllm_tells_it(source):
    client, base = Client(VllmServer(model="Org/Small", base_url="http://127.0.0.1")), Base("Org/Small", "a" * 40)
    assert probes.find_base(client, base, {"org/small": ModelCard(source, 99)}) == ("org/small", 99)
    for wrong in ModelCard("org/large", 99), ModelCard(f"/hub/snapshots/{'b' * 40}", 99), ModelCard(source, None):
        with pytest.raises(Unavailable, match="serves"):
            probes.find_base(client, base, {"org/small": wrong})


def test_other_weights_under_the_right_name_differ_from_the_local_engine(vllm, local, base, version, tmp_path):
    impostor = StandIn(make_tiny_model(tmp_path / "other", head_dim=32, hidden_size=64))
    right, wrong = (
        vllm_engine.VllmEngine(local, [VllmServer(model=base.id, base_url=server.url, compare_with_local=True)])
        for server in (vllm, impostor)
    )
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(local, "close", lambda: None)  # Other tests use it.
        try:
            assert streamed(right, version()).completion_tokens == 6
            assert "differs from the local engine" in refusal(wrong, Weights(base)).message
        finally:
            for stop in right.close, wrong.close, impostor.stop:
                stop()


def test_unloading_neither_waits_for_a_silent_vllm_nor_gives_up(stand_in, connect, version, tmp_path, monkeypatch):
    monkeypatch.setattr(vllm_engine, "RETRY_SECONDS", 0.05)
    engine, weights = connect(stand_in, adapters_folder=tmp_path / "shared"), version()
    streamed(engine, weights)
    with monkeypatch.context() as patch:
        patch.setattr(stand_in, "models", lambda _: time.sleep(30))
        began = time.monotonic()
        engine.unload(weights.adapter)
        assert time.monotonic() - began < 10
        eventually(lambda: not any((tmp_path / "shared").iterdir()))
        assert stand_in.adapters
    eventually(lambda: not stand_in.adapters)


def test_an_adapter_that_a_late_call_brought_back_goes_again(stand_in, connect, version, tmp_path, monkeypatch):
    monkeypatch.setattr(vllm_engine, "RETRY_SECONDS", 0.05)
    engine, late = (connect(stand_in, adapters_folder=tmp_path / "shared") for _ in range(2))
    weights = version()
    streamed(late, weights)
    with monkeypatch.context() as patch:
        # The first pass finds nothing, as if the call had come just after it.
        patch.setattr(backend.Backend, "drop", lambda *_: patch.undo() or asyncio.sleep(0))
        shutil.rmtree(weights.adapter)
        engine.unload(weights.adapter)
    eventually(lambda: not stand_in.adapters and not any((tmp_path / "shared").iterdir()))
