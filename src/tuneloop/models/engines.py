"""Chooses the engine that an installation's settings ask for."""

from tuneloop.models.interface import Engine
from tuneloop.models.local_engine import LocalEngine
from tuneloop.settings import Settings


def for_settings(settings: Settings) -> Engine:
    return LocalEngine(settings.engine)
