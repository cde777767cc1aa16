"""The decoder's time from import to live on Banking77, over the automatic model's. Both are scored on the same rows."""

from pathlib import Path
from typing import Any

from benchmarks import banking_versions
from benchmarks.banking_versions import DECODER_QUESTIONS


def run(data: Path) -> dict[str, Any]:
    sides = {"automatic": banking_versions.automatic(data), "decoder": banking_versions.decoder(data)}
    found = {name: side.training | {"score": side.score(DECODER_QUESTIONS)} for name, side in sides.items()}
    ratio = found["decoder"]["seconds"] / found["automatic"]["seconds"]
    return found | {"scored_on": len(sides["decoder"].marks), "ratio": round(ratio, 2)}
