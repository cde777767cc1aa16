import pytest

from tests.support.tiny_encoder import make_tiny_encoder


@pytest.fixture(scope="session")
def tiny(tmp_path_factory):
    return make_tiny_encoder(tmp_path_factory.mktemp("tiny-encoder"))
