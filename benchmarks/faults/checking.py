"""Holds what the API shows against the record of what it acknowledged."""

import time
from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import Any

from benchmarks.faults.sites import CurrentInstallation
from benchmarks.faults.traffic import SLUG, Ledger, Traffic
from tuneloop.base.errors import RequestError
from tuneloop.store.tables import pipelines, training_events, trainings

_PAGE = 200
_WEBHOOK_SECONDS = 60
_SPOOL_SECONDS = 60
_ONCE = {"built", "checkpoint_ready", "evaluating", "promoted"}


@dataclass
class Findings:
    lost: list[str] = field(default_factory=list)
    doubled: list[str] = field(default_factory=list)
    stuck: list[str] = field(default_factory=list)


def check(installation: CurrentInstallation, ledger: Ledger) -> Findings:
    found = Findings()
    found.lost += [f"the call {question!r}, which was answered and not saved" for question in ledger.unsaved]
    found.lost += [f"the feedback on {sample_id}, which was not found" for sample_id in ledger.denied]
    _spools(installation, found)
    _samples(installation, ledger, found)
    for slug, batches in ledger.batches.items():
        _trainings(installation, slug, batches, found)
    return found


def prove_it_notices(installation: CurrentInstallation, traffic: Traffic, before: Findings) -> None:
    """Deletes a sample and fails a training, repeats a sample and a step, and adds a training that cannot begin."""
    ledger = traffic.ledger
    gone, twice = sorted(ledger.samples.keys() - ledger.in_doubt - ledger.corrections.keys())[:2]
    installation.insist("DELETE", f"/api/loop/traces/{gone}")
    copy = {"deployment_id": SLUG, "messages": [{"role": "user", "content": ledger.samples[twice]}], "completion": "-"}
    installation.insist("POST", "/api/loop/traces", copy)
    with installation.db.writing() as conn:
        last = conn.execute(trainings.select().order_by(trainings.c.created_at.desc())).first()
        assert last
        conn.execute(trainings.update().where(trainings.c.id == last.id).values(state="failed", version=None))
        conn.execute(pipelines.update().where(pipelines.c.live_id == last.id).values(live_id=last.replaced_id))
        event = {"state": "trained", "reason": "Planted.", "actor": "", "at": last.created_at}
        conn.execute(training_events.insert().values(training_id=last.id, **event))
    traffic.teach("planted", enabled=False)
    new = {kind: set(found) - set(getattr(before, kind)) for kind, found in vars(check(installation, ledger)).items()}
    if {kind: len(found) for kind, found in new.items()} != {"lost": 2, "doubled": 2, "stuck": 1}:
        raise SystemExit(f"The check did not notice exactly what was planted: {new}")


def _spools(installation: CurrentInstallation, found: Findings) -> None:
    deadline = time.monotonic() + _SPOOL_SECONDS
    for number, server in enumerate(installation.servers):
        while waiting := installation.insist("GET", "/api/loop/stats", server=number)["stats"]["waiting_calls"]:
            if time.monotonic() > deadline:
                found.stuck.append(f"{waiting} calls in a spool, as {server.url} sees it")
                break
            time.sleep(0.5)


def _samples(installation: CurrentInstallation, ledger: Ledger, found: Findings) -> None:
    stored = {one["id"]: one["messages"][-1]["content"] for one in _listed(installation)}
    for sample_id, question in ledger.samples.items():
        if sample_id in ledger.deleted and sample_id in stored:
            found.lost.append(f"the deletion of {sample_id}")
        elif sample_id not in ledger.in_doubt and stored.get(sample_id) != question:
            found.lost.append(f"the sample {sample_id}: {question!r} is now {stored.get(sample_id)!r}")
    found.doubled += [f"the question {text!r}" for text, copies in Counter(stored.values()).items() if copies > 1]
    for sample_id in ledger.corrections.keys() & stored.keys():
        signals = installation.insist("GET", f"/api/loop/traces/{sample_id}/signals")["signals"]
        if (copies := [one["correction"] for one in signals].count(ledger.corrections[sample_id])) != 1:
            (found.doubled if copies else found.lost).append(f"the correction of {sample_id}")
    if (counted := installation.insist("GET", "/api/loop/stats")["stats"]["traces"]) != len(stored):
        (found.doubled if counted > len(stored) else found.lost).append(f"a count: {counted} of {len(stored)} samples")


def _listed(installation: CurrentInstallation) -> Iterator[dict[str, Any]]:
    offset = 0
    while page := installation.insist("GET", f"/api/loop/traces?limit={_PAGE}&offset={offset}")["traces"]:
        yield from page
        offset += _PAGE


def _trainings(installation: CurrentInstallation, slug: str, batches: int, found: Findings) -> None:
    attempts = installation.insist("GET", f"/api/loop/pipelines/{slug}/attempts")["attempts"]
    found.doubled += [f"a training of {slug}"] * (len(attempts) - batches)
    found.stuck += [f"a training of {slug} that never began"] * (batches - len(attempts))
    for one in attempts:
        name = f"{slug} #{one['attempt']}"
        timeline = installation.insist("GET", f"/api/loop/training-runs/{one['run_id']}")["timeline"]
        # Being held up, and going on, are events without a change of state.
        moves = Counter(event["to_state"] for event in timeline if "held" not in event["reason"].split()[:3])
        found.doubled += [f"{state} of {name}" for state in _ONCE if moves[state] > 1]
        if one["outcome"] == "running":
            found.stuck.append(f"{name}: {one['explanation']['detail']}")
        elif one["outcome"] in ("failed", "not_tested", "stopped"):
            found.lost.append(f"{name}: {one['explanation']['detail']}")
        elif one["version"] and (told := _told_of(installation, one["run_id"])) != 1:
            (found.doubled if told else found.lost).append(f"the webhook of {name}")
    if live := max(one["version"] or 0 for one in attempts or [{"version": 0}]):
        _serving(installation, slug, live, found)


def _told_of(installation: CurrentInstallation, training_id: str) -> int:
    """A repeat with the same ID is what the webhook promises, and no second event."""
    deadline = time.monotonic() + _WEBHOOK_SECONDS
    while True:
        events = [one for one in installation.outside.events if one["event"] == "went_live"]
        if (ids := {one["id"] for one in events if one["training_id"] == training_id}) or time.monotonic() > deadline:
            return len(ids)
        time.sleep(1)


def _serving(installation: CurrentInstallation, slug: str, version: int, found: Findings) -> None:
    body = {"model": f"loop-{slug}", "messages": [{"role": "user", "content": "Hello"}], "max_tokens": 4}
    for server in installation.servers:
        try:
            with server.open("POST", "/v1/chat/completions", body) as reply:
                answered_by = reply.headers["X-Loop-Answered-By"]
        except RequestError as refusal:
            answered_by = refusal.message
        if answered_by != f"v{version}":
            found.lost.append(f"v{version} of {slug} at {server.url}: {answered_by}")
