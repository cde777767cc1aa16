import pytest


@pytest.fixture
def server(serve):
    """With the source `support` switched on."""
    server = serve()
    server.loop.set_config("support", enabled=True)
    return server
