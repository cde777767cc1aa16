"""The monthly limit on spending."""

from datetime import datetime, timedelta

import sqlalchemy as sa

from tuneloop.base import clock
from tuneloop.base.settings import Prices
from tuneloop.store.database import Connection
from tuneloop.store.tables import spending


def reached(conn: Connection, prices: Prices) -> bool:
    """Never true while no price is set, since work is then free."""
    limit, has_prices = prices.monthly_limit_cents, prices.compute_cents_per_hour or prices.cents_per_million_tokens
    return limit is not None and bool(has_prices) and spent_this_month(conn) >= limit


def spent_this_month(conn: Connection) -> float:
    query = sa.select(sa.func.sum(spending.c.cents)).where(spending.c.at >= _this_month())
    return float(conn.execute(query).scalar() or 0)


def next_month() -> datetime:
    return (_this_month() + timedelta(days=32)).replace(day=1)


def _this_month() -> datetime:
    return clock.now().replace(day=1, hour=0, minute=0, second=0, microsecond=0)
