"""Turns tokens and seconds into cents, at the prices in the settings."""

from tuneloop.base.settings import Prices


def token_cents(prices: Prices, model: str, prompt_tokens: float, completion_tokens: float) -> float:
    price = prices.cents_per_million_tokens.get(model)
    return (prompt_tokens * price.input + completion_tokens * price.output) / 1e6 if price else 0


def compute_cents(prices: Prices, seconds: float) -> float:
    return seconds / 3600 * prices.compute_cents_per_hour
