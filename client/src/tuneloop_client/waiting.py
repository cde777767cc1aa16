"""Waiting for a training, a run or a scan, by asking the server how it stands."""

import time
from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any, Self, TypeVar

from tuneloop_client import types
from tuneloop_client._api import Api, loop
from tuneloop_client._steps import Pause, Steps
from tuneloop_client.errors import Conflict, Unavailable, Unprocessable, WaitTimeout

# A training outlives a restart of its server, and so does the wait for it.
OUTAGE_SECONDS = 120

P = TypeVar("P")


@dataclass(frozen=True)
class Progress:
    """Print it for one line. `done` and `of` count steps in training, and questions in testing."""

    number: int
    headline: str
    done: int | None
    of: int | None
    loss: float | None
    training: types.TrainingDetail = field(compare=False, repr=False)

    def __str__(self) -> str:
        counted = f", {self.done:,} of {self.of:,}" if self.of else ""
        return f"#{self.number}: {self.headline}{counted}" + ("" if self.loss is None else f", loss {self.loss:.3f}")


@dataclass(frozen=True)
class RunProgress:
    """Print it for one line. It counts samples."""

    message: str
    done: int
    failed: int
    of: int
    run: types.Run = field(compare=False, repr=False)

    @classmethod
    def from_run(cls, run: types.Run) -> Self:
        return cls(run["message"], run["done"], run["failed"], run["total"], run)

    def __str__(self) -> str:
        return self.message


@dataclass(frozen=True)
class ScanProgress:
    """Print it for the scan's stage."""

    message: str
    found: types.StoredJobs = field(compare=False, repr=False)

    def __str__(self) -> str:
        return self.message


class Wait:
    def __init__(self, api: Api, timeout: float | None, interval: float) -> None:
        self._api, self._timeout, self._interval = api, timeout, interval
        self._began, self._heard_at = time.monotonic(), -float("inf")

    def for_start(self, pipeline: str) -> Steps[str]:
        """The ID of the training that is open or due, or else of the newest."""
        while True:
            found: types.Pipeline = (yield from self._read(loop("pipelines/{}", pipeline)))["pipeline"]
            newest, need = found["attempts"][-1:], found["minimums"]
            due = found["status"] == "waiting" and (not need["short"] or _has_other_work(found))
            if due:
                yield from self._pause(found["next_reason"])
            elif newest:
                return newest[0]["run_id"]
            elif need["short"]:
                facts = {"have": need["have"], "need": need["needed"]}
                raise Unprocessable(found["next_reason"], "NOT_ENOUGH_SAMPLES", facts=facts)
            else:
                raise Conflict(found["next_reason"], "RULE_PAUSED")

    def for_end(
        self, training_id: str, on_progress: Callable[[Progress], object] | None
    ) -> Steps[types.TrainingDetail]:
        return (yield from self._follow(loop("training-runs/{}", training_id), _of_training, on_progress)).training

    def for_run(self, run_id: str, on_progress: Callable[[RunProgress], object] | None) -> Steps[types.Run]:
        return (yield from self._follow(loop("runs/{}", run_id), _of_run, on_progress)).run

    def for_scan(self, on_progress: Callable[[ScanProgress], object] | None) -> Steps[types.StoredJobs]:
        return (yield from self._follow(loop("jobs"), _of_scan, on_progress)).found

    def _follow(
        self, path: str, read: Callable[[Any], tuple[P, bool]], on_progress: Callable[[P], object] | None
    ) -> Steps[P]:
        told = None
        while True:
            now, running = read((yield from self._read(path)))
            if on_progress and now != told:
                on_progress(told := now)
            if not running:
                return now
            yield from self._pause(str(now).removesuffix(".") + ".")

    def _read(self, path: str) -> Steps[Any]:
        while True:
            try:
                reply = yield from self._api.get(path)
            except Unavailable as error:
                if time.monotonic() - self._heard_at > OUTAGE_SECONDS:
                    raise
                yield from self._pause(error.message)
            else:
                self._heard_at = time.monotonic()
                return reply

    def _pause(self, state: str) -> Steps[None]:
        left = float("inf") if self._timeout is None else self._began + self._timeout - time.monotonic()
        if left <= 0:
            raise WaitTimeout(f"Stopped waiting after {self._timeout:g} seconds; nothing was cancelled. {state}")
        yield Pause(min(self._interval, left))


def _has_other_work(pipeline: types.Pipeline) -> bool:
    """Whether a time is set for a training that needs no new samples, or the judge is finding some."""
    scoring = pipeline["auto_scoring"]
    return pipeline["next_due_at"] is not None or (scoring is not None and scoring["status"] == "scoring")


def _of_training(training: types.TrainingDetail) -> tuple[Progress, bool]:
    run, headline = training["run"], training["explanation"]["headline"]
    running = training["promotion"]["outcome"] == "running"
    if (at := run["progress"]) and running:
        return Progress(run["seq"], headline, at["done"], at["of"], at["loss"], training), running
    return Progress(run["seq"], headline, None, None, None, training), running


def _of_run(reply: types.RunReply) -> tuple[RunProgress, bool]:
    return RunProgress.from_run(reply["run"]), reply["run"]["status"] == "running"


def _of_scan(found: types.StoredJobs) -> tuple[ScanProgress, bool]:
    return ScanProgress(found["message"], found), found["scan"] is not None and found["scan"]["state"] == "running"
