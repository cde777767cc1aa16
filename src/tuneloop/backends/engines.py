"""Chooses the engine that an installation's settings ask for."""

from tuneloop.backends.local_engine import LocalEngine
from tuneloop.base.settings import Settings
from tuneloop.models.interface import Engine


def for_settings(settings: Settings) -> Engine:
    local = LocalEngine(settings.engine)
    if not settings.vllm:
        return local
    # It brings numpy and llguidance, which would slow every other start.
    from tuneloop.backends.vllm.engine import VllmEngine

    return VllmEngine(local, settings.vllm)
