"""Estimates what a training will cost, and checks that against the monthly limit."""

from collections.abc import Sequence

from tuneloop.base.errors import Conflict
from tuneloop.base.settings import Prices
from tuneloop.costs import limits
from tuneloop.costs.meter import spent_by_training
from tuneloop.costs.prices import call_cents, compute_cents
from tuneloop.models import kinds
from tuneloop.models.interface import AnyRecipe, Base
from tuneloop.providers.formats.usage import Usage
from tuneloop.store.database import Connection
from tuneloop.trainings import records
from tuneloop.trainings.records import Training

_MARGIN = 1.5
# Until a pipeline has a training to go by: about what the smallest model takes on two cores.
_SECONDS_PER_BYTE = 0.002
_TIMES_SFT = {"sft": 1, "dpo": 3, "kto": 4, "grpo": 12}  # For each epoch. Long answers cost `grpo` the most.
_JUDGE_CALLS_PER_QUESTION = 4
_JUDGE_INSTRUCTION_TOKENS = 500
_JUDGE_REPLY_TOKENS = 300


def max_cents(
    conn: Connection,
    prices: Prices,
    judge: str | None,
    similar: Training | None,
    base: Base,
    recipe: AnyRecipe,
    work: int,
    question_bytes: Sequence[int],
) -> float:
    """The most that a training is likely to cost, going by the pace of a `similar` one.

    A judge that has no price is left out, as it is from the monthly limit that this is checked against.
    """
    pace = _SECONDS_PER_BYTE * _TIMES_SFT[recipe.method]
    if similar:
        pace = spent_by_training(conn, similar.pipeline_id)[similar.id].seconds / max(similar.plan.work, 1)
    cents = compute_cents(prices, min(work * pace, kinds.of(base).max_seconds(recipe, work)))
    for size in question_bytes if judge else ():
        usage = Usage(size // 2 + _JUDGE_INSTRUCTION_TOKENS, _JUDGE_REPLY_TOKENS)
        cents += _JUDGE_CALLS_PER_QUESTION * (call_cents(prices, judge, usage) or 0)
    return _MARGIN * cents


def remaining_cents(conn: Connection, training: Training) -> float:
    """The part of a training's estimate that it has not spent yet."""
    return max(0, training.plan.most_cents - spent_by_training(conn, training.pipeline_id)[training.id].total_cents)


def limit_error(conn: Connection, prices: Prices, cents: float) -> Conflict | None:
    """The error if `cents` more would pass the monthly limit. What running trainings may still cost counts as spent."""
    limit = prices.monthly_limit_cents
    if limit is None or not cents:
        return None
    running = records.in_states(conn, *records.RUNNING)
    left = limit - limits.spent_this_month(conn) - sum(remaining_cents(conn, training) for training in running)
    if cents <= left:
        return None
    wait = f", or wait until {limits.next_month():%Y-%m-%d}" if cents <= limit else ""
    return Conflict(
        f"The next training could cost {cents:,.2f} cents, and {max(0, left):,.2f} are left this month. "
        f"Raise prices.monthly_limit_cents{wait}.",
        "MONTHLY_LIMIT_REACHED",
        resumes_at=f"{limits.next_month():%Y-%m-%dT%H:%M:%SZ}",
    )
