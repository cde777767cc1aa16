"""The whole loop on 1,100 tool calls of SNIPS. Right means the tool and every argument."""

from pathlib import Path
from typing import Any

from benchmarks import loop, public_data


def run(data: Path) -> dict[str, Any]:
    rows, unseen = public_data.draw(public_data.snips(data, "train"), 1100), public_data.snips(data, "test")
    with loop.serving() as server:
        server.create("snips")
        return server.train("snips", rows) | {"score": server.accuracy("loop-snips", unseen, max_tokens=160)}
