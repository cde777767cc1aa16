"""Which two of a sample's answers make a preference. A person outranks a grader, and a grader a judge."""

from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence
from typing import Any, Literal, NamedTuple

import sqlalchemy as sa

from tuneloop.samples import writes
from tuneloop.samples.scores import TIE_BAND, passes, reaches
from tuneloop.store.database import Connection
from tuneloop.store.tables import alternatives, samples

Scorer = Literal["judge", "grader", "person"]
RANK: dict[Scorer | None, int] = {None: 0, "judge": 1, "grader": 2, "person": 3}


class RankedAnswer(NamedTuple):
    """An answer's score, and the rank of whoever gave it."""

    score: float
    rank: int
    key: str  # Of the answer.
    seq: int = 0

    @property
    def sort_key(self) -> tuple[float, int, int, str]:
        """Arrival breaks a tie, since keys differ between installations."""
        return self.score, self.rank, -self.seq, self.key


class Pair(NamedTuple):
    """The keys of the chosen and the rejected answer."""

    chosen: str
    rejected: str


def choose(columns: Mapping[str, Any], others: Sequence[RankedAnswer]) -> Pair | None:
    """A sample's preference pair, if any, from its row and its scored alternatives."""
    status, given, right = columns["feedback"], columns["given_key"], columns["answer_key"]
    if status == "corrected" and given not in (None, right):
        return Pair(right, given)
    graded = status == "unreviewed" and given and columns.get("grade") is not None
    if status != "unreviewed":
        others = [other for other in others if other.key not in (given, right)]
    elif graded and not any(other.key == given and other.rank == RANK["person"] for other in others):
        others = [
            RankedAnswer(columns["grade"], RANK["grader"], given),
            *(other for other in others if other.key != given),
        ]
    others = sorted(others, key=lambda other: other.sort_key)
    if status in ("good", "corrected"):
        worst = others[0] if others else None
        return Pair(right, worst.key) if worst and not passes(worst.score) else None
    if status == "bad" and given and others and passes(others[-1].score):
        return Pair(others[-1].key, given)
    if not others:
        return None
    best, worst = others[-1], min(others, key=lambda other: (other.score, -other.rank))
    return Pair(best.key, worst.key) if reaches(best.score - worst.score, TIE_BAND) else None


def of_rows(conn: Connection, rows: Iterable[Mapping[Any, Any]]) -> dict[str, Pair | None]:
    by_id = {row["id"]: row for row in rows}
    scored = defaultdict(list)
    query = sa.select(*alternatives.c["sample_id", "score", "scored_by", "answer_key", "seq"])
    for sample_id, score, by, key, seq in conn.execute(query.where(alternatives.c.sample_id.in_(by_id))):
        if score is not None:
            scored[sample_id].append(RankedAnswer(score, RANK[by], key, seq))
    return {sample_id: choose(row, scored[sample_id]) for sample_id, row in by_id.items()}


def of_samples(conn: Connection, sample_ids: Sequence[str]) -> dict[str, Pair | None]:
    return of_rows(conn, conn.execute(samples.select().where(samples.c.id.in_(sample_ids))).mappings())


def update(conn: Connection, sample_id: str, columns: Mapping[str, Any]) -> None:
    """Writes `columns` on the sample, and with them whether it now has a pair."""
    if row := conn.execute(samples.select().where(samples.c.id == sample_id)).mappings().first():
        pair = of_rows(conn, [{**row, **columns}])[sample_id]
        writes.update(conn, sample_id, {**columns, "paired": pair is not None})
