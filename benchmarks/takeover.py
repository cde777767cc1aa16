"""Banking77 as an app's traffic, with a stand-in for the paid model: the share that a version takes, and its error."""

import sys
import time
from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from contextlib import closing, contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from benchmarks import callers, loop, public_data
from benchmarks.loop import Loop
from benchmarks.public_data import Row
from benchmarks.stand_in import StandIn

ROWS = 6315  # 6,000 remain when 5% are held back.
AUDITS = 1500
MEASURED = 3000
MAX_ERROR = 0.05
PAID = "paid"
_PATIENCE_SECONDS = 600
_PAGE = 100


@dataclass(frozen=True)
class Takeover:
    """What became of the unseen calls."""

    figures: dict[str, Any]
    offered: list[Row]  # Those that the version could have kept: all but the few that were drawn as audits.


def run(data: Path) -> dict[str, Any]:
    return at_full_size([*public_data.banking77(data, "train"), *public_data.banking77(data, "test")])


def at_full_size(rows: list[Row]) -> dict[str, Any]:
    """The rows' answers are the paid model's."""
    traffic = public_data.draw(rows, ROWS + AUDITS + MEASURED)
    return take_over(traffic[:ROWS], traffic[ROWS : ROWS + AUDITS], traffic[ROWS + AUDITS :]).figures


def take_over(taught: list[Row], audited: list[Row], unseen: list[Row]) -> Takeover:
    """Trains the automatic model on the paid model's answers, and then measures its takeover."""
    with paid_model(audited + unseen) as upstream, loop.serving(upstream) as server:
        server.create("banking", model=None)
        training = server.go_live("banking", taught)
        print(training, file=sys.stderr)
        found = measure(server, "banking", audited, unseen)
    return Takeover(training | found.figures, found.offered)


def measure(server: Loop, slug: str, audited: list[Row], unseen: list[Row]) -> Takeover:
    """Audits the live version, and then sends it calls that neither its training nor its threshold has seen."""
    path, guarded = f"/api/loop/pipelines/{slug}/takeover", {"model": PAID, "mode": "guarded"}

    def get(rest: str = "") -> dict[str, Any]:
        return dict(server.connection.call("GET", path + rest))

    # Every call is audited for a while, so that the audits are the same in every run.
    server.edit(slug, takeover=guarded | {"audit_percent": 100, "max_error": 0.002})
    callers.ask(server.connection, f"loop-{slug}", audited, loop.CALLERS)
    _wait("The audits were not scored", lambda: get("/audits?limit=1")["total"] >= len(audited))
    # A new bound fits the threshold afresh, on all of them. That ends in a threshold, or in more audits to wait for.
    server.edit(slug, takeover=guarded | {"audit_percent": None, "max_error": MAX_ERROR})
    _wait("No threshold was fitted", lambda: (now := get())["threshold"] is not None or now["audits_missing"])
    before = get()
    pages = (get(f"/audits?limit={_PAGE}&offset={offset}") for offset in range(0, len(audited), _PAGE))
    scored = [audit for page in pages for audit in page["audits"] if audit["wrong"] is not None]

    replies = callers.ask(server.connection, f"loop-{slug}", unseen, loop.CALLERS)
    audit_ids, after = _audit_ids(server, slug), get()
    offered = [(row, reply) for row, reply in zip(unseen, replies, strict=True) if reply.sample_id not in audit_ids]
    kept = [reply.right for _, reply in offered if reply.answered and reply.answered_by != PAID]
    figures = {
        **{name: before[name] for name in ("audits", "threshold", "expected_share", "error_on_all_audits")},
        "error_on_surest_audits": {f"{share:.0%}": _error_on_surest(scored, share) for share in (0.2, 0.4, 0.6, 0.8)},
        "threshold_held": (after["threshold"], after["mode"]) == (before["threshold"], before["mode"]),
        "routes": dict(Counter(after["calls"]) - Counter(before["calls"])),
    }
    return Takeover(figures | share_and_error(kept, len(offered)), [row for row, _ in offered])


def share_and_error(kept: Sequence[bool], calls: int) -> dict[str, Any]:
    """`kept` says, of each call that was kept, whether its answer was the paid model's."""
    error = round(kept.count(False) / len(kept), 4) if kept else None
    return {"calls": calls, "share": round(len(kept) / calls, 4), "error": error}


@contextmanager
def paid_model(rows: Sequence[Row]) -> Iterator[str]:
    """Answers with the rows' own answers. It gives its settings as an upstream."""
    answers = {public_data.question_of(row): public_data.answer_of(row) for row in rows}
    with closing(StandIn(lambda _, body: answers[body["messages"][-1]["content"]])) as upstream:
        yield f'upstreams = [{{ name = "{PAID}", base_url = "{upstream.url}/v1" }}]'


def _audit_ids(server: Loop, slug: str) -> set[str]:
    found: list[str] = []
    path = f"/api/loop/traces?pipeline={slug}&route=audit&limit={_PAGE}"
    while page := server.connection.call("GET", f"{path}&offset={len(found)}")["traces"]:
        found += [sample["id"] for sample in page]
    return set(found)


def _error_on_surest(audits: list[dict[str, Any]], share: float) -> float | None:
    familiar = (audit for audit in audits if audit["confidence"] is not None)
    surest = sorted(familiar, key=lambda audit: -audit["confidence"])[: round(share * len(audits))]
    return round(sum(audit["wrong"] for audit in surest) / len(surest), 4) if surest else None


def _wait(fault: str, done: Callable[[], object]) -> None:
    deadline = time.monotonic() + _PATIENCE_SECONDS
    while not done():
        if time.monotonic() > deadline:
            raise SystemExit(f"{fault} within {_PATIENCE_SECONDS} s.")
        time.sleep(0.5)
