"""The whole loop on prose: one description for each set of facts in E2E, scored by the built-in judge."""

from pathlib import Path
from typing import Any

from benchmarks import loop, public_data


def run(data: Path) -> dict[str, Any]:
    rows = public_data.draw(public_data.e2e(data))
    with loop.serving("floors = { first_train = 400, held_back = 100 }") as server:
        server.create("e2e")
        training = server.train("e2e", rows)
        return training | {"score": training["candidate_mean"]}
