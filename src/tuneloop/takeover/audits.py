"""Stored audits: calls drawn at random, which the paid model answered, and what a version makes of each."""

from collections.abc import Collection, Iterable, Mapping, Sequence
from dataclasses import dataclass
from datetime import datetime
from typing import Any

import sqlalchemy as sa

from tuneloop.base import clock
from tuneloop.prompts.conversation import Answer
from tuneloop.samples.filters import answered_by_model
from tuneloop.store.database import Connection
from tuneloop.store.queries import batches, insert_all, upsert
from tuneloop.store.tables import audit_results, audits, samples
from tuneloop.takeover import guards
from tuneloop.takeover.guards import Guard, Result

# An audit's variant is one of these until it has been matched, and if it fits no template.
UNMATCHED, NO_VARIANT = "", "none"


@dataclass(frozen=True, slots=True)
class Audit:
    """A call drawn at random, with one version's result on it."""

    seq: int
    sample_id: str
    variant: str
    called_at: datetime
    feedback_id: str | None  # The sample's newest.
    route: str | None  # The sample's. Not `audit` where it was drawn from logs.
    # The rest is None until the version has answered it.
    scored_feedback_id: str | None
    scored_at: datetime | None
    confidence: float | None
    wrong: bool | None

    @property
    def result(self) -> Result:
        return Result(self.seq, self.confidence, self.wrong)


@dataclass(frozen=True)
class AuditScope:
    """The audits that count toward a pipeline's thresholds."""

    pipeline_id: str
    model: str
    after_seq: int
    since: datetime  # Of older ones only the reviewed outlast their retention, and those are no random draw.

    def select(self, *columns: sa.ColumnElement[Any]) -> sa.Select[*tuple[Any, ...]]:
        query = sa.select(*columns).select_from(audits.join(samples)).where(audits.c.pipeline_id == self.pipeline_id)
        return query.where(
            audits.c.seq > self.after_seq, answered_by_model(self.model), samples.c.created_at >= self.since
        )


def add(conn: Connection, pipeline_of_sample: Mapping[str, str]) -> None:
    rows = pipeline_of_sample.items()
    insert_all(conn, audits, [{"sample_id": one, "pipeline_id": owner, "variant": UNMATCHED} for one, owner in rows])


def windows(
    conn: Connection, scope: AuditScope, variants: Iterable[str], guard: Guard | None
) -> dict[str, list[Audit]]:
    """Each variant's newest audits, oldest first, with the results of the version that `guard` is for."""
    own = (audit_results.c.audit_seq == audits.c.seq) & (audit_results.c.basis == (guard.basis if guard else ""))
    query = scope.select(
        *audits.c["seq", "sample_id", "variant"],
        *samples.c["created_at", "feedback_id", "route"],
        *audit_results.c["feedback_id", "scored_at", "confidence", "wrong"],
    )
    query = query.outerjoin(audit_results, own).order_by(audits.c.seq.desc()).limit(guards.WINDOW)
    return {key: [Audit(*row) for row in conn.execute(query.where(audits.c.variant == key))][::-1] for key in variants}


def results(window: Iterable[Audit]) -> list[Result]:
    """Of those that the version has answered."""
    return [audit.result for audit in window if audit.scored_at]


def to_match(conn: Connection, scope: AuditScope, *, again: bool) -> dict[str, int]:
    """The `seq` of each recent audit that has no variant yet, or with `again` of every one, by its sample's ID."""
    recent = scope.select(*audits.c["sample_id", "seq", "variant"]).order_by(audits.c.seq.desc())
    rows = conn.execute(recent.limit(2 * guards.WINDOW))
    return {row.sample_id: row.seq for row in rows if again or row.variant == UNMATCHED}


def set_variant(conn: Connection, seqs: Iterable[int], variant: str) -> None:
    for batch in batches(seqs):
        conn.execute(
            audits.update().where(audits.c.seq.in_(batch), audits.c.variant != variant).values(variant=variant)
        )


def count(conn: Connection, scope: AuditScope) -> int:
    total: int = conn.execute(scope.select(sa.func.count())).scalar_one()
    return total


def newest_seq(conn: Connection) -> int:
    return conn.execute(sa.select(sa.func.max(audits.c.seq))).scalar() or 0


def record(conn: Connection, audit: Audit, guard: Guard, result: Result, answer: Answer | None) -> None:
    """Does nothing if the audit's sample has been erased meanwhile."""
    if conn.execute(sa.select(audits.c.seq).where(audits.c.seq == audit.seq)).first():
        row = {"audit_seq": audit.seq, "training_id": guard.training_id, "basis": guard.basis}
        scored = {"feedback_id": audit.feedback_id, "scored_at": clock.now(), "answer": answer and answer.to_json()}
        upsert(conn, audit_results, row | scored | {"confidence": result.confidence, "wrong": result.wrong})


def answers(conn: Connection, guard: Guard, among: Sequence[Audit]) -> dict[int, Answer]:
    """What the version answered, by the audit's `seq`."""
    query = sa.select(audit_results.c.audit_seq, audit_results.c.answer).filter_by(basis=guard.basis)
    rows = conn.execute(query.where(audit_results.c.audit_seq.in_([audit.seq for audit in among])))
    return {seq: Answer(**answer) for seq, answer in rows if answer}


def erase_answers(conn: Connection, pipeline_id: str) -> None:
    answered = audit_results.c.answer.is_not(None)
    conn.execute(audit_results.update().where(_of_pipeline(pipeline_id), answered).values(answer=None))


def delete_other_results(conn: Connection, pipeline_id: str, training_ids: Collection[str]) -> None:
    others = audit_results.c.training_id.not_in(training_ids)
    conn.execute(audit_results.delete().where(_of_pipeline(pipeline_id), others))


def _of_pipeline(pipeline_id: str) -> sa.ColumnElement[bool]:
    return audit_results.c.audit_seq.in_(sa.select(audits.c.seq).where(audits.c.pipeline_id == pipeline_id))
