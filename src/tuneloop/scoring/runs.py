"""Scoring runs, which score a fixed list of samples or generate alternatives for them."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, field
from datetime import datetime
from statistics import mode
from typing import Any, Literal

import sqlalchemy as sa

from tuneloop.base import clock
from tuneloop.base.errors import Conflict, NotFound, Unprocessable
from tuneloop.base.ids import new_id
from tuneloop.evaluation.judges.interface import Criteria
from tuneloop.evaluation.rubrics import Rubric
from tuneloop.prompts.tasks import FieldRule
from tuneloop.samples.scores import PASS
from tuneloop.scoring.grading import OwnedGrader
from tuneloop.store.database import Connection
from tuneloop.store.queries import Page, count, from_json, insert_all, to_json
from tuneloop.store.tables import run_items, runs

Kind = Literal["scoring", "alternatives"]
State = Literal["running", "stopped", "done"]
ItemStatus = Literal["pending", "done", "failed"]

MAX_TRIES = 3


@dataclass(frozen=True)
class GenerationSpec:
    """How alternatives are generated."""

    model: str | None  # None where it only scores those that are there.
    count: int
    temperature: float
    max_tokens: int
    graders: list[OwnedGrader]


@dataclass(frozen=True)
class RunSpec:
    """What a run does. It is stored as JSON."""

    rubric: Rubric  # With its model, if it has one.
    outside: bool = False  # Another program takes the prompts and posts the scores.
    writer: GenerationSpec | None = None
    fields: dict[str, FieldRule] = field(default_factory=dict)  # The `test.fields` of the pipeline that it is for.

    @property
    def criteria(self) -> Criteria:
        return Criteria(rules=self.fields)


@dataclass(frozen=True)
class Run:
    """A stored scoring run. `task` and `fault`, named for their columns, are its spec and its latest outage."""

    id: str
    workspace_id: str
    kind: Kind
    rubric_id: str | None
    task: RunSpec
    state: State
    size: int
    fault: str | None
    retry_at: datetime | None
    created_by: str
    created_at: datetime
    ended_at: datetime | None


@dataclass(frozen=True)
class ItemResult:
    """What came of one sample of a run. Its texts are redacted."""

    reason: str | None = None
    dimensions: dict[str, float] = field(default_factory=dict)
    added: int | None = None
    error: str | None = None


@dataclass(frozen=True)
class RunItem:
    """One sample of a run."""

    run_id: str
    position: int
    sample_id: str
    status: ItemStatus
    tries: int
    score: float | None
    outcome: ItemResult | None


@dataclass(frozen=True)
class RunStats:
    """A run's items, counted."""

    by_status: Counter[str]
    passed: int
    mean_score: float | None
    why_failed: str | None  # The commonest error among the first that failed.


def open_run(
    conn: Connection, workspace_id: str, rubric_id: str, task: RunSpec, sample_ids: Sequence[str], actor: str
) -> Run:
    if not sample_ids:
        skipped = "media" if task.writer else "media or without an answer"
        raise Unprocessable(f"No sample matches; those with {skipped} are skipped. Widen the choice.", "NO_SAMPLES")
    run_id, kind = new_id("run"), "alternatives" if task.writer else "scoring"
    row = {"id": run_id, "workspace_id": workspace_id, "kind": kind, "rubric_id": rubric_id, "task": to_json(task)}
    conn.execute(
        runs.insert().values(**row, state="running", size=len(sample_ids), created_by=actor, created_at=clock.now())
    )
    fixed = {"run_id": run_id, "status": "pending", "tries": 0}
    insert_all(conn, run_items, [fixed | {"position": n, "sample_id": one} for n, one in enumerate(sample_ids, 1)])
    return get(conn, workspace_id, run_id)


def get(conn: Connection, workspace_id: str, run_id: str) -> Run:
    found = _load(conn, runs.select().where(runs.c.workspace_id == workspace_id, runs.c.id == run_id))
    if not found:
        raise NotFound("No run has this ID. List the runs to see their IDs.")
    return found[0]


def page(conn: Connection, workspace_id: str, limit: int, offset: int, **having: str) -> Page[Run]:
    """Newest first."""
    which = [runs.c.workspace_id == workspace_id, *(runs.c[name] == value for name, value in having.items())]
    query = runs.select().where(*which).order_by(runs.c.created_at.desc()).limit(limit).offset(offset)
    return Page(_load(conn, query), count(conn, runs, *which))


def running(conn: Connection) -> list[Run]:
    return _load(conn, runs.select().where(runs.c.state == "running").order_by(runs.c.created_at))


def update(conn: Connection, run: Run, **columns: Any) -> None:
    conn.execute(runs.update().where(runs.c.id == run.id).values(columns))


def stop(conn: Connection, run: Run) -> None:
    if run.state == "done":
        raise Conflict("This run has finished, so there is nothing to stop.", "RUN_FINISHED")
    update(conn, run, state="stopped", ended_at=run.ended_at or clock.now())


def resume(conn: Connection, run: Run) -> None:
    """What failed is tried again. The new `retry_at` tells calls from before a stop that they are no longer wanted."""
    unfinished = run_items.update().where(run_items.c.run_id == run.id, run_items.c.status != "done")
    if not conn.execute(unfinished.values(status="pending", tries=0, outcome=None)).rowcount:
        raise Conflict("Every sample of this run is done. Start another.", "RUN_FINISHED")
    update(conn, run, state="running", fault=None, retry_at=clock.now(), ended_at=None)


def items(conn: Connection, run: Run, status: ItemStatus | None, limit: int, offset: int = 0) -> Page[RunItem]:
    which = [run_items.c.run_id == run.id, *([run_items.c.status == status] if status else [])]
    # One that keeps failing must not stand in the way of the rest.
    order = run_items.c["tries", "position"] if status == "pending" else [run_items.c.position]
    rows = conn.execute(run_items.select().where(*which).order_by(*order).limit(limit).offset(offset))
    return Page([from_json(RunItem, row._asdict()) for row in rows], count(conn, run_items, *which))


def items_at(conn: Connection, run: Run, positions: Sequence[int]) -> dict[int, RunItem]:
    query = run_items.select().where(run_items.c.run_id == run.id, run_items.c.position.in_(positions))
    return {row.position: from_json(RunItem, row._asdict()) for row in conn.execute(query)}


def record_result(
    conn: Connection, item: RunItem, score: float | None, outcome: ItemResult, *, final: bool = True
) -> bool:
    """Returns False if it is done already, or its sample is gone. An error that is not `final` may be retried."""
    spare = outcome.error and not final and item.tries + 1 < MAX_TRIES
    status = "pending" if spare else "failed" if outcome.error else "done"
    its_row = (run_items.c.run_id == item.run_id, run_items.c.position == item.position, run_items.c.status != "done")
    columns = {"status": status, "tries": item.tries + 1, "score": score, "outcome": to_json(outcome)}
    return bool(conn.execute(run_items.update().where(*its_row).values(columns)).rowcount)


def finish_if_done(conn: Connection, run: Run) -> None:
    if not count(conn, run_items, run_items.c.run_id == run.id, run_items.c.status == "pending"):
        ended = {"state": "done", "ended_at": clock.now(), "fault": None, "retry_at": None}
        conn.execute(runs.update().where(runs.c.id == run.id, runs.c.state != "done").values(ended))


def stats(conn: Connection, run: Run) -> RunStats:
    its = run_items.c.run_id == run.id
    by_status = conn.execute(sa.select(run_items.c.status, sa.func.count()).where(its).group_by(run_items.c.status))
    statuses = Counter(dict(by_status.all()))
    mean = conn.execute(sa.select(sa.func.avg(run_items.c.score)).where(its)).scalar()
    failed = items(conn, run, "failed", limit=100).items if statuses["failed"] else []
    errors = [item.outcome.error for item in failed if item.outcome]
    passed = count(conn, run_items, its, run_items.c.score >= PASS - 1e-9)
    return RunStats(statuses, passed, mean, mode(errors) if errors else None)


def _load(conn: Connection, query: sa.Select[Any]) -> list[Run]:
    return [from_json(Run, row._asdict()) for row in conn.execute(query)]
