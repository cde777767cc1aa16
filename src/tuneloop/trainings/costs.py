"""What trainings, tests and scoring cost: metered seconds and tokens, times the operator's prices."""

import threading
import time
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass
from datetime import datetime, timedelta
from typing import Literal

import sqlalchemy as sa

from tuneloop.base import clock
from tuneloop.base.errors import Conflict
from tuneloop.base.settings import Prices
from tuneloop.models import kinds
from tuneloop.models.interface import AnyRecipe, Base
from tuneloop.store.database import Connection
from tuneloop.store.queries import upsert
from tuneloop.store.tables import spending
from tuneloop.trainings import records
from tuneloop.trainings.records import Training

Purpose = Literal["training", "testing", "judging", "benchmark", "scoring", "auditing"]

_MARGIN = 1.5
# Until a pipeline has a training to go by: about what the smallest model takes on two cores.
_SECONDS_PER_BYTE = 0.002
_TIMES_SFT = {"sft": 1, "dpo": 3, "kto": 4, "grpo": 12}  # For each epoch. Long answers cost `grpo` the most.
_JUDGE_CALLS_PER_QUESTION = 4
_JUDGE_INSTRUCTION_TOKENS = 500
_JUDGE_REPLY_TOKENS = 300


@dataclass(frozen=True)
class Spent:
    seconds: float
    cents: dict[str, float]  # By purpose.
    by_report: dict[str, float]
    scored: int
    picked: int


class Meter:
    """Adds up one piece of work in one row, saved as the work goes on, so that a crash hides little."""

    def __init__(self, prices: Prices, pipeline_id: str, purpose: Purpose, **belongs_to: str) -> None:
        self._prices, self._lock = prices, threading.Lock()
        self._row = {"pipeline_id": pipeline_id, "purpose": purpose, "at": clock.now(), **belongs_to}
        self._since: float | None = None
        self._token_cents = 0.0
        self.scored = self.picked = 0

    def start_clock(self) -> "Meter":
        self._since = time.monotonic()
        return self

    def add_tokens(self, model: str, prompt_tokens: int, completion_tokens: int) -> None:
        with self._lock:
            self._token_cents += token_cents(self._prices, model, prompt_tokens, completion_tokens)

    def save(self, conn: Connection) -> None:
        row = self._row | self._amounts()
        if "seq" in row:
            upsert(conn, spending, row)
        else:
            self._row["seq"] = conn.execute(spending.insert().values(row).returning(spending.c.seq)).scalar_one()

    def add_to_today(self, conn: Connection) -> None:
        """For small pieces of work that never end, and would otherwise make a row a second."""
        midnight = clock.now().replace(hour=0, minute=0, second=0, microsecond=0)
        todays = [spending.c[name] == self._row[name] for name in ("pipeline_id", "purpose")]
        added = {name: spending.c[name] + amount for name, amount in self._amounts().items()}
        if not conn.execute(spending.update().where(*todays, spending.c.at >= midnight).values(added)).rowcount:
            self.save(conn)

    def _amounts(self) -> dict[str, float]:
        seconds = 0 if self._since is None else time.monotonic() - self._since
        cents = self._token_cents + seconds / 3600 * self._prices.compute_cents_per_hour
        return {"seconds": seconds, "cents": cents, "scored": self.scored, "picked": self.picked}


def token_cents(prices: Prices, model: str, prompt_tokens: float, completion_tokens: float) -> float:
    price = prices.cents_per_million_tokens.get(model)
    return (prompt_tokens * price.input + completion_tokens * price.output) / 1e6 if price else 0


def of_pipeline(conn: Connection, pipeline_id: str) -> dict[str | None, Spent]:
    """By training. Under None are the audits, and the scoring that no training has taken yet."""
    grouped = defaultdict(list)
    keys = (spending.c.training_id, spending.c.report_id, spending.c.purpose)
    sums = (sa.func.sum(spending.c[name]).label(name) for name in ("seconds", "cents", "scored", "picked"))
    for row in conn.execute(sa.select(*keys, *sums).where(spending.c.pipeline_id == pipeline_id).group_by(*keys)):
        grouped[row.training_id].append(row)
    return defaultdict(lambda: _added([]), {training_id: _added(rows) for training_id, rows in grouped.items()})


def assign_scoring(conn: Connection, training: Training) -> None:
    unassigned = (spending.c.pipeline_id == training.pipeline_id, spending.c.training_id.is_(None))
    conn.execute(spending.update().where(*unassigned, spending.c.purpose == "scoring").values(training_id=training.id))


def foresee(
    conn: Connection,
    prices: Prices,
    judge: str | None,
    like: Training | None,
    base: Base,
    recipe: AnyRecipe,
    work: int,
    question_bytes: Sequence[int],
) -> float:
    """The most that a training is likely to cost, going by the pace of one `like` it."""
    pace = _SECONDS_PER_BYTE * _TIMES_SFT[recipe.method]
    if like:
        pace = of_pipeline(conn, like.pipeline_id)[like.id].seconds / max(like.plan.work, 1)
    cents = min(work * pace, kinds.of(base).max_seconds(recipe, work)) / 3600 * prices.compute_cents_per_hour
    if judge:
        read = sum(size / 2 + _JUDGE_INSTRUCTION_TOKENS for size in question_bytes)
        written = len(question_bytes) * _JUDGE_REPLY_TOKENS
        cents += _JUDGE_CALLS_PER_QUESTION * token_cents(prices, judge, read, written)
    return _MARGIN * cents


def limit_reached(conn: Connection, prices: Prices) -> bool:
    if prices.monthly_limit_cents is None:
        return False
    spent = _spent_this_month(conn)
    return spent >= prices.monthly_limit_cents and bool(
        prices.compute_cents_per_hour or prices.cents_per_million_tokens
    )


def refusal_to_spend(conn: Connection, prices: Prices, cents: float) -> Conflict | None:
    """What running trainings may still cost counts as spent."""
    limit = prices.monthly_limit_cents
    if limit is None or not cents:
        return None
    taken = _spent_this_month(conn) + sum(
        max(0, one.plan.most_cents - sum(of_pipeline(conn, one.pipeline_id)[one.id].cents.values()))
        for one in records.in_states(conn, *records.RUNNING)
    )
    if taken + cents <= limit:
        return None
    wait = f", or wait until {next_month():%Y-%m-%d}" if cents <= limit else ""
    return Conflict(
        f"The next training could cost {cents:,.2f} cents, and {max(0, limit - taken):,.2f} are left this month. "
        f"Raise prices.monthly_limit_cents{wait}.",
        "MONTHLY_LIMIT_REACHED",
        resumes_at=f"{next_month():%Y-%m-%dT%H:%M:%SZ}",
    )


def next_month() -> datetime:
    return (_this_month() + timedelta(days=32)).replace(day=1)


def _this_month() -> datetime:
    return clock.now().replace(day=1, hour=0, minute=0, second=0, microsecond=0)


def _spent_this_month(conn: Connection) -> float:
    return float(
        conn.execute(sa.select(sa.func.sum(spending.c.cents)).where(spending.c.at >= _this_month())).scalar() or 0
    )


def _added(rows: Sequence[sa.Row[tuple[object, ...]]]) -> Spent:
    cents: dict[str, float] = defaultdict(float)
    by_report: dict[str, float] = defaultdict(float)
    for row in rows:
        cents[row.purpose] += row.cents
        by_report[row.report_id] += row.cents
    seconds, scored, picked = (sum(getattr(row, name) for row in rows) for name in ("seconds", "scored", "picked"))
    return Spent(seconds, cents, by_report, scored, picked)
