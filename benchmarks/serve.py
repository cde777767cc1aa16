"""Answers a second of a version behind a long system prompt: tuneloop's server, and llama.cpp's on the export."""

import json
import statistics
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager, suppress
from itertools import islice
from pathlib import Path
from typing import Any

import torch

from benchmarks import loop, public_data
from benchmarks.peers import Options, fastest, llama_programs
from benchmarks.public_data import Row
from benchmarks.services import free_ports
from tuneloop.base.errors import RequestError
from tuneloop.cli.connection import ServerConnection
from tuneloop.cli.export import Format, export_version

PEER = "llama-cpp-python==0.3.38"  # It holds llama.cpp at f5e6915c2.
CALLERS, ROUNDS, ROUND_CALLS = 8, 3, 64
MAX_TOKENS = 6
SLOT_TOKENS = 1024
TRAINED_ON = 64

_START: Options = {"weights": "F16", "attention": "--flash-attn on", "cache": "--no-kv-unified"}
_TRIALS: Options = {"weights": "BF16", "attention": "--flash-attn off", "cache": "--kv-unified"}


def run(data: Path) -> dict[str, Any]:
    programs = llama_programs(PEER)
    rows = iter(public_data.draw(public_data.banking77(data, "train", public_data.long_banking_prompt(data))))
    floors = f"floors = {{ first_train = {TRAINED_ON}, held_back = 1 }}"
    with loop.serving(floors) as server, tempfile.TemporaryDirectory() as folder:
        server.create("banking", training={"epochs": 1}, promotion={"policy": "manual"})
        server.train("banking", list(islice(rows, TRAINED_ON + 8)))
        server.promote("banking")
        out, _ = export_version(server.connection, "banking", None, Format.gguf, Path(folder, "out"))
        (model,) = out.glob("*.gguf")
        options = _tuned(programs, model, rows)
        with _llama_server(programs, model, options) as peer:
            return _compare({"tuneloop": server.connection, "llama.cpp": peer}, rows) | {"peer": [PEER, options]}


def _compare(sides: dict[str, ServerConnection], rows: Iterator[Row]) -> dict[str, Any]:
    rates: dict[str, list[float]] = {name: [] for name in sides}
    answers: dict[str, list[str]] = {name: [] for name in sides}
    for count in (2 * CALLERS, *[ROUND_CALLS] * ROUNDS):
        questions = list(islice(rows, count))
        for name, connection in sides.items():
            rate, said = _ask(connection, questions)
            rates[name].append(round(rate, 2))
            answers[name] += said
    medians = {name: statistics.median(each[1:]) for name, each in rates.items()}  # The first round fills the caches.
    return {
        "answers_per_second": medians,
        "rounds": rates,
        "same_answers": round(statistics.fmean(a == b for a, b in zip(*answers.values(), strict=True)), 3),
        "ratio": round(medians["tuneloop"] / medians["llama.cpp"], 2),
    }


def _tuned(programs: Path, model: Path, rows: Iterator[Row]) -> Options:
    warming, timed = list(islice(rows, CALLERS)), list(islice(rows, 3 * CALLERS))

    def speed(options: Options) -> float:
        with _llama_server(programs, model, options) as peer:
            _ask(peer, warming)
            rate, _ = _ask(peer, timed)
        print(f"llama.cpp, {json.dumps(options)}: {rate:.1f} answers a second", file=sys.stderr)
        return rate

    return fastest(_START, _TRIALS, speed)


def _ask(connection: ServerConnection, rows: Sequence[Row]) -> tuple[float, list[str]]:
    def one(row: Row) -> str:
        body = {"model": "loop-banking", "messages": row["messages"][:-1], "temperature": 0, "max_tokens": MAX_TOKENS}
        return str(connection.call("POST", "/v1/chat/completions", body)["choices"][0]["message"]["content"])

    began = time.perf_counter()
    with ThreadPoolExecutor(CALLERS) as callers:
        answers = list(callers.map(one, rows))
    return len(rows) / (time.perf_counter() - began), answers


@contextmanager
def _llama_server(programs: Path, model: Path, options: Options) -> Iterator[ServerConnection]:
    weights, (port,) = model.with_name(str(options["weights"])), free_ports(1)
    if not weights.exists():
        subprocess.run([programs / "llama-quantize", model, weights, weights.name], check=True, capture_output=True)
    threads = torch.get_num_threads()  # The physical cores that this process may use, which the engine takes too.
    flags = (
        f"--host 127.0.0.1 --port {port} --offline --no-webui --fit off --threads {threads} --cache-ram 0"
        f" --parallel {CALLERS} --ctx-size {SLOT_TOKENS * CALLERS} {options['attention']} {options['cache']}"
    )
    command = [str(programs / "llama-server"), "--model", str(weights), *flags.split()]
    peer = ServerConnection(f"http://127.0.0.1:{port}", "none")
    with subprocess.Popen(command, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL) as process:
        try:
            while not _ready(peer):
                if process.poll() is not None:
                    raise SystemExit(f"This did not start: {' '.join(command)}")
                time.sleep(0.1)
            yield peer
        finally:
            process.kill()


def _ready(peer: ServerConnection) -> bool:
    with suppress(RequestError):
        return bool(peer.call("GET", "/health"))
    return False
