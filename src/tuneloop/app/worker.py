"""The background work of a process, whether or not it also serves."""

import socket
from collections.abc import Iterator
from contextlib import ExitStack, closing, contextmanager
from pathlib import Path

from tuneloop.base import home as homes
from tuneloop.base.errors import Invalid
from tuneloop.base.home import ProcessFolder
from tuneloop.base.settings import Settings
from tuneloop.installation import Installation
from tuneloop.models.interface import Engine
from tuneloop.operations.background_tasks import BackgroundTasks
from tuneloop.operations.heartbeat import Heartbeat, store_of
from tuneloop.store import schema
from tuneloop.store.processes import Process


@contextmanager
def working(home: Path, settings: Settings, engine: Engine) -> Iterator[Installation]:
    """Trains and tests until the block ends."""
    if not settings.database_url and not (home / schema.FILE).exists():
        raise Invalid(f"{home} has no installation to work for. Set TUNELOOP_DATABASE_URL, or give a server's --home.")
    with (
        homes.occupy(home, serves=False) as own,
        closing(Installation.open(home, settings, engine, own.folder)) as installation,
        joined(installation, own, serves=False, trains=True),
    ):
        yield installation


@contextmanager
def joined(
    installation: Installation, own: ProcessFolder, *, serves: bool, trains: bool, background: bool = True
) -> Iterator[Heartbeat]:
    """Registers this process with the installation, and runs its background work until the block ends."""
    process = Process(
        own.process_id, socket.gethostname(), serves, trains, store_of(own.home_id, installation.settings)
    )
    with ExitStack() as stack:
        heartbeat = stack.enter_context(closing(Heartbeat(installation.db, process)))
        dispatch = None
        if background and trains:
            from tuneloop.trainings.run.workflow import Workflows

            dispatch = stack.enter_context(closing(Workflows(installation, process.id))).dispatch
        if background:
            stack.enter_context(closing(BackgroundTasks(installation, heartbeat, dispatch)))
        yield heartbeat
