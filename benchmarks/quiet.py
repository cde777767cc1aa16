"""What the server costs when idle, and what a training beside it does to the gateway's latency."""

import statistics
import time
from pathlib import Path
from typing import Any

import uvloop

from benchmarks import loop, public_data
from benchmarks.gateway_load import WITH_DETAILS, drive, start_upstream
from benchmarks.loop import Loop
from tuneloop.models.catalogue import DEFAULT_MODEL

CALLS = 300
# Calls come one at a time with a pause between, so that each has to wake the server, as light traffic does.
PAUSE_SECONDS = 0.03
IDLE_SECONDS = 5
FIRST_STEP_SECONDS = 300


def run(data: Path) -> dict[str, Any]:
    return uvloop.run(_measure(public_data.draw(public_data.banking77(data, "train"), 1100)))


async def _measure(rows: list[public_data.Row]) -> dict[str, Any]:
    port = (await start_upstream()).sockets[0].getsockname()[1]
    upstream = f'upstreams = [{{ name = "stand-in", base_url = "http://127.0.0.1:{port}/v1", models = ["teacher"] }}]'
    with loop.serving(f"{upstream}\nengine.idle_seconds = {IDLE_SECONDS}") as server:
        memory = {"started": server.resident_mb()}
        for name in ("traffic", "banking"):
            server.create(name)
        idle = await _latencies(server)

        server.accuracy(DEFAULT_MODEL, rows[:1], max_tokens=4)
        memory["engine loaded"] = server.resident_mb(children=True)
        time.sleep(2 * IDLE_SECONDS + 1)
        memory["engine unused"] = server.resident_mb(children=True)

        server.teach("banking", rows)
        deadline = time.monotonic() + FIRST_STEP_SECONDS
        while not server.steps_done("banking"):
            if time.monotonic() > deadline:
                raise SystemExit(f"The training has taken no step. {server.pipeline('banking')['next_reason']}")
            time.sleep(1)
        before = server.steps_done("banking")
        busy = await _latencies(server)
        if (steps := server.steps_done("banking") - before) <= 0:
            raise SystemExit("The training did not go on while the calls were timed.")
    ratio = round(busy["median"] / idle["median"], 2)
    return {"memory_mb": memory, "idle_ms": idle, "training_ms": busy, "steps_meanwhile": steps, "ratio": ratio}


async def _latencies(server: Loop) -> dict[str, float]:
    headers = {"authorization": f"Bearer {server.connection.key}", "x-loop-pipeline": "traffic"}
    url = f"{server.connection.url}/v1/chat/completions"
    taken = await drive(url, "teacher", WITH_DETAILS, headers, 1, CALLS * PAUSE_SECONDS, PAUSE_SECONDS)
    return {
        "median": round(statistics.median(taken) * 1000, 2),
        "p95": round(statistics.quantiles(taken, n=20)[-1] * 1000, 2),
    }
