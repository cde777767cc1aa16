"""Turns tokens and seconds into cents, at the prices in the settings."""

from datetime import datetime

from tuneloop.base.settings import Prices
from tuneloop.providers.formats.usage import Usage


def token_cents(prices: Prices, model: str, prompt_tokens: float, completion_tokens: float) -> float:
    price = prices.cents_per_million_tokens.get(model)
    return (prompt_tokens * price.input + completion_tokens * price.output) / 1e6 if price else 0


def compute_cents(prices: Prices, seconds: float) -> float:
    return seconds / 3600 * prices.compute_cents_per_hour


def call_cents(prices: Prices, model: str | None, usage: Usage, at: datetime | None = None) -> float | None:
    """What the provider bills for one call. None where the model's price or the call's tokens are unknown."""
    if model not in prices.cents_per_million_tokens or usage.prompt_tokens is None:
        return None
    return token_cents(prices, model, usage.prompt_tokens, usage.completion_tokens or 0)
