"""Waits for each step of a training, and strikes."""

import time
from collections.abc import Iterator
from contextlib import suppress
from random import Random

import psutil
import sqlalchemy as sa

from benchmarks.faults.sites import CurrentInstallation
from benchmarks.nodes import Node
from tuneloop.base.errors import Unavailable
from tuneloop.store import processes
from tuneloop.store.tables import pipelines, reports, trainings

STEPS = ["due", "queued", "training", "trained", "testing", "deciding", "ended"]
_AIMED_AT = ["queued", "training", "training", "trained", "testing", "deciding"]
_STEP_SECONDS = 300
# A training fails, as it should, when its engine dies three times in one step.
_MOST_ENGINE_KILLS = 2
_GONE_SECONDS = processes.BEAT_SECONDS * (processes.MISSED_BEATS + 3)


def disturb(
    installation: CurrentInstallation, number: int, slug: str, chance: Random, stalls: list[str]
) -> Iterator[tuple[str, str]]:
    """Yields each fault's kind, and the step that it did hit: a short one can pass before the blow lands."""

    def reach(step: str) -> None:
        """Noted at once, since the next fault might shake a stalled training loose."""
        if not _reach(installation, slug, number, step):
            stalls.append(f"{slug} #{number} took over {_STEP_SECONDS} s to reach {step}")

    kinds = ["server killed", "worker killed", "worker killed", "worker gone", *installation.outages]
    kinds += ["engine killed"] * _MOST_ENGINE_KILLS
    for aim, kind in zip(_AIMED_AT, chance.sample(kinds, len(_AIMED_AT)), strict=True):
        seconds, delay, pick = chance.uniform(2, 8), chance.uniform(0, 6), chance.random()
        reach(aim)
        if aim in ("training", "testing"):
            _reach(installation, slug, number, STEPS[STEPS.index(aim) + 1], within=delay)
        step = _step(installation, slug, number) or "unknown"
        if kind == "engine killed" and not _kill_engines(installation, "train" if step == "training" else "serve"):
            kind = "worker killed"
        if kind in installation.outages:
            with installation.outages[kind]():
                time.sleep(seconds)
        elif kind != "engine killed":
            node = _victim(installation, kind, pick)
            node.stop()
            time.sleep(_GONE_SECONDS if kind == "worker gone" else 0)
            node.start()
            node.wait()
        yield kind, step
    reach("ended")


def _kill_engines(installation: CurrentInstallation, role: str) -> int:
    killed = 0
    for engine in (engine for node in installation.nodes for engine in node.engines()):
        with suppress(psutil.NoSuchProcess):
            if role in engine.cmdline():
                engine.kill()
                killed += 1
    return killed


def _victim(installation: CurrentInstallation, kind: str, pick: float) -> Node:
    """Of the workers, the one whose engine started last, which is the one at work."""
    if kind == "server killed":
        servers = [node for node in installation.nodes if node.serves]
        return servers[int(pick * len(servers))]
    return max(
        (node for node in installation.nodes if node.trains), key=lambda node: [one.pid for one in node.engines()][::-1]
    )


def _reach(installation: CurrentInstallation, slug: str, number: int, aim: str, within: float = _STEP_SECONDS) -> bool:
    deadline = time.monotonic() + within
    while STEPS.index(_step(installation, slug, number) or "due") < STEPS.index(aim) and time.monotonic() < deadline:
        time.sleep(0.01)
    return time.monotonic() < deadline


def _step(installation: CurrentInstallation, slug: str, number: int) -> str | None:
    own = reports.c.training_id == trainings.c.id
    tested = sa.exists().where(own, reports.c.status != "open")
    query = sa.select(trainings.c.state, tested).join(pipelines).where(pipelines.c.slug == slug)
    with suppress(Unavailable), installation.db.reading() as conn:
        state, is_tested = conn.execute(query.where(trainings.c.number == number)).first() or ("due", False)
        return "deciding" if state == "testing" and is_tested else state if state in STEPS else "ended"
    return None
