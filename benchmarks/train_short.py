"""Training beside TRL, behind a system prompt of two sentences."""

from pathlib import Path
from typing import Any

from benchmarks import train_speed

SYSTEM = "You route messages for a bank. Reply with the intent of the customer's message and nothing else."
ROWS = 320  # Forty steps, the fewest that the automatic recipe aims for.


def run(data: Path) -> dict[str, Any]:
    return train_speed.compare(data, SYSTEM, count=ROWS)
