"""Answers a second through the gateway to 8 callers, on Banking77: the automatic model's, over the decoder's."""

from pathlib import Path
from typing import Any

from benchmarks import banking_versions


def run(data: Path) -> dict[str, Any]:
    automatic, decoder = banking_versions.automatic(data).serving, banking_versions.decoder(data).serving
    ratio = automatic["answers_per_second"] / decoder["answers_per_second"]
    return {"automatic": automatic, "decoder": decoder, "ratio": round(ratio, 2)}
