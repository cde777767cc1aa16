"""Stored audits: calls drawn at random, which the model answered, and what the live version makes of each."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass
from datetime import date, datetime
from typing import Any

import sqlalchemy as sa

from tuneloop.base import clock
from tuneloop.prompts.conversation import Answer
from tuneloop.store.database import Connection
from tuneloop.store.queries import insert_all
from tuneloop.store.tables import audits, samples

WINDOW = 1500


@dataclass(frozen=True, slots=True)
class Audit:
    """A call drawn at random, with the live version's result on it."""

    seq: int
    sample_id: str
    context: str
    feedback_id: str | None  # The sample's newest.
    basis: str | None  # What it was last scored with.
    scored_feedback_id: str | None
    scored_at: datetime | None
    confidence: float | None  # None where the version could not take the call.
    wrong: bool | None  # None where there is no telling.


@dataclass(frozen=True)
class AuditScope:
    """The audits that count toward a pipeline's threshold."""

    pipeline_id: str
    model: str
    after_seq: int
    since: datetime  # Of older ones only the reviewed outlast their retention, and those are no random draw.

    def select(self, *columns: sa.Column[Any]) -> sa.Select[*tuple[Any, ...]]:
        query = sa.select(*columns).select_from(audits.join(samples)).where(audits.c.pipeline_id == self.pipeline_id)
        return query.where(
            audits.c.seq > self.after_seq, samples.c.model == self.model, samples.c.created_at >= self.since
        )


def add(conn: Connection, drawn: Sequence[tuple[str, str, str]]) -> None:
    """Each is a pipeline's ID, a sample's ID and a context."""
    insert_all(conn, audits, [dict(zip(("pipeline_id", "sample_id", "context"), one, strict=True)) for one in drawn])


def window(conn: Connection, audit_scope: AuditScope) -> list[Audit]:
    """The newest, oldest first."""
    columns = [audits.c.seq, audits.c.sample_id, audits.c.context, samples.c.feedback_id, audits.c.basis]
    columns += [audits.c.feedback_id, audits.c.scored_at, audits.c.confidence, audits.c.wrong]
    return [
        Audit(*row) for row in conn.execute(audit_scope.select(*columns).order_by(audits.c.seq.desc()).limit(WINDOW))
    ][::-1]


def count(conn: Connection, audit_scope: AuditScope, limit: int | None = None) -> int:
    query = audit_scope.select(audits.c.seq).limit(limit)
    return conn.execute(sa.select(sa.func.count()).select_from(query.subquery())).scalar_one()


def newest_seq(conn: Connection) -> int:
    return conn.execute(sa.select(sa.func.max(audits.c.seq))).scalar() or 0


def record(
    conn: Connection, audit: Audit, basis: str, confidence: float | None, wrong: bool | None, answer: Answer | None
) -> None:
    scored = {"basis": basis, "feedback_id": audit.feedback_id, "scored_at": clock.now(), "confidence": confidence}
    stored = answer.to_json() if answer else None
    conn.execute(audits.update().where(audits.c.seq == audit.seq).values(**scored, wrong=wrong, answer=stored))


def answers(conn: Connection, among: Sequence[Audit]) -> dict[int, Answer]:
    query = sa.select(audits.c.seq, audits.c.answer).where(audits.c.seq.in_([audit.seq for audit in among]))
    return {seq: Answer(**answer) for seq, answer in conn.execute(query) if answer}


def by_day(conn: Connection, among: Sequence[Audit]) -> dict[date, list[Audit]]:
    """By the day of the call."""
    by_seq, days = {audit.seq: audit for audit in among}, defaultdict(list)
    query = sa.select(audits.c.seq, samples.c.created_at).join(samples).where(audits.c.seq.in_(by_seq))
    for seq, called_at in conn.execute(query):
        days[called_at.date()].append(by_seq[seq])
    return days


def erase_answers(conn: Connection, pipeline_id: str) -> None:
    conn.execute(
        audits.update().where(audits.c.pipeline_id == pipeline_id, audits.c.answer.is_not(None)).values(answer=None)
    )
