"""The half of `lifetime` that has a real LLM's answers, so that the two can run side by side."""

from pathlib import Path
from typing import Any

from benchmarks import lifetime


def run(data: Path) -> dict[str, Any]:
    return lifetime.with_llm(data)
