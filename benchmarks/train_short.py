"""Samples a second of our trainer over those of TRL's SFTTrainer, on short prompts. See docs/performance.md."""

import csv
import json
import os
import random
import statistics
import subprocess
import sys
import tempfile
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor, wait
from contextlib import closing, suppress
from dataclasses import asdict, dataclass
from functools import partial
from itertools import pairwise
from pathlib import Path
from time import perf_counter
from typing import Any

import psutil

from benchmarks.peers import peer_python
from tuneloop.conversation import Answer, Message, Prompt
from tuneloop.models import files
from tuneloop.models.catalogue import DEFAULT_MODEL, Catalogue
from tuneloop.models.child import ALLOCATOR
from tuneloop.models.interface import Base, Example, TrainingJob, Weights
from tuneloop.models.local_engine import LocalEngine
from tuneloop.models.memory import GB
from tuneloop.models.recipe import BATCH_ROWS, automatic_recipe
from tuneloop.settings import EngineSettings, Settings

PEER = ["trl==1.20.0", "peft==0.22.0", "transformers==5.27.1", "torch"]
SYSTEM = "You route messages for a bank. Reply with the intent of the customer's message and nothing else."
ROWS, ROUNDS = 64, 2
RECIPE = automatic_recipe(ROWS, 77, seed=0, epochs=1)

Curve = tuple[list[float], list[float]]  # When each step ended, and its loss.


@dataclass(frozen=True)
class Round:
    step_seconds: list[float]  # Without the first step, which includes start-up.
    losses: list[float]
    peak_bytes: int


def run(data: Path) -> dict[str, Any]:
    with (data / "banking77" / "train.csv").open(encoding="utf-8", newline="") as file:
        intents = {row["text"]: row["category"] for row in csv.DictReader(file)}
    rows = [
        Example(Prompt([Message(role="system", content=SYSTEM), Message(role="user", content=text)]), Answer(intent))
        for text, intent in random.Random(0).sample(sorted(intents.items()), ROWS)
    ]
    base = Catalogue(Settings()).pin(DEFAULT_MODEL)
    sides = {"tuneloop": partial(_ours, base, rows), "trl": partial(_trl, peer_python("trl", PEER), base, rows)}
    rounds: dict[str, list[Round]] = {name: [] for name in sides}
    for number in range(1, ROUNDS + 1):
        for name, side in sides.items():
            print(f"Round {number} of {ROUNDS}: {name}", file=sys.stderr)
            rounds[name].append(_watch(side))
    ours, theirs = _summary(rounds["tuneloop"]), _summary(rounds["trl"])
    return {
        "ratio": round(ours["samples_per_second"] / theirs["samples_per_second"], 2),
        "memory_ratio": round(ours["peak_gb"] / theirs["peak_gb"], 2),
        "tuneloop": ours,
        "trl": theirs,
        "peer": PEER,
    }


def _ours(base: Base, rows: list[Example]) -> Curve:
    times = []
    engine = LocalEngine(EngineSettings(device="cpu", precision="fp32"))
    with tempfile.TemporaryDirectory() as folder, closing(engine):
        job = TrainingJob(Weights(base), rows, [], RECIPE, Path(folder, "checkpoints"), Path(folder, "adapter"))
        trained = engine.train(job, lambda _: times.append(perf_counter()), lambda: True)
    return times, [step.train_loss for step in trained.steps]


def _trl(python: Path, base: Base, rows: list[Example]) -> Curve:
    job = {
        "model": str(files.full_folder(base)),
        "rows": [[row.prompt.messages, row.answer.text] for row in rows],
        "recipe": asdict(RECIPE),
        "batch": BATCH_ROWS,
    }
    environment = os.environ | ALLOCATOR | {"HF_HUB_OFFLINE": "1", "HF_HUB_DISABLE_TELEMETRY": "1"}
    command = [python, Path(__file__).with_name("train_short_trl.py")]
    done = subprocess.run(command, input=json.dumps(job), capture_output=True, text=True, env=environment)
    if done.returncode:
        sys.exit(f"TRL failed:\n{done.stderr[-2000:]}")
    result = json.loads(done.stdout.splitlines()[-1])
    return result["times"], result["losses"]


def _watch(side: Callable[[], Curve]) -> Round:
    """Runs a side, and follows the resident memory of the process that it starts."""
    peak = 0
    with ThreadPoolExecutor(1) as pool:
        running = pool.submit(side)
        while wait([running], timeout=0.1).not_done:
            with suppress(psutil.Error):
                peak = max(peak, sum(child.memory_info().rss for child in psutil.Process().children()))
    times, losses = running.result()
    return Round([end - start for start, end in pairwise(times)], losses, peak)


def _summary(rounds: list[Round]) -> dict[str, Any]:
    # Every round takes the same steps, so a step's shortest time is the one least disturbed by other programs.
    seconds = [min(times) for times in zip(*(each.step_seconds for each in rounds), strict=True)]
    losses = rounds[0].losses
    return {
        "samples_per_second": round(BATCH_ROWS / statistics.mean(seconds), 2),
        "each_round": [round(BATCH_ROWS / statistics.mean(each.step_seconds), 2) for each in rounds],
        "peak_gb": round(max(each.peak_bytes for each in rounds) / GB, 2),
        "first_loss": round(losses[0], 2),
        "last_loss": round(statistics.mean(losses[-len(losses) // 4 :]), 2),
    }
