"""What a saved call costs on PostgreSQL, in the server, in the database and on its disk."""

import asyncio
import json
import tempfile
import time
from contextlib import ExitStack, closing
from pathlib import Path
from typing import Any

import psutil
import psycopg
import uvloop

from benchmarks import services
from benchmarks.gateway_load import WITH_DETAILS, drive, start_upstream
from benchmarks.nodes import KEY, Node
from tuneloop.cli.connection import ServerConnection
from tuneloop.models.catalogue import DEFAULT_MODEL

CONNECTIONS = 64
SECONDS = 20


def run(data: Path) -> dict[str, Any]:
    with tempfile.TemporaryDirectory() as folder, closing(services.PostgreSql()) as postgresql:
        return {f"{count} servers": uvloop.run(_measure(postgresql, Path(folder), count)) for count in (1, 2)}


async def _measure(postgresql: services.PostgreSql, folder: Path, count: int) -> dict[str, Any]:
    upstream, url = await start_upstream(), postgresql.new_database()
    relayed = [{"name": "stand-in", "base_url": f"http://127.0.0.1:{upstream.sockets[0].getsockname()[1]}/v1"}]
    variables = {"TUNELOOP_DATABASE_URL": url, "TUNELOOP_UPSTREAMS": json.dumps(relayed)}
    headers = {"authorization": f"Bearer {KEY}", "x-loop-pipeline": "support"}
    with ExitStack() as stack, psycopg.connect(url, autocommit=True) as db:
        started = (Node(folder / f"home-{count}", str(n), "serve --no-worker", variables) for n in range(count))
        nodes = [stack.enter_context(closing(node)).wait() for node in started]
        api = ServerConnection(nodes[0].url, KEY)
        api.call("POST", "/api/loop/pipelines", {"name": "support", "model": {"id": DEFAULT_MODEL}})
        time.sleep(2)  # Until every server knows of it.

        async def load(seconds: float) -> list[float]:
            calls = (
                drive(f"{node.url}/v1/chat/completions", "teacher", WITH_DETAILS, headers, CONNECTIONS, seconds)
                for node in nodes
            )
            return sorted(latency for some in await asyncio.gather(*calls) for latency in some)

        warm_up = len(await load(2))
        before, began = _readings(db, nodes), time.monotonic()
        latencies = await load(SECONDS)
        seconds, after = time.monotonic() - began, _readings(db, nodes)
        if (saved := api.call("GET", "/api/loop/stats")["stats"]["traces"]) != warm_up + len(latencies):
            raise RuntimeError(f"{warm_up + len(latencies)} calls were answered, but {saved} were saved.")
        return {
            "calls_per_second": round(len(latencies) / seconds),
            "median_ms": round(1000 * latencies[len(latencies) // 2]),
            "each_call": {name: round((after[name] - before[name]) / len(latencies)) for name in before},
            "server_mb": round(psutil.Process(nodes[0].process.pid).memory_info().rss / 2**20),
            "connections": _connections(db),
        }


def _connections(db: psycopg.Connection[Any]) -> int:
    return int(_value(db, "SELECT count(*) - 1 FROM pg_stat_activity WHERE datname = current_database()"))


def _readings(db: psycopg.Connection[Any], nodes: list[Node]) -> dict[str, float]:
    postmaster = psutil.Process(db.info.backend_pid).parent()
    return {
        "server_cpu_us": _cpu_us([psutil.Process(node.process.pid) for node in nodes]),
        "database_cpu_us": _cpu_us([postmaster, *postmaster.children()]),
        "stored_bytes": _value(db, "SELECT pg_database_size(current_database())"),
        "wal_bytes": _value(db, "SELECT pg_current_wal_lsn() - '0/0'"),
        "log_bytes": sum(node.log.stat().st_size for node in nodes),
    }


def _cpu_us(processes: list[psutil.Process]) -> float:
    return 1e6 * float(sum(sum(process.cpu_times()[:4]) for process in processes))


def _value(db: psycopg.Connection[Any], query: str) -> float:
    return float(db.execute(query).fetchall()[0][0])
