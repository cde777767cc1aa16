"""How many samples there are, cut in the ways that people ask for."""

from collections import Counter, defaultdict
from datetime import date, timedelta
from typing import Any, get_args

import sqlalchemy as sa

from tuneloop import clock
from tuneloop.samples import filters
from tuneloop.samples.feedback import Standing
from tuneloop.samples.filters import Where
from tuneloop.store.database import Connection
from tuneloop.store.rows import count, day_number, day_of
from tuneloop.store.tables import feedback, samples

RECENT = timedelta(hours=48)
TOP_MODELS = 20


def total(conn: Connection, *where: Where) -> int:
    return count(conn, samples, *where)


def recent(conn: Connection, where: Where) -> int:
    return total(conn, where, samples.c.created_at >= clock.now() - RECENT)


def by_standing(conn: Connection, where: Where) -> dict[str, int]:
    return dict.fromkeys(get_args(Standing), 0) | _grouped(conn, samples.c.feedback, where)


def by_model(conn: Connection, where: Where) -> list[tuple[str, int]]:
    return Counter(_grouped(conn, samples.c.model, where, samples.c.model.is_not(None))).most_common(TOP_MODELS)


def by_judgement(conn: Connection, where: Where) -> dict[str, int]:
    return {word: total(conn, where, condition) for word, condition in filters.JUDGED.items()}


def feedback_by_verdict(conn: Connection, workspace_id: str) -> dict[str, int]:
    return _grouped(conn, feedback.c.verdict, feedback.c.workspace_id == workspace_id)


def standings_by_day(conn: Connection, where: Where, days: int) -> dict[date, dict[str, int]]:
    counted = _by_day(conn, samples.c.created_at, samples.c.feedback, where, days)
    return {day: dict.fromkeys(get_args(Standing), 0) | counts for day, counts in counted.items()}


def feedback_by_day(conn: Connection, workspace_id: str, days: int) -> dict[date, dict[str, int]]:
    return _by_day(conn, feedback.c.created_at, feedback.c.verdict, feedback.c.workspace_id == workspace_id, days)


def _grouped(conn: Connection, column: sa.Column[Any], *where: Where) -> dict[str, int]:
    return dict(conn.execute(sa.select(column, sa.func.count()).where(*where).group_by(column)).all())


def _by_day(
    conn: Connection, moment: sa.Column[Any], word: sa.Column[Any], where: Where, days: int
) -> dict[date, dict[str, int]]:
    day = day_number(moment).label("day")
    query = sa.select(day, word, sa.func.count()).where(where, moment >= clock.now() - timedelta(days=days))
    counted: dict[date, dict[str, int]] = defaultdict(dict)
    for number, value, rows in conn.execute(query.group_by(day, word).order_by(day)):
        counted[day_of(number)][value] = rows
    return counted
