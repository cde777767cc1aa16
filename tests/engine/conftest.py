import pytest
import torch

from tests.support.tiny_model import make_tiny_model
from tuneloop.base.settings import EngineSettings, Settings
from tuneloop.engine.decoder.adapter import Adapter
from tuneloop.engine.hardware import Hardware
from tuneloop.models.catalogue import DEFAULT_MODEL, Catalogue
from tuneloop.models.renderer import renderer_for


@pytest.fixture(scope="session")
def tiny(tmp_path_factory):
    return make_tiny_model(tmp_path_factory.mktemp("tiny"))


@pytest.fixture(scope="session")
def real():
    return Catalogue(Settings()).pin(DEFAULT_MODEL)


@pytest.fixture(scope="session")
def cpu():
    # With one thread, a busy machine slows these tests only in proportion.
    return Hardware.choose(EngineSettings(device="cpu", precision="fp32", threads=1))


@pytest.fixture
def random_adapter(tmp_path):
    """Saves an adapter that changes the model's answers, and gives its folder."""

    def make(base, seed=0, size=0.05):
        adapter = Adapter.initialize(renderer_for(base).architecture, 4, 8, seed)
        adapter.flat.normal_(0, size, generator=torch.Generator().manual_seed(seed))
        adapter.save(tmp_path / f"adapter{seed}", base)
        return str(tmp_path / f"adapter{seed}")

    return make
