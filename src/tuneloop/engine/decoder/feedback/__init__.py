"""DPO, KTO and GRPO. TRL's trainers compute each step's loss, on the engine's own forward pass.

Importing it takes seconds, so supervised training never does.
"""

import os

_CLUSTER = ("RANK", "WORLD_SIZE", "PMI_SIZE")

# TRL sees a single process, whatever cluster the operator's environment describes.
for _name in [name for name in os.environ if name.startswith("ACCELERATE_") or name.endswith(_CLUSTER)]:
    del os.environ[_name]
os.environ["TRL_EXPERIMENTAL_SILENCE"] = "1"  # Sampling by other means than its own is marked as such.
