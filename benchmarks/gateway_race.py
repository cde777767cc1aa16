"""Calls a second on one core: tuneloop, which redacts and saves each, against a peer that stores nothing.

Both servers are pinned to one core and take turns. The load and the upstream run on another.
"""

import asyncio
import os
import secrets
import statistics
import subprocess
import sys
from collections.abc import Awaitable, Callable
from contextlib import ExitStack, suppress
from dataclasses import dataclass, field
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import aiohttp
import psutil
import uvloop

from benchmarks.gateway_load import PLAIN, WITH_DETAILS, drive, start_upstream
from benchmarks.services import free_ports
from tuneloop.models.catalogue import DEFAULT_MODEL

CONNECTIONS = 64
ROUNDS = 5
ROUND_SECONDS = 2.0

_SETTINGS = '[[upstreams]]\nname = "stand-in"\nbase_url = "{upstream}"\nmodels = ["teacher"]\n'


@dataclass
class Side:
    process: psutil.Process
    url: str
    model: str
    headers: dict[str, str]
    question: str = WITH_DETAILS
    answered: int = 0
    rates: list[float] = field(default_factory=list)
    rates_by_cpu: list[float] = field(default_factory=list)

    async def call(self, connections: int, seconds: float) -> list[float]:
        latencies = await drive(self.url, self.model, self.question, self.headers, connections, seconds)
        self.answered += len(latencies)
        return latencies

    async def take_turn(self) -> None:
        clock = asyncio.get_running_loop().time
        began, cpu_before = clock(), sum(self.process.cpu_times()[:2])
        calls = len(await self.call(CONNECTIONS, ROUND_SECONDS))
        self.rates.append(calls / (clock() - began))
        self.rates_by_cpu.append(calls / (sum(self.process.cpu_times()[:2]) - cpu_before))

    async def figures(self) -> dict[str, Any]:
        return {
            "calls_per_second": round(statistics.median(self.rates)),
            "calls_per_cpu_second": round(statistics.median(self.rates_by_cpu)),
            "rounds": [round(rate) for rate in self.rates],
            "median_ms_alone": round(statistics.median(await self.call(1, 1.0)) * 1000, 2),
        }


@dataclass
class Track:
    """Where both servers run."""

    servers: ExitStack
    folder: Path
    upstream: str
    core: int

    def start(self, command: list[str], variables: dict[str, str]) -> "subprocess.Popen[str]":
        inherited = {name: value for name, value in os.environ.items() if not name.startswith("TUNELOOP_")}
        pinned = ["taskset", "--cpu-list", str(self.core), *command]
        log = self.servers.enter_context((self.folder / "servers.log").open("ab"))
        process = subprocess.Popen(
            pinned, env=inherited | variables, stdin=subprocess.PIPE, stdout=subprocess.PIPE, stderr=log, text=True
        )
        self.servers.enter_context(process)
        self.servers.callback(process.terminate)
        return process


async def answering(process: "subprocess.Popen[str]", url: str) -> None:
    while process.poll() is None:
        with suppress(aiohttp.ClientConnectorError):
            async with aiohttp.request("GET", url):
                return
        await asyncio.sleep(0.2)
    raise SystemExit(f"{process.args!r} ended before it answered. Run it by hand to see why.")


def race(peer: str, start_peer: Callable[[Track], Awaitable[Side]]) -> dict[str, Any]:
    cores = sorted(os.sched_getaffinity(0))
    os.sched_setaffinity(0, {cores[-1]})
    with TemporaryDirectory() as folder:
        return {"version": peer} | uvloop.run(_compare(start_peer, Path(folder), cores[0]))


async def _compare(start_peer: Callable[[Track], Awaitable[Side]], folder: Path, core: int) -> dict[str, Any]:
    upstream = await start_upstream()
    with ExitStack() as servers:
        track = Track(servers, folder, f"http://127.0.0.1:{upstream.sockets[0].getsockname()[1]}/v1", core)
        peer = await start_peer(track)
        ours, api = await _start_tuneloop(track)
        plain = Side(ours.process, ours.url, ours.model, ours.headers, PLAIN)
        sides = {"tuneloop": ours, "tuneloop_with_nothing_to_redact": plain, "peer": peer}
        for side in sides.values():
            await side.call(CONNECTIONS, 1.0)
        for _ in range(ROUNDS):
            for side in sides.values():
                await side.take_turn()
        result = {name: await side.figures() for name, side in sides.items()}
        async with aiohttp.request("GET", f"{api}/stats", headers=ours.headers, raise_for_status=True) as reply:
            saved = (await reply.json())["stats"]["traces"]
    if saved != (answered := ours.answered + plain.answered):
        raise RuntimeError(f"{answered} calls were answered, but {saved} were saved.")
    ratio, by_cpu = (
        round(result["tuneloop"][rate] / result["peer"][rate], 3)
        for rate in ("calls_per_second", "calls_per_cpu_second")
    )
    return result | {"connections": CONNECTIONS, "saved": saved, "ratio_by_cpu": by_cpu, "ratio": ratio}


async def _start_tuneloop(track: Track) -> tuple[Side, str]:
    """The server with one pipeline, and the address of its API."""
    (track.folder / "tuneloop.toml").write_text(_SETTINGS.format(upstream=track.upstream))
    key, (port,) = secrets.token_hex(16), free_ports(1)
    program, url = str(Path(sys.executable).with_name("tuneloop")), f"http://127.0.0.1:{port}"
    command = [program, "serve", "--home", str(track.folder), "--port", str(port)]
    process = track.start(command, {"TUNELOOP_API_KEY": key})
    await answering(process, f"{url}/healthz")
    headers, api = {"authorization": f"Bearer {key}"}, f"{url}/api/loop"
    pipeline = {"name": "Support", "model": {"id": DEFAULT_MODEL}}
    async with aiohttp.request("POST", f"{api}/pipelines", json=pipeline, headers=headers) as reply:
        headers["x-loop-pipeline"] = (await reply.json())["pipeline"]["own_tag"]
    return Side(psutil.Process(process.pid), f"{url}/v1/chat/completions", "teacher", headers), api
