"""The two installations that the faults are aimed at."""

import json
import time
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, ExitStack, closing, contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import psutil

from benchmarks import services
from benchmarks.nodes import KEY, Node
from benchmarks.stand_in import StandIn
from tuneloop.base.errors import RequestError
from tuneloop.cli.connection import ServerConnection
from tuneloop.store import schema
from tuneloop.store.database import Database

MODEL, UPSTREAM_MODEL = "tiny", "teacher"
FLOORS = {"first_train": 100, "new_samples": 100, "held_back": 40}
_PATIENCE_SECONDS = 180

Outage = Callable[[], AbstractContextManager[object]]


class Outside(StandIn):
    """The upstream and the webhook."""

    def __init__(self) -> None:
        self.events: list[dict[str, Any]] = []
        super().__init__(self._take)

    def handle_error(self, *_: object) -> None:
        """Its callers are killed in mid-request."""

    def _take(self, path: str, body: Any) -> dict[str, str]:
        if path == "/webhook":
            self.events.append(body)
        return {"role": "assistant", "content": "noted"}


@dataclass(frozen=True)
class CurrentInstallation:
    nodes: list[Node]
    outages: dict[str, Outage]
    outside: Outside
    db: Database  # Only to aim a fault at a step that lasts milliseconds. The check goes through the API.

    @property
    def servers(self) -> list[ServerConnection]:
        return [ServerConnection(node.url, KEY) for node in self.nodes if node.serves]

    def insist(self, method: str, path: str, body: Any = None, server: int = 0) -> Any:
        """For a call that is safe to repeat."""
        deadline = time.monotonic() + _PATIENCE_SECONDS
        while True:
            try:
                return self.servers[server].call(method, path, body)
            except RequestError as refusal:
                if getattr(refusal, "status", 503) != 503 or time.monotonic() > deadline:
                    raise
                time.sleep(0.5)


def on_sqlite(stack: ExitStack, home: Path, model: Path) -> CurrentInstallation:
    """One home folder: a server that also trains, and a worker."""
    outside, variables = _surroundings(stack, model)
    server = stack.enter_context(closing(Node(home, "server", "serve", variables))).wait()
    nodes = [server, stack.enter_context(closing(Node(home, "worker", "worker", variables))).wait()]
    db = stack.enter_context(closing(schema.connect(home, checkpoints=False)))

    @contextmanager
    def disk_full() -> Iterator[None]:
        _limit_files(nodes, 0)
        yield
        _limit_files(nodes, psutil.RLIM_INFINITY)
        # With no disk to write to, calls waited in memory. The fault is over once the server has caught up with them.
        installation.insist("GET", "/api/loop/stats")

    installation = CurrentInstallation(nodes, {"database locked": db.writing, "disk full": disk_full}, outside, db)
    return installation


def on_postgresql(stack: ExitStack, home: Path, model: Path) -> CurrentInstallation:
    """Two servers and two workers, each with a home folder of its own, and the weights on S3."""
    outside, variables = _surroundings(stack, model)
    postgresql, s3 = stack.enter_context(closing(services.PostgreSql())), stack.enter_context(closing(services.S3()))
    link, url = stack.enter_context(closing(services.Link(s3.port))), postgresql.new_database()
    variables |= s3.environment(link.port) | {"TUNELOOP_DATABASE_URL": url, "TUNELOOP_ARTIFACTS_URL": s3.new_prefix()}
    nodes = [
        stack.enter_context(closing(Node(home.with_name(f"{home.name}-{number}"), words.split()[0], words, variables)))
        for number, words in enumerate(["serve --no-worker", "worker"] * 2)
    ]

    @contextmanager
    def database_restart() -> Iterator[None]:
        postgresql.crash()
        yield
        postgresql.start()

    @contextmanager
    def storage_away() -> Iterator[None]:
        link.cut()
        yield
        link.mend()

    outages: dict[str, Outage] = {"database restart": database_restart, "storage away": storage_away}
    db = stack.enter_context(closing(schema.connect(home, url)))
    return CurrentInstallation([node.wait() for node in nodes], outages, outside, db)


LAYOUTS = {"sqlite": on_sqlite, "postgresql": on_postgresql}


def _surroundings(stack: ExitStack, model: Path) -> tuple[Outside, dict[str, str]]:
    outside = stack.enter_context(closing(Outside()))
    settings = {
        "UPSTREAMS": [{"name": "stand-in", "base_url": f"{outside.url}/v1", "models": [UPSTREAM_MODEL]}],
        "WEBHOOK": {"url": f"{outside.url}/webhook"},
        "MODELS": [{"id": MODEL, "path": str(model)}],
        "FLOORS": FLOORS,
        "ENGINE": {"threads": 1},
    }
    return outside, {f"TUNELOOP_{name}": json.dumps(value) for name, value in settings.items()}


def _limit_files(nodes: list[Node], size: int) -> None:
    for node in nodes:
        for process in (psutil.Process(node.process.pid), *node.engines()):
            with suppress(psutil.NoSuchProcess):
                process.rlimit(psutil.RLIMIT_FSIZE, (size, psutil.RLIM_INFINITY))
