"""The whole loop at the default floors on 1,100 rows of Banking77, and the live version on the test split."""

import time
from pathlib import Path
from typing import Any

from benchmarks import loop, public_data


def run(data: Path) -> dict[str, Any]:
    rows, unseen = public_data.draw(public_data.banking77(data, "train"), 1100), public_data.banking77(data, "test")
    with loop.serving() as server:
        server.create("banking")
        training = server.train("banking", rows)
        began = time.monotonic()
        score = server.accuracy("loop-banking", unseen, max_tokens=32)
        return training | {"answers_per_second": round(len(unseen) / (time.monotonic() - began), 1), "score": score}
