"""Turns tokens and seconds into US cents, at the prices in the settings or else at the public ones."""

from datetime import datetime
from functools import lru_cache

from tuneloop.base.settings import Prices
from tuneloop.costs import listings, rates
from tuneloop.providers.formats.usage import Usage

_short_name = lru_cache(maxsize=4096)(listings.short_name)
_ANY_CALL = Usage(1, 1)


def compute_cents(prices: Prices, seconds: float) -> float:
    return seconds / 3600 * prices.compute_cents_per_hour


def call_cents(prices: Prices, model: str | None, usage: Usage, at: datetime | None = None) -> float | None:
    """What the provider bills for one call. None where the model's price or the call's tokens are unknown."""
    prompt, completion = usage.prompt_tokens, usage.completion_tokens
    if not model or not prompt or completion is None:  # Some servers report 0 tokens where they did not count.
        return None
    cached, written, reasoning = usage.cache_read_tokens, usage.cache_write_tokens, usage.reasoning_tokens
    # A part that exceeds its whole was logged beside it.
    prompt += cached + written if written > prompt - cached else 0
    completion += reasoning if reasoning > completion else 0
    if (rate := _rates(prices, model, usage, prompt, at)) is None:
        return None
    read = (prompt - cached - written) * rate.input + cached * rate.cached_input + written * rate.cache_write
    return (read + (completion - reasoning) * rate.output + reasoning * rate.reasoning + rate.call) / 1e6


def has_price(prices: Prices, model: str) -> bool:
    return call_cents(prices, model, _ANY_CALL) is not None


def _rates(prices: Prices, model: str, usage: Usage, prompt_tokens: int, at: datetime | None) -> rates.Rates | None:
    listed, own = rates.listed(model), prices.cents_per_million_tokens
    if own and (price := own.get(model) or own.get(_short_name(model))):
        return rates.overridden(price, listed.rates(_ANY_CALL, 1, at) if listed else None, usage.batch)
    return listed.rates(usage, prompt_tokens, at) if listed else None
