"""The whole loop with the automatic model on 1,100 rows of Banking77, and the live version on the test split."""

from pathlib import Path
from typing import Any

from benchmarks import banking_versions, loop, public_data, takeover
from benchmarks.banking_versions import ROWS, SLUG

MEASURED = 1000


def run(data: Path) -> dict[str, Any]:
    version = banking_versions.automatic(data)
    result = version.training | version.serving | {"score": version.score()}
    traffic = public_data.draw(public_data.banking77(data, "train"))[ROWS:]
    if len(traffic) < takeover.AUDITS + MEASURED:
        return result
    audited, unseen = traffic[: takeover.AUDITS], traffic[takeover.AUDITS :][:MEASURED]
    with takeover.paid_model(traffic) as upstream, loop.serving_from(version.home, upstream) as server:
        return result | {"takeover": takeover.measure(server, SLUG, audited, unseen).figures}
