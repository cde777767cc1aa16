"""The whole loop at the default floors on 1,100 rows of Banking77, and the live version on the test split."""

import sys
import time
from pathlib import Path
from typing import Any

from benchmarks import loop, public_data, takeover

ROWS = 1100


def run(data: Path) -> dict[str, Any]:
    rows, unseen = public_data.draw(public_data.banking77(data, "train")), public_data.banking77(data, "test")
    with takeover.paid_model(rows) as upstream, loop.serving(upstream) as server:
        server.create("banking")
        training = server.train("banking", rows[:ROWS])
        began = time.monotonic()
        score = server.accuracy("loop-banking", unseen, max_tokens=32)
        served = {"answers_per_second": round(len(unseen) / (time.monotonic() - began), 1), "score": score}
        if len(rows) < ROWS + takeover.AUDITS + takeover.MEASURED:
            return training | served
        print(training | served, file=sys.stderr)
        return training | served | {"takeover": takeover.measure(server, "banking", iter(rows[ROWS:]))}
