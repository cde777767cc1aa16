"""Training beside TRL, behind a system prompt that lists every intent."""

from pathlib import Path
from typing import Any

from benchmarks import public_data, train_speed


def run(data: Path) -> dict[str, Any]:
    return train_speed.compare(data, public_data.long_banking_prompt(data), count=32)
