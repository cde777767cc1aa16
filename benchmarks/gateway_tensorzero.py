"""Calls a second on one core: tuneloop, which redacts and saves each, against TensorZero, which stores nothing.

Both servers are pinned to one core and take turns. The load and the upstream run on another.
"""

import asyncio
import os
import secrets
import socket
import statistics
import subprocess
import sys
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from dataclasses import dataclass, field
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import aiohttp
import psutil
import uvloop

from benchmarks.gateway_load import PLAIN, WITH_DETAILS, drive, start_upstream
from benchmarks.peers import peer_python

PEER = "tensorzero==2026.6.0"
CONNECTIONS = 64
ROUNDS = 5
ROUND_SECONDS = 2.0

_SETTINGS = '[[upstreams]]\nname = "stand-in"\nbase_url = "{upstream}"\nmodels = ["teacher"]\n'
_PEER_SETTINGS = """
[gateway]
disable_pseudonymous_usage_analytics = true
observability.enabled = false
[models.teacher]
routing = ["stand_in"]
[models.teacher.providers.stand_in]
type = "openai"
api_base = "{upstream}/"
api_key_location = "none"
model_name = "teacher"
"""
_PEER_PROGRAM = """
import sys
from tensorzero import _start_http_gateway
gateway = _start_http_gateway(
    config_file=sys.argv[1], clickhouse_url=None, postgres_url=None, valkey_url=None, async_setup=False
)
print("listening", gateway.base_url, flush=True)
sys.stdin.read()
"""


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


def run(data: Path) -> dict[str, Any]:
    python = peer_python("tensorzero", [PEER])
    cores = sorted(os.sched_getaffinity(0))
    os.sched_setaffinity(0, {cores[-1]})
    with TemporaryDirectory() as folder:
        return uvloop.run(_compare(python, Path(folder), cores[0]))


async def _compare(python: Path, folder: Path, core: int) -> dict[str, Any]:
    upstream_server = await start_upstream()
    upstream = f"http://127.0.0.1:{upstream_server.sockets[0].getsockname()[1]}/v1"
    with ExitStack() as servers:
        peer = _start_peer(servers, python, folder, upstream, core)
        ours, api = await _start_tuneloop(servers, folder, upstream, core)
        plain = Side(ours.process, ours.url, ours.model, ours.headers, PLAIN)
        sides = {"tuneloop": ours, "tuneloop_with_nothing_to_redact": plain, "tensorzero": peer}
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
        round(result["tuneloop"][rate] / result["tensorzero"][rate], 3)
        for rate in ("calls_per_second", "calls_per_cpu_second")
    )
    return result | {"peer": PEER, "connections": CONNECTIONS, "saved": saved, "ratio_by_cpu": by_cpu, "ratio": ratio}


@contextmanager
def _pinned(command: list[str], core: int, variables: dict[str, str]) -> Iterator["subprocess.Popen[str]"]:
    inherited = {name: value for name, value in os.environ.items() if not name.startswith("TUNELOOP_")}
    with subprocess.Popen(
        ["taskset", "--cpu-list", str(core), *command],
        env=inherited | variables,
        stdin=subprocess.PIPE,
        stdout=subprocess.PIPE,
        text=True,
    ) as process:
        try:
            yield process
        finally:
            process.terminate()


def _start_peer(servers: ExitStack, python: Path, folder: Path, upstream: str, core: int) -> Side:
    settings = folder / "tensorzero.toml"
    settings.write_text(_PEER_SETTINGS.format(upstream=upstream))
    silent = {"TENSORZERO_DISABLE_PSEUDONYMOUS_USAGE_ANALYTICS": "1", "RUST_LOG": "error"}
    process = servers.enter_context(_pinned([str(python), "-c", _PEER_PROGRAM, str(settings)], core, silent))
    base_url = next(line.split()[1] for line in process.stdout or () if line.startswith("listening"))
    return Side(psutil.Process(process.pid), f"{base_url}/chat/completions", "tensorzero::model_name::teacher", {})


async def _start_tuneloop(servers: ExitStack, folder: Path, upstream: str, core: int) -> tuple[Side, str]:
    """The server with one pipeline, and the address of its API."""
    (folder / "tuneloop.toml").write_text(_SETTINGS.format(upstream=upstream))
    with socket.create_server(("127.0.0.1", 0)) as probe:
        port = probe.getsockname()[1]
    key, url = secrets.token_hex(16), f"http://127.0.0.1:{port}"
    command = [str(Path(sys.executable).with_name("tuneloop")), "serve", "--home", str(folder), "--port", str(port)]
    process = servers.enter_context(_pinned(command, core, {"TUNELOOP_API_KEY": key}))
    headers, api = {"authorization": f"Bearer {key}"}, f"{url}/api/loop"
    pipeline = {"name": "Support", "model": {"id": "HuggingFaceTB/SmolLM2-135M-Instruct"}}
    while process.poll() is None:
        with suppress(aiohttp.ClientConnectorError):
            async with aiohttp.request("POST", f"{api}/pipelines", json=pipeline, headers=headers) as reply:
                headers["x-loop-pipeline"] = (await reply.json())["pipeline"]["own_tag"]
            return Side(psutil.Process(process.pid), f"{url}/v1/chat/completions", "teacher", headers), api
        await asyncio.sleep(0.2)
    raise RuntimeError("tuneloop serve ended before it answered.")
