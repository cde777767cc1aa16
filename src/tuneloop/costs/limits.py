"""The monthly limit on spending."""

from datetime import datetime, timedelta

import sqlalchemy as sa

from tuneloop.base import clock
from tuneloop.base.settings import Prices
from tuneloop.base.wording import HOW_TO_PRICE, counted
from tuneloop.store.database import Connection
from tuneloop.store.tables import spending


def reached(conn: Connection, prices: Prices) -> bool:
    """Never true while no price is set and nothing has been spent, since work may then be free."""
    if prices.monthly_limit_cents is None:
        return False
    spent = spent_this_month(conn)
    has_costs = spent or prices.compute_cents_per_hour or prices.cents_per_million_tokens
    return bool(has_costs) and spent >= prices.monthly_limit_cents


def warning(conn: Connection, prices: Prices, pipeline_id: str) -> str | None:
    """Says so if the limit has not counted some of a pipeline's calls this month."""
    if prices.monthly_limit_cents is None:
        return None
    its_month = (spending.c.pipeline_id == pipeline_id, spending.c.at >= _this_month())
    calls = conn.execute(sa.select(sa.func.sum(spending.c.unpriced_calls)).where(*its_month)).scalar()
    if not calls:
        return None
    return f"The monthly limit leaves out {counted(calls, 'call')} to a judge with no known price. {HOW_TO_PRICE}"


def spent_this_month(conn: Connection) -> float:
    query = sa.select(sa.func.sum(spending.c.cents)).where(spending.c.at >= _this_month())
    return float(conn.execute(query).scalar() or 0)


def next_month() -> datetime:
    return (_this_month() + timedelta(days=32)).replace(day=1)


def _this_month() -> datetime:
    return clock.now().replace(day=1, hour=0, minute=0, second=0, microsecond=0)
