"""The whole loop with the automatic model on 1,100 tool calls of SNIPS. Right means the tool and every argument."""

from pathlib import Path
from typing import Any

from benchmarks import loop, public_data

ROWS = 1100  # The held-back ones included.


def run(data: Path) -> dict[str, Any]:
    rows, unseen = public_data.draw(public_data.snips(data, "train"), ROWS), public_data.snips(data, "test")
    with loop.serving() as server:
        server.create("snips", model=None)
        return server.go_live("snips", rows) | {"score": server.accuracy("loop-snips", unseen, max_tokens=160)}
