"""Other answers to a sample's question, and their scores."""

from collections import defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from datetime import datetime

import sqlalchemy as sa

from tuneloop.base import clock, strict_json
from tuneloop.base.errors import Conflict, Invalid, NotFound, TooLarge
from tuneloop.base.ids import new_id
from tuneloop.prompts.conversation import Answer
from tuneloop.redaction.redactor import Redacted
from tuneloop.samples import pairs
from tuneloop.samples.feedback import MAX_FEEDBACK_BYTES
from tuneloop.samples.pairs import RANK, Scorer
from tuneloop.store.database import Connection
from tuneloop.store.queries import to_json
from tuneloop.store.tables import alternatives, sample_texts

MAX_ALTERNATIVES = 8


@dataclass(frozen=True)
class Rating:
    """A score, and who gave it. Its texts are redacted."""

    score: float
    by: Scorer
    reason: str | None = None
    dimensions: dict[str, float] = field(default_factory=dict)


@dataclass(frozen=True)
class Alternative:
    """Another answer to a sample's question, redacted."""

    id: str
    sample_id: str
    key: str
    answer: Answer
    marks: list[str]
    model: str | None
    generated: bool
    answered_by: str | None  # The version that wrote it.
    rating: Rating | None
    created_at: datetime


def check(answer: Answer, *notes: str | None) -> None:
    if not answer:
        raise Invalid("An alternative needs an answer: send completion or tool_calls.")
    if len(strict_json.dump([answer.to_json(), notes]).encode(errors="replace")) > MAX_FEEDBACK_BYTES:
        raise TooLarge(f"An alternative is at most {MAX_FEEDBACK_BYTES // 2**20} MB. Shorten it.")


def add(
    conn: Connection,
    sample_id: str,
    key: str | None,
    answer: Redacted[Answer],
    model: str | None,
    *,
    generated: bool = False,
    answered_by: str | None = None,
) -> Alternative:
    """Adds an alternative. One that the sample has already is returned instead, so a retry is safe."""
    present = of_samples(conn, [sample_id])[sample_id]
    if same := next((other for other in present if other.key == key), None):
        if same.answer == answer.value and same.marks != answer.marks and not generated:
            raise Conflict(f"Its marks could stand for the values in the alternative {same.id}. Send the real values.")
        return same
    if len(present) >= MAX_ALTERNATIVES:
        raise Conflict(f"A sample has at most {MAX_ALTERNATIVES} alternatives. Delete one.", "TOO_MANY_ALTERNATIVES")
    content = {"answer": answer.value.to_json(), "marks": answer.marks, "model": model, "generated": generated}
    row = {"id": new_id("alt"), "sample_id": sample_id, "answer_key": key, "answered_by": answered_by}
    conn.execute(alternatives.insert().values(**row, content=content, created_at=clock.now()))
    return of_samples(conn, [sample_id])[sample_id][-1]


def get(conn: Connection, sample_id: str, alternative_id: str) -> Alternative:
    for alternative in of_samples(conn, [sample_id])[sample_id]:
        if alternative.id == alternative_id:
            return alternative
    raise NotFound("This sample has no alternative with this ID. List its alternatives to see their IDs.")


def rate(conn: Connection, alternative: Alternative, rating: Rating) -> None:
    """Saves a rating, unless the alternative has one from a scorer of higher rank."""
    its_row = alternatives.c.id == alternative.id
    if RANK[rating.by] >= RANK[conn.execute(sa.select(alternatives.c.scored_by).where(its_row)).scalar()]:
        scored = {"score": rating.score, "scored_by": rating.by, "rating": to_json(rating)}
        conn.execute(alternatives.update().where(its_row).values(scored))
        pairs.update(conn, alternative.sample_id, {})


def grade_own_answer(conn: Connection, sample_id: str, rating: Rating) -> None:
    conn.execute(sample_texts.update().where(sample_texts.c.sample_id == sample_id).values(grade=to_json(rating)))
    pairs.update(conn, sample_id, {"grade": rating.score})


def clear_grades(conn: Connection, sample_id: str) -> None:
    graded = alternatives.update().where(alternatives.c.sample_id == sample_id, alternatives.c.scored_by == "grader")
    conn.execute(graded.values(score=None, scored_by=None, rating=None))
    conn.execute(sample_texts.update().where(sample_texts.c.sample_id == sample_id).values(grade=None))
    pairs.update(conn, sample_id, {"grade": None})


def last_added(conn: Connection, sample_ids: Sequence[str]) -> dict[str, datetime]:
    query = sa.select(*alternatives.c["sample_id", "created_at"]).where(alternatives.c.sample_id.in_(sample_ids))
    return dict(conn.execute(query.order_by(alternatives.c.seq)).all())


def delete(conn: Connection, sample_id: str, alternative_id: str) -> None:
    conn.execute(alternatives.delete().where(alternatives.c.id == get(conn, sample_id, alternative_id).id))
    pairs.update(conn, sample_id, {})


def erase_answers_of(conn: Connection, training_ids: Sequence[str]) -> None:
    """Deletes the alternatives that these versions wrote, which may repeat a deleted sample that they learned."""
    theirs = alternatives.delete().where(alternatives.c.answered_by.in_(training_ids))
    for sample_id in set(conn.execute(theirs.returning(alternatives.c.sample_id)).scalars()):
        pairs.update(conn, sample_id, {})


def of_samples(conn: Connection, sample_ids: Iterable[str]) -> dict[str, list[Alternative]]:
    """Oldest first."""
    found = defaultdict(list)
    query = alternatives.select().where(alternatives.c.sample_id.in_(sample_ids)).order_by(alternatives.c.seq)
    for row in conn.execute(query):
        content = row.content | {"answer": Answer(**row.content["answer"])}
        rating = row.rating and Rating(**row.rating)
        columns = {name: getattr(row, name) for name in ("id", "sample_id", "answered_by", "created_at")}
        found[row.sample_id].append(Alternative(**columns, **content, key=row.answer_key, rating=rating))
    return found
