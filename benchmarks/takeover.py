"""Banking77 as an app's traffic, with a stand-in for the paid model: the share that a version takes, and its error."""

import json
import time
from collections.abc import Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing, contextmanager
from itertools import islice
from pathlib import Path
from statistics import fmean
from typing import Any

from benchmarks import loop, public_data
from benchmarks.loop import Loop
from benchmarks.public_data import Row
from benchmarks.stand_in import StandIn

ROWS = 6000
AUDITS = 1500
MEASURED = 1000
TAKEOVER = {"model": "paid", "mode": "guarded", "max_error": 0.05}


def run(data: Path) -> dict[str, Any]:
    everything = public_data.draw([*public_data.banking77(data, "train"), *public_data.banking77(data, "test")])
    traffic = iter(everything)
    # No second training, so that the calls that are measured are new to the version.
    with (
        paid_model(everything) as upstream,
        loop.serving(f"floors = {{ first_train = {ROWS}, new_samples = 100000 }}\n{upstream}") as server,
    ):
        server.create("banking", takeover=TAKEOVER | {"learn_from_model": True}, training={"epochs": 1}, enabled=False)
        while server.pipeline("banking")["minimums"]["short"]:
            send(server, "banking", list(islice(traffic, 100)))
        server.edit("banking", enabled=True)
        return server.finished("banking", 1) | measure(server, "banking", traffic)


def measure(server: Loop, slug: str, traffic: Iterator[Row]) -> dict[str, Any]:
    """Audits the live version, and then sends it calls that neither its training nor its threshold has seen."""
    pipeline = f"/api/loop/pipelines/{slug}"

    def status() -> dict[str, Any]:
        return dict(server.connection.call("GET", f"{pipeline}/takeover"))

    def wait_for_audits() -> None:
        while server.connection.call("GET", f"{pipeline}/takeover/audits")["total"] < min(status()["audits"], AUDITS):
            time.sleep(2)

    # Auditing every call for a while saves replaying three others for each. A new bound fits the threshold afresh.
    server.connection.call("PUT", pipeline, {"takeover": TAKEOVER | {"audit_percent": 100, "max_error": 0.002}})
    send(server, slug, list(islice(traffic, max(0, AUDITS - status()["audits"]))))
    wait_for_audits()
    server.connection.call("PUT", pipeline, {"takeover": TAKEOVER | {"audit_percent": None}})
    # A fit ends in a threshold, or in a number of audits to wait for.
    while (before := status())["threshold"] is None and not before["audits_missing"]:
        time.sleep(1)
    pages = (
        server.connection.call("GET", f"{pipeline}/takeover/audits?limit=100&offset={n}") for n in range(0, AUDITS, 100)
    )
    scored = [audit for page in pages for audit in page["audits"] if audit["wrong"] is not None]
    answers = send(server, slug, list(islice(traffic, MEASURED)))
    kept = [right for answered_by, right in answers if answered_by != TAKEOVER["model"]]
    audits = status()["calls"]["audit"] - before["calls"]["audit"]
    return {
        **{name: before[name] for name in ("audits", "threshold", "expected_share", "error_on_all_audits")},
        "error_on_surest_audits": {f"{share:.0%}": _error_on_surest(scored, share) for share in (0.2, 0.4, 0.6, 0.8)},
        "calls": len(answers) - audits,
        "share": round(len(kept) / (len(answers) - audits), 4),
        "error": round(kept.count(False) / len(kept), 4) if kept else None,
    }


def _error_on_surest(audits: list[dict[str, Any]], share: float) -> float:
    surest = sorted(audits, key=lambda audit: -audit["confidence"])[: round(share * len(audits))]
    return round(fmean(audit["wrong"] for audit in surest), 4)


def send(server: Loop, slug: str, rows: Sequence[Row]) -> list[tuple[str, bool]]:
    """Who answered each call, and whether rightly."""

    def ask(row: Row) -> tuple[str, bool]:
        body = {"model": f"loop-{slug}", "messages": row["messages"][:-1]}
        with server.connection.open("POST", "/v1/chat/completions", body) as reply:
            said = json.load(reply)["choices"][0]["message"]["content"]
            return reply.headers["X-Loop-Answered-By"], said == public_data.answer_of(row)["content"]

    with ThreadPoolExecutor(loop.CALLERS) as callers:
        return list(callers.map(ask, rows))


@contextmanager
def paid_model(rows: Sequence[Row]) -> Iterator[str]:
    """Answers with the data set's labels. It gives its settings as an upstream."""
    labels = {public_data.question_of(row): public_data.answer_of(row) for row in rows}
    with closing(StandIn(lambda _, body: labels[body["messages"][-1]["content"]])) as upstream:
        yield f'upstreams = [{{ name = "paid", base_url = "{upstream.url}/v1" }}]'
