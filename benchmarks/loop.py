"""A real `tuneloop serve`, driven from outside as a user would drive it."""

import os
import subprocess
import sys
import tempfile
import time
import uuid
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from pathlib import Path
from statistics import fmean
from typing import Any

import psutil

from benchmarks import callers
from benchmarks.public_data import Row
from tuneloop.base import home as homes
from tuneloop.cli.connection import ServerConnection
from tuneloop.models.catalogue import DEFAULT_MODEL

CALLERS = 32
# The slowest training of any benchmark takes an hour of one core.
TRAINING_SECONDS = 4 * 3600
_PAGE_ROWS = 5000


class Loop:
    def __init__(self, connection: ServerConnection, process: psutil.Process) -> None:
        self.connection, self._process = connection, process
        self.peak_bytes = 0

    def create(self, name: str, model: str | None = DEFAULT_MODEL, **settings: Any) -> None:
        """With `model` None, the pipeline names none and gets the automatic one."""
        named = {"model": {"id": model}} if model else {}
        self.connection.call("POST", "/api/loop/pipelines", {"name": name} | named | settings)

    def edit(self, slug: str, **settings: Any) -> None:
        self.connection.call("PUT", f"/api/loop/pipelines/{slug}", settings)

    def pipeline(self, slug: str) -> dict[str, Any]:
        return dict(self.connection.call("GET", f"/api/loop/pipelines/{slug}")["pipeline"])

    def teach(self, slug: str, rows: Sequence[Row]) -> None:
        whole = {"import_id": uuid.uuid4().hex, "default_feedback": "good"}
        for start in range(0, len(rows), _PAGE_ROWS):
            end = start + _PAGE_ROWS
            page = {"rows": rows[start:end], "row_offset": start, "more_follows": end < len(rows)}
            self.connection.call("POST", f"/api/loop/pipelines/{slug}/import", whole | page)

    def train(self, slug: str, rows: Sequence[Row], number: int = 1) -> dict[str, Any]:
        """Imports the rows as good, and waits for the training that starts by itself. `seconds` covers both."""
        began = time.monotonic()
        self.teach(slug, rows)
        return self.finished(slug, number) | {"seconds": round(time.monotonic() - began, 1)}

    def go_live(self, slug: str, rows: Sequence[Row]) -> dict[str, Any]:
        """As `train`, for a first training that has to go live by its own test."""
        training = self.train(slug, rows)
        if self.pipeline(slug)["live_version"] != 1:
            raise SystemExit(f"The first training of {slug} did not go live: {training}")
        return training

    def steps_done(self, slug: str) -> int:
        if not (running := self.pipeline(slug)["active_run"]):
            return 0
        curve = self.connection.call("GET", f"/api/loop/training-runs/{running['run_id']}/training-curve")
        return max((int(point["step"]) for point in curve["points"]), default=0)

    def finished(self, slug: str, number: int, most_seconds: float = TRAINING_SECONDS) -> dict[str, Any]:
        began, cpu_before = time.monotonic(), self._watch()
        while True:
            # Often enough to time a training within about 1%, and too seldom to slow it.
            time.sleep(min(5, max(0.5, (time.monotonic() - began) / 100)))
            cpu = self._watch()
            pipeline = self.pipeline(slug)
            training = next((one for one in pipeline["attempts"] if one["attempt"] == number), None)
            if training is None and pipeline["minimums"]["short"]:
                raise SystemExit(pipeline["next_reason"])
            if training and training["outcome"] != "running":
                break
            if time.monotonic() - began > most_seconds:
                raise SystemExit(f"{slug} #{number} is not over after {most_seconds:.0f} s. {pipeline['next_reason']}")
        print(f"{slug} #{number}: {training['explanation']['detail']}", file=sys.stderr)
        run = self.connection.call("GET", f"/api/loop/training-runs/{training['run_id']}")["run"]
        curve = self.connection.call("GET", f"/api/loop/training-runs/{training['run_id']}/training-curve")
        kept = ("outcome", "train_rows", "holdout_rows", "candidate_mean", "candidate_pass_rate")
        return {name: training[name] for name in kept} | {
            "opponent_mean": training["incumbent_mean"],
            "opponent_pass_rate": training["incumbent_pass_rate"],
            "model": training["base_model_id"],
            "trials": run["trials"],
            "epochs": run["recipe"]["num_train_epochs"],
            "kept_step": [curve["kept_step"], curve["trained_steps"]],
            "seconds": round(time.monotonic() - began),
            "cpu_seconds": round(cpu - cpu_before),
            "peak_gb": round(self.peak_bytes / 2**30, 2),
        }

    def promote(self, slug: str) -> None:
        waiting = self.pipeline(slug)["active_run"]["run_id"]
        self.connection.call("POST", f"/api/loop/training-runs/{waiting}/promote", {"force": True})

    def accuracy(self, model: str, rows: Sequence[Row], max_tokens: int) -> float:
        return round(fmean(self.marks(model, rows, max_tokens)), 4)

    def marks(self, model: str, rows: Sequence[Row], max_tokens: int) -> list[bool]:
        """Whether the model answers each row exactly right through the gateway, greedily."""
        replies = callers.ask(self.connection, model, rows, CALLERS, temperature=0, max_tokens=max_tokens)
        return [reply.right for reply in replies]

    def resident_mb(self, children: bool = False) -> int:
        processes = [self._process, *(self._process.children(recursive=True) if children else ())]
        return round(sum(int(process.memory_info().rss) for process in processes) / 2**20)

    def _watch(self) -> float:
        """Notes the memory of the server and its children together, and returns their processor time."""
        resident, seconds = 0, 0.0
        for process in (self._process, *self._process.children(recursive=True)):
            with suppress(psutil.Error):
                resident += process.memory_info().rss
                seconds += sum(process.cpu_times()[:4])
        self.peak_bytes = max(self.peak_bytes, resident)
        return seconds


@contextmanager
def serving(settings: str = "") -> Iterator[Loop]:
    with tempfile.TemporaryDirectory() as folder, serving_from(Path(folder), settings) as loop:
        yield loop


@contextmanager
def serving_from(home: Path, settings: str) -> Iterator[Loop]:
    (home / "tuneloop.toml").write_text(settings, encoding="utf-8")
    command = [str(Path(sys.executable).with_name("tuneloop")), "serve", "--home", str(home), "--port", "0"]
    env = {name: value for name, value in os.environ.items() if not name.startswith("TUNELOOP_")}
    with subprocess.Popen(command, env=env | {"TUNELOOP_LOG_LEVEL": "warning"}, stdout=subprocess.DEVNULL) as process:
        try:
            while (address := homes.read_address(home)) is None:
                if process.poll() is not None:
                    raise SystemExit("The server did not start.")
                time.sleep(0.1)
            yield Loop(ServerConnection(address.url, address.key), psutil.Process(process.pid))
        finally:
            process.terminate()
