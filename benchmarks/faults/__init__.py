"""Traffic, feedback and real trainings under seeded faults, checked against a record of what was acknowledged."""

import importlib
import sys
import tempfile
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack
from pathlib import Path
from random import Random
from typing import Any

from benchmarks import public_data
from benchmarks.faults import checking, injecting, sites
from benchmarks.faults.traffic import Traffic
from benchmarks.public_data import Row

SEED = 0
TRAININGS = 10  # On each database.
_TOTALS = ("faults", "lost", "doubled", "stuck")


def run(data: Path) -> dict[str, Any]:
    rows = public_data.draw(public_data.banking77(data, "train"))
    with tempfile.TemporaryDirectory() as folder, ExitStack() as stack, ThreadPoolExecutor(2) as pool:
        # Small, so that the time goes to faults and not to arithmetic. The engine and its processes are the real ones.
        importlib.import_module("tests.support.tiny_model").make_tiny_model(model := Path(folder, "model"))
        # Before either trial, so that a missing program is reported at once.
        started = {name: start(stack, Path(folder, name), model) for name, start in sites.LAYOUTS.items()}
        runs = {name: pool.submit(_trial, name, installation, rows) for name, installation in started.items()}
        results = {name: one.result() for name, one in runs.items()}
    return results | {"seed": SEED} | {name: sum(one[name] for one in results.values()) for name in _TOTALS}


def _trial(name: str, installation: sites.CurrentInstallation, rows: list[Row]) -> dict[str, Any]:
    chance = Random(f"{SEED} {name}")
    injected: list[tuple[str, str]] = []
    stalls: list[str] = []
    traffic = Traffic(installation, rows, Random(chance.random()))
    with traffic.flowing():
        for number in range(TRAININGS):
            slug = f"lesson-{number // 2}"  # So that every second training continues a live version.
            traffic.teach(slug)
            injected += injecting.disturb(installation, traffic.ledger.batches[slug], slug, chance, stalls)
            print(f"{name}: training {number + 1} of {TRAININGS}, {len(injected)} faults", file=sys.stderr)
    found = checking.check(installation, traffic.ledger)
    found.stuck += stalls
    for finding in (*found.lost, *found.doubled, *found.stuck):
        print(f"{name}: {finding}", file=sys.stderr)
    acknowledged = traffic.ledger.totals()
    checking.prove_it_notices(installation, traffic, found)
    return {
        "by_kind": Counter(kind for kind, _ in injected),
        "by_step": Counter(step for _, step in injected),
        "acknowledged": acknowledged,
        "steps_missed": [step for step in injecting.STEPS[1:-1] if step not in {hit for _, hit in injected}],
        "planted_loss_noticed": True,  # Or `prove_it_notices` would have ended the run.
        "faults": len(injected),
        **{kind: len(findings) for kind, findings in vars(found).items()},
    }
