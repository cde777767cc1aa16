"""Counts of samples: by feedback, model, judge score and day."""

from collections import Counter, defaultdict
from collections.abc import Iterable, Sequence
from datetime import date, timedelta
from typing import Any, get_args

import sqlalchemy as sa

from tuneloop.base import clock
from tuneloop.samples import filters, group_queries
from tuneloop.samples.feedback import FeedbackStatus
from tuneloop.samples.filters import Where
from tuneloop.store.database import Connection
from tuneloop.store.queries import day_number, day_of
from tuneloop.store.tables import feedback, samples

RECENT = timedelta(hours=48)
TOP_MODELS = 20


def total(conn: Connection, *where: Where) -> int:
    return group_queries.count(conn, where).total()


def any_match(conn: Connection, where: Where) -> bool:
    return conn.execute(sa.select(samples.c.seq).where(group_queries.narrowed(where)).limit(1)).first() is not None


def recent(conn: Connection, where: Where) -> int:
    return total(conn, where, samples.c.created_at >= clock.now() - RECENT)


def by_feedback(conn: Connection, where: Where) -> dict[str, int]:
    return dict.fromkeys(get_args(FeedbackStatus), 0) | _grouped(conn, samples.c.feedback, where)


def by_model(conn: Connection, where: Where) -> list[tuple[str, int]]:
    counted = _grouped(conn, samples.c.model, where, samples.c.model.is_not(None))
    return Counter(dict(sorted(counted.items()))).most_common(TOP_MODELS)


def by_judgement(conn: Connection, where: Where) -> dict[str, int]:
    return {word: total(conn, where, condition) for word, condition in filters.JUDGED.items()}


def feedback_by_verdict(conn: Connection, workspace_id: str) -> dict[str, int]:
    query = sa.select(feedback.c.verdict, sa.func.count()).where(feedback.c.workspace_id == workspace_id)
    return dict(conn.execute(query.group_by(feedback.c.verdict)).all())


def statuses_by_day(conn: Connection, where: Where, days: int) -> dict[date, dict[str, int]]:
    lately = samples.c.created_at >= clock.now() - timedelta(days=days)
    counted = group_queries.count(conn, [where, lately], [day_number(samples.c.created_at), samples.c.feedback])
    by_day = _by_day((day, word, number) for (day, word), number in counted.items())
    return {day: dict.fromkeys(get_args(FeedbackStatus), 0) | counts for day, counts in by_day.items()}


def feedback_by_day(conn: Connection, workspace_id: str, days: int) -> dict[date, dict[str, int]]:
    day, lately = day_number(feedback.c.created_at).label("day"), clock.now() - timedelta(days=days)
    query = sa.select(day, feedback.c.verdict, sa.func.count()).group_by(day, feedback.c.verdict)
    return _by_day(conn.execute(query.where(feedback.c.workspace_id == workspace_id, feedback.c.created_at >= lately)))


def _grouped(conn: Connection, column: sa.Column[Any], *where: Where) -> dict[str, int]:
    return {value: number for (value,), number in group_queries.count(conn, where, [column]).items()}


def _by_day(counts: Iterable[Sequence[Any]]) -> dict[date, dict[str, int]]:
    counted: dict[date, dict[str, int]] = defaultdict(dict)
    for day, word, number in sorted(map(tuple, counts)):
        counted[day_of(day)][word] = number
    return counted
