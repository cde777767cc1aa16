"""One question of a report: both answers, and what the judge made of them."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any, Literal

import sqlalchemy as sa

from tuneloop.evaluation.judges.scores import Order, Score, Winner
from tuneloop.prompts.conversation import Answer
from tuneloop.samples import hashes
from tuneloop.store import secret
from tuneloop.store.database import Connection
from tuneloop.store.queries import from_json, insert_all, to_json
from tuneloop.store.tables import report_rows, reports

Fault = Literal["deleted", "learned", "candidate_unanswered", "opponent_unanswered", "unscored", "not_finished"]

_ERASED = "Erased, because this model had learned a sample that was later deleted."


@dataclass(frozen=True)
class Side:
    answer: Answer | None = None
    score: Score | None = None


@dataclass(frozen=True)
class Content:
    candidate: Side
    opponent: Side
    opponent_first: Order | None = None
    candidate_first: Order | None = None
    why_unscored: str | None = None


@dataclass(frozen=True)
class ReportRow:
    id: int
    report_id: str
    position: int
    sample_id: str
    feedback_id: str | None
    question_key: str
    answer_key: str | None
    conversation: str
    status: Literal["pending", "done", "failed"]
    fault: Fault | None
    candidate_score: float | None
    opponent_score: float | None
    winner: Winner | None
    content: Content | None


def add(conn: Connection, report_id: str, questions: Sequence[Mapping[str, Any]]) -> None:
    """Each question has a `sample_id`, a `feedback_id`, a `question_key`, an `answer_key` and a `conversation`."""
    fixed = {"report_id": report_id, "status": "pending"}
    insert_all(conn, report_rows, [{**one, **fixed, "position": position} for position, one in enumerate(questions, 1)])


def of_report(conn: Connection, report_id: str) -> list[ReportRow]:
    query = report_rows.select().where(report_rows.c.report_id == report_id).order_by(report_rows.c.position)
    return [from_json(ReportRow, row._asdict()) for row in conn.execute(query)]


def record(
    conn: Connection, row: ReportRow, content: Content | None, winner: Winner | None, fault: Fault | None
) -> None:
    columns: dict[str, Any] = {"status": "failed" if fault else "done", "fault": fault, "winner": winner}
    if content:
        for name, side in (("candidate_score", content.candidate), ("opponent_score", content.opponent)):
            columns[name] = side.score and side.score.value
        columns["content"] = to_json(content)
    # A row that is no longer pending had its sample deleted meanwhile, and must not get text again.
    conn.execute(
        report_rows.update().where(report_rows.c.id == row.id, report_rows.c.status == "pending").values(columns)
    )


def abandon(conn: Connection, report_ids: sa.Select[Any]) -> None:
    pending = (report_rows.c.report_id.in_(report_ids), report_rows.c.status == "pending")
    conn.execute(report_rows.update().where(*pending).values(status="failed", fault="not_finished"))


def erase_samples(conn: Connection, sample_ids: Sequence[str]) -> None:
    """The scores stay, so that a finished report still adds up. A benchmark's are left to `leaving_out`."""
    tests = sa.select(reports.c.id).where(reports.c.benchmark_id.is_(None))
    theirs = report_rows.update().where(report_rows.c.sample_id.in_(sample_ids), report_rows.c.report_id.in_(tests))
    conn.execute(theirs.values(content=None))
    conn.execute(theirs.where(report_rows.c.status == "pending").values(status="failed", fault="deleted"))


def erase_answers(conn: Connection, report_id: str, *, candidate: bool, opponent: bool) -> None:
    """Spares an answer that is the right answer of a question still in the report: it gives nothing away."""
    rows = [(row, row.content) for row in of_report(conn, report_id) if row.content]
    harmless, its_secret = {row.answer_key for row, _ in rows}, secret.read(conn)

    def erased(side: Side) -> Side:
        if not side.answer or hashes.keyed_answer(its_secret, side.answer) in harmless:
            return side
        return Side(None, side.score and replace(side.score, reason=_ERASED))

    for row, before in rows:
        sides = (
            erased(before.candidate) if candidate else before.candidate,
            erased(before.opponent) if opponent else before.opponent,
        )
        if sides != (before.candidate, before.opponent):
            orders = [
                order and replace(order, reason=_ERASED) for order in (before.opponent_first, before.candidate_first)
            ]
            content = to_json(Content(*sides, orders[0], orders[1], before.why_unscored))
            conn.execute(report_rows.update().where(report_rows.c.id == row.id).values(content=content))
