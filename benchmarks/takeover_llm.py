"""The takeover of a real LLM's recorded answers to Banking77. An error is an answer other than the LLM's."""

from pathlib import Path
from typing import Any

from benchmarks import public_data, takeover


def run(data: Path) -> dict[str, Any]:
    return takeover.at_full_size(public_data.banking77_llm(data))
