"""How long the searches here go on. `FUZZ_SCALE=20 FUZZ_SEED=1 pytest tests/robustness` makes a longer, new one."""

import os

from hypothesis import seed, settings

SCALE = int(os.environ.get("FUZZ_SCALE", 1))
SEED = int(os.environ.get("FUZZ_SEED", 0))


def examples(count, **more):
    return lambda test: seed(SEED)(settings(max_examples=count * SCALE, **more)(test))
