"""How much of v1's accuracy a v2 keeps after training on new intents of Banking77, with replay and without."""

import random
from pathlib import Path
from typing import Any

from benchmarks import loop, public_data
from benchmarks.public_data import among, intent_of

INTENTS = 5
ROWS = 220


def run(data: Path) -> dict[str, Any]:
    train, test = public_data.banking77(data, "train"), public_data.banking77(data, "test")
    intents = random.Random(0).sample(sorted({intent_of(row) for row in train}), 2 * INTENTS)
    old, new = intents[:INTENTS], intents[INTENTS:]
    results: dict[str, Any] = {}
    with loop.serving("floors = { first_train = 180, new_samples = 180, held_back = 40 }") as server:
        for slug, percent in (("with", 50), ("without", 0)):
            # Put live by hand, so that a v2 that forgets can be measured even where the test would stop it.
            server.create(slug, training={"replay_percent": percent}, promotion={"policy": "manual"})
            found = results[f"{slug}_replay"] = {}
            for number, taught in ((1, old), (2, new)):
                server.train(slug, public_data.draw(among(train, taught), ROWS), number)
                found[f"v{number}_verdict"] = server.pipeline(slug)["active_run"]["verdict"]
                server.promote(slug)
                found[f"v{number}_on_old"] = server.accuracy(f"loop-{slug}", among(test, old), max_tokens=32)
            found["v2_on_new"] = server.accuracy(f"loop-{slug}", among(test, new), max_tokens=32)
            found["kept"] = round(found["v2_on_old"] / found["v1_on_old"], 3)
    return results | {"score": results["with_replay"]["kept"]}
