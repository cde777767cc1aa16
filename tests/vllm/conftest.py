"""`vllm` is the stand-in, or the real server that TEST_VLLM_URL names; see CONTRIBUTING.md."""

import os
from contextlib import ExitStack, closing
from itertools import count
from pathlib import Path
from types import SimpleNamespace

import pytest
import requests
import torch

from tests.support.tiny_model import make_tiny_model
from tests.support.vllm import StandIn
from tuneloop.backends.engines import for_settings
from tuneloop.backends.local_engine import LocalEngine
from tuneloop.base.ids import new_id
from tuneloop.base.settings import EngineSettings, Settings
from tuneloop.engine.decoder.adapter import Adapter
from tuneloop.models import files
from tuneloop.models.interface import Base, Weights
from tuneloop.models.renderer import renderer_for
from tuneloop.store import checksums

REAL = os.environ.get("TEST_VLLM_URL")
LOCAL = EngineSettings(device="cpu", precision="fp32", threads=1)


@pytest.fixture(scope="session")
def base(tmp_path_factory):
    if not REAL:
        return make_tiny_model(tmp_path_factory.mktemp("tiny"), head_dim=32)
    card = requests.get(f"{REAL}/v1/models").json()["data"][0]
    return Base(card["id"], files.fingerprint(Path(card["root"])), card["root"])


@pytest.fixture
def stand_in(base):
    server = StandIn(base)
    yield server
    server.stop()


@pytest.fixture
def vllm(request):
    return SimpleNamespace(url=REAL) if REAL else request.getfixturevalue("stand_in")


@pytest.fixture(scope="package")
def local():
    with closing(LocalEngine(LOCAL)) as engine:
        yield engine


@pytest.fixture
def connect(base):
    """Makes an engine, as one of tuneloop's processes would."""

    def make(server, **options):
        settings = Settings(engine=LOCAL, vllm=[{"model": base.id, "base_url": server.url} | options])
        return engines.enter_context(closing(for_settings(settings)))

    with ExitStack() as engines:
        yield make


@pytest.fixture
def version(base, tmp_path):
    """Makes weights with a random adapter, each different from the last."""
    seeds = count()

    def make(rank=8, size=0.05, sealed=True):
        folder, adapter = (
            tmp_path / new_id("run") / "adapter",
            Adapter.initialize(renderer_for(base).architecture, rank, 8, 0),
        )
        adapter.flat.normal_(0, size, generator=torch.Generator().manual_seed(next(seeds)))
        adapter.save(folder, base)
        if sealed:
            checksums.write(folder)
        return Weights(base, str(folder))

    return make
