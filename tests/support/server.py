"""A real server on loopback, whose background work the test does by hand."""

import os
import subprocess
import sys
import threading
from contextlib import contextmanager
from pathlib import Path

import requests
from bios import RunBiOS

from tests.support import databases
from tests.support.scripted_engine import ScriptedEngine
from tests.support.waiting import eventually
from tuneloop.app import server
from tuneloop.base.settings import Settings
from tuneloop.models.catalogue import DEFAULT_MODEL
from tuneloop.operations import background_tasks
from tuneloop.store import checksums
from tuneloop.store.tables import metadata
from tuneloop.trainings import records
from tuneloop.trainings.run import steps

KEY = "tl-test-0123456789abcdef0123456789"
FLOORS = {"first_train": 40, "new_samples": 20, "held_back": 30}
TUNELOOP = str(Path(sys.executable).with_name("tuneloop"))


class Client:
    """Reaches a server through plain HTTP, the Run BiOS SDK and the command line."""

    def __init__(self, url, home, key=KEY):
        self.url, self.home, self.key = url, home, key
        self.session = requests.Session()
        self.sdk = RunBiOS(api_key=key, inference_key=key, base_url=url, inference_base_url=url, timeout=120)
        self.loop = self.sdk.loop
        self.env = os.environ | {"TUNELOOP_URL": url, "TUNELOOP_API_KEY": key}

    def request(self, method, path, body=None, key=None, **options):
        headers = {"X-API-Key": key or self.key} | options.pop("headers", {})
        return self.session.request(method, self.url + path, json=body, headers=headers, timeout=120, **options)

    def call(self, method, path, body=None, **options):
        reply = self.request(method, path, body, **options)
        assert reply.ok, reply.text
        return reply.json()

    def cli(self, *words, **env):
        command = [TUNELOOP, *map(str, words)]
        return subprocess.run(command, env=self.env | env, capture_output=True, encoding="utf-8", timeout=600)

    def pipeline(self, name="Support", **settings):
        return self.call("POST", "/api/loop/pipelines", {"name": name, "model": {"id": DEFAULT_MODEL}} | settings)[
            "pipeline"
        ]

    def holds(self, text):
        """The files under the home folder that contain `text`."""
        return [path.name for path in self.home.rglob("*") if path.is_file() and text.encode() in path.read_bytes()]


class Server(Client):
    def __init__(self, running, engine):
        super().__init__(running.address.url, running.installation.home)
        self._installation, self.engine = running.installation, engine

    @property
    def installation(self):
        """Once every answered call is in the database. Take it beforehand to use it while the database is away."""
        eventually(lambda: not self._installation.unsaved.behind)
        return self._installation

    def holds(self, text):
        """On PostgreSQL, its tables stand for the database's file."""
        installation = self.installation
        found = super().holds(text)
        if installation.settings.database_url:
            with installation.db.reading() as conn:
                rows = (conn.exec_driver_sql(f"SELECT t::text FROM {name} t").scalars() for name in metadata.tables)
                found += ["tuneloop.db"] * any(text in row for some in rows for row in some)
        return found

    def replace_weights(self, training_id, files):
        """As if the training had written these too."""
        folder = self.installation.artifacts.adapter(training_id)
        for name, content in files.items():
            (folder / name).write_bytes(content)
        with self.installation.db.writing() as conn:
            records.update(conn, records.by_id(conn, training_id), weights_digest=checksums.write(folder))

    def start_trainings(self):
        background_tasks.start_trainings(self.installation)
        with self.installation.db.reading() as conn:
            return records.in_states(conn, *records.RUNNING)

    def step(self, training, name):
        return steps.run(self.installation, name, training.id, training.lease, threading.Event())

    def work(self):
        """Starts every training that is due, and takes each to its end, until none is due."""
        while running := self.start_trainings():
            for training in running:
                all(self.step(training, name) for name in steps.STEPS)


@contextmanager
def serving(home, engine=None, background=False, trains=True, **settings):
    if databases.on_postgresql and "database_url" not in settings:
        settings["database_url"] = databases.url_for(home)
    engine = engine or ScriptedEngine()
    settings = Settings(**{"port": 0, "api_key": KEY, "floors": FLOORS} | settings)
    with server.running(home, settings, engine, trains=trains, background=background) as running:
        yield Server(running, engine)
