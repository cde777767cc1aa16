"""The half of `lifetime` that has the people's labels, so that the two can run side by side."""

from pathlib import Path
from typing import Any

from benchmarks import lifetime


def run(data: Path) -> dict[str, Any]:
    return lifetime.with_people(data)
