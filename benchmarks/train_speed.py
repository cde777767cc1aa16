"""Samples a second of our trainer over those of TRL's SFTTrainer. See docs/performance.md."""

import json
import os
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
import torch

from benchmarks import public_data
from benchmarks.peers import Options, fastest, peer_python
from tuneloop.backends.engine_process import ALLOCATOR
from tuneloop.backends.local_engine import LocalEngine
from tuneloop.base.settings import EngineSettings, Settings
from tuneloop.engine.decoder.adapter import Adapter, LoraProjection
from tuneloop.engine.decoder.attention import PrefixTree
from tuneloop.engine.decoder.examples import tokenize
from tuneloop.engine.decoder.model import Decoder
from tuneloop.engine.decoder.packing import PackLimits, TokenRow, mean_loss
from tuneloop.engine.hardware import Hardware
from tuneloop.models import files
from tuneloop.models.architecture import Architecture
from tuneloop.models.catalogue import DEFAULT_MODEL, Catalogue
from tuneloop.models.interface import Base, Example, Recipe, TrainingJob, Weights
from tuneloop.models.memory import GB
from tuneloop.models.recipe import BATCH_ROWS, DatasetStats, RecipeOverrides, automatic_recipe
from tuneloop.models.renderer import renderer_for
from tuneloop.prompts.conversation import Prompt, read_answer
from tuneloop.prompts.tasks import Task

PEER = ["trl==1.20.0", "peft==0.22.0", "transformers==5.27.1", "torch"]
# One for each round. The rate does not change the speed, so each side is tuned at no cost.
RATES = (2e-3, 4e-3)
UNSEEN = 64
TASK = Task("label", labels=77)
LEAN: Options = {"attention": "sdpa", "rows_at_once": 2}
# Each costs memory, so it is kept only if it is clearly faster.
TRIALS: Options = {"rows_at_once": BATCH_ROWS, "attention": "eager"}
CLEARLY_FASTER = 0.95
# TRL's logits are past the largest block that glibc reuses, and mapping them afresh can halve its speed.
PEER_ALLOCATOR = ALLOCATOR | {"MALLOC_MMAP_MAX_": "0", "MALLOC_TRIM_THRESHOLD_": str(2**40)}
SETTINGS = EngineSettings(device="cpu")


@dataclass(frozen=True)
class Round:
    step_seconds: list[float]  # Without the first step, which includes start-up.
    peak_bytes: int


def compare(data: Path, system: str, count: int) -> dict[str, Any]:
    drawn = public_data.draw(public_data.banking77(data, "train", system), count + UNSEEN)
    examples = [Example(Prompt(row["messages"][:-1]), read_answer(public_data.answer_of(row))) for row in drawn]
    rows, unseen = examples[:count], examples[count:]
    base = Catalogue(Settings()).pin(DEFAULT_MODEL)
    trl = partial(_trl, peer_python("trl", PEER), base)
    options = _tuned(trl, rows[: max(count // 4, 2 * BATCH_ROWS)])
    sides = {"tuneloop": partial(_ours, base, rows), "trl": partial(trl, options, rows)}
    rounds: dict[str, list[Round]] = {name: [] for name in sides}
    losses: dict[str, dict[float, float]] = {name: {} for name in sides}
    hardware, renderer = Hardware.choose(SETTINGS), renderer_for(base)
    with tempfile.TemporaryDirectory() as folder:
        for rate in RATES:
            recipe = automatic_recipe(DatasetStats(TASK, count, 77), RecipeOverrides(epochs=1, learning_rate=rate), 0)
            for name, side in sides.items():
                print(f"{name}, at a rate of {rate}", file=sys.stderr)
                rounds[name].append(_watch(partial(side, recipe, adapter := Path(folder, f"{name} {rate}"))))
                losses[name][rate] = _loss(base, adapter, unseen, hardware)
    ours, theirs = (_summary(rounds[name], losses[name]) for name in sides)
    peak, work = _matmul_peak(hardware), _needed_work(renderer.architecture, _tokenised(base, rows))
    return {
        "precision": str(hardware.dtype),
        "system_tokens": len(renderer.tokenizer.encode(system)),
        "matmul_peak_gflops": round(peak / 1e9),
        "share_of_peak": round(work * ours["samples_per_second"] / peak, 2),
        "ratio": round(ours["samples_per_second"] / theirs["samples_per_second"], 2),
        "memory_ratio": round(ours["peak_gb"] / theirs["peak_gb"], 2),
        "tuneloop": ours,
        "trl": theirs,
        "peer": [*PEER, options],
    }


def _tuned(trl: Callable[[Options, list[Example], Recipe, Path], list[float]], rows: list[Example]) -> Options:
    def speed(options: Options) -> float:
        with tempfile.TemporaryDirectory() as folder:
            try:
                recipe = automatic_recipe(DatasetStats(TASK, len(rows), 77), RecipeOverrides(epochs=1), 0)
                times = trl(options, rows, recipe, Path(folder))
            except ChildProcessError as error:  # As for lack of memory.
                print(error, file=sys.stderr)
                return 0
        seconds = times[-1] - times[0]
        print(f"trl, {json.dumps(options)}: {seconds:.1f} s", file=sys.stderr)
        return 1 / seconds

    return fastest(LEAN, TRIALS, speed, CLEARLY_FASTER)


def _matmul_peak(hardware: Hardware) -> float:
    side, seconds = 2048, []
    matrix = torch.randn(side, side, dtype=hardware.dtype)
    for _ in range(20):
        began = perf_counter()
        matrix @ matrix
        seconds.append(perf_counter() - began)
    return 2 * side**3 / min(seconds)


def _needed_work(arch: Architecture, rows: list[TokenRow]) -> float:
    """A sample's operations in the frozen matrices, forward and back, with each step's shared prefix counted once."""
    steps = [rows[start : start + BATCH_ROWS] for start in range(0, len(rows), BATCH_ROWS)]
    tokens = sum(len(PrefixTree.of(sorted((row.inputs for row in step), key=bytes)).items) for step in steps)
    head = arch.vocab_size * arch.hidden_size
    layers = arch.num_layers * sum(inputs * sum(outputs.values()) for inputs, outputs in arch.projections.values())
    return 4 * (tokens * layers + sum(row.answer_length for row in rows) * head) / len(rows)


def _tokenised(base: Base, examples: list[Example]) -> list[TokenRow]:
    return [row for tokenized in tokenize(renderer_for(base), examples) for row in tokenized.rows]


def _loss(base: Base, adapter: Path, unseen: list[Example], hardware: Hardware) -> float:
    """Each side orders its rows in its own way, so their training losses cannot be compared."""
    arch, rows = renderer_for(base).architecture, _tokenised(base, unseen)
    decoder = Decoder(files.full_folder(base), arch, hardware, forward_only=False)
    stored = Adapter.load(adapter, arch)
    weights = stored.with_weights(stored.flat.to(hardware.dtype))
    limits = PackLimits.within(hardware, arch, stored.rank, max(len(row.tokens) for row in rows), base.id)
    with torch.no_grad():
        return round(mean_loss(decoder, LoraProjection(weights, weights), rows, limits), 2)


def _ours(base: Base, rows: list[Example], recipe: Recipe, output: Path) -> list[float]:
    times = []
    engine = LocalEngine(SETTINGS)
    with tempfile.TemporaryDirectory() as folder, closing(engine):
        job = TrainingJob(Weights(base), rows, [], recipe, Path(folder), output)
        engine.train(job, lambda _: times.append(perf_counter()), lambda: True)
    return times


def _trl(python: Path, base: Base, options: Options, rows: list[Example], recipe: Recipe, output: Path) -> list[float]:
    job = {
        "output": str(output),
        "model": str(files.full_folder(base)),
        "rows": [[row.prompt.messages, row.answer.text] for row in rows],
        "recipe": asdict(recipe),
        "batch": BATCH_ROWS,
        **options,
        "memory": int(0.9 * psutil.virtual_memory().available),
        "bf16": Hardware.choose(SETTINGS).dtype == torch.bfloat16,
    }
    environment = PEER_ALLOCATOR | os.environ | {"HF_HUB_OFFLINE": "1", "HF_HUB_DISABLE_TELEMETRY": "1"}
    command = [python, Path(__file__).with_name("train_speed_trl.py")]
    done = subprocess.run(command, input=json.dumps(job), capture_output=True, text=True, env=environment)
    if done.returncode:
        raise ChildProcessError(f"TRL failed:\n{done.stderr[-2000:]}")
    return list(json.loads(done.stdout.splitlines()[-1]))


def _watch(side: Callable[[], list[float]]) -> Round:
    """Runs a side, which says when each step ended, and follows the resident memory of the process that it starts."""
    peak = 0
    with ThreadPoolExecutor(1) as pool:
        running = pool.submit(side)
        while wait([running], timeout=0.1).not_done:
            with suppress(psutil.Error):
                peak = max(peak, sum(child.memory_info().rss for child in psutil.Process().children()))
    return Round([end - start for start, end in pairwise(running.result())], peak)


def _summary(rounds: list[Round], losses: dict[float, float]) -> dict[str, Any]:
    # Every round takes the same steps, so a step's shortest time is the one least disturbed by other programs.
    seconds = [min(times) for times in zip(*(each.step_seconds for each in rounds), strict=True)]
    return {
        "samples_per_second": round(BATCH_ROWS / statistics.mean(seconds), 2),
        "each_round": [round(BATCH_ROWS / statistics.mean(each.step_seconds), 2) for each in rounds],
        "peak_gb": round(max(each.peak_bytes for each in rounds) / GB, 2),
        "unseen_loss": min(losses.values()),
        "loss_by_rate": losses,
    }
