"""A model's rates as plain numbers. genai-prices' own arithmetic, in decimals, is too slow for every call of a log."""

from dataclasses import dataclass
from datetime import datetime
from functools import lru_cache
from typing import TYPE_CHECKING, NamedTuple

from tuneloop.base import clock
from tuneloop.base.settings import TokenPrice
from tuneloop.costs import listings
from tuneloop.providers.formats.usage import Usage

if TYPE_CHECKING:
    from genai_prices.types import ModelInfo, ModelPrice

# What the large providers charge for a batch. The list has batch prices for only some of their models.
_BATCH_SHARE = 0.5


class Rates(NamedTuple):
    """Cents for a million of each: five kinds of token, and calls."""

    input: float
    cached_input: float
    cache_write: float
    output: float
    reasoning: float
    call: float = 0


@dataclass(frozen=True, slots=True)
class _Tier:
    above_tokens: int  # A longer prompt puts the whole call at these rates.
    rates: Rates


class ListedModel:
    """A model of the price list, whose rates can depend on the time, the service tier and the prompt's length."""

    def __init__(self, model: "ModelInfo") -> None:
        self._model = model
        dated = model.prices if isinstance(model.prices, list) else []
        constraints = [price.constraint for price in dated] + [one.constraint for one in model.price_variants or ()]
        self._periods = [period for period in constraints if period]
        self._tiers: dict[tuple[object, ...], list[_Tier]] = {}

    def rates(self, usage: Usage, prompt_tokens: int, at: datetime | None) -> Rates | None:
        at = at or clock.now()
        key = (usage.batch, usage.service_tier, *[period.active(at) for period in self._periods])
        if (tiers := self._tiers.get(key)) is None:
            tiers = self._tiers[key] = self._look_up(usage, at)
        for tier in tiers:
            if prompt_tokens > tier.above_tokens:
                return tier.rates
        return None

    def _look_up(self, usage: Usage, at: datetime) -> list[_Tier]:
        """The highest tier first. There is none for a model that is not billed by the token."""
        context = {"service_tier": usage.service_tier} if usage.service_tier else {}
        price = self._model.get_prices(at, {"processing": "batch"} if usage.batch else context)
        if price.input_mtok is None and not self._model.id.endswith(":free"):
            return []
        share = _BATCH_SHARE if usage.batch and price == self._model.get_prices(at) else 1
        starts = {tier.start for rate in vars(price).values() for tier in getattr(rate, "tiers", ())}
        return [_Tier(start, _rates(price, start + 1, share)) for start in sorted({-1, *starts}, reverse=True)]


@lru_cache(maxsize=4096)
def listed(name: str) -> ListedModel | None:
    model = listings.find(name)
    return ListedModel(model) if model else None


def overridden(price: TokenPrice, public: Rates | None, batch: bool) -> Rates:
    """The operator's rates. A cache's rate that is left out keeps its public ratio to `input`."""
    cached, written = price.cached_input, price.cache_write
    if cached is None:
        cached = price.input * (public.cached_input / public.input if public and public.input else 1)
    if written is None:
        written = price.input * (public.cache_write / public.input if public and public.input else 1)
    if not batch:
        return Rates(price.input, cached, written, price.output, price.output)
    read = price.input * _BATCH_SHARE if price.batch_input is None else price.batch_input
    output = price.output * _BATCH_SHARE if price.batch_output is None else price.batch_output
    share = read / price.input if price.input else 1
    return Rates(read, cached * share, written * share, output, output)


def _rates(price: "ModelPrice", prompt_tokens: int, share: float) -> Rates:
    from genai_prices.types import calc_unit_price

    def cents(name: str, otherwise: float = 0) -> float:
        dollars = getattr(price, name)
        return otherwise if dollars is None else float(calc_unit_price(dollars, 100, prompt_tokens, 1)) * share

    read, output = cents("input_mtok"), cents("output_mtok")
    cached, written = cents("cache_read_mtok", read), cents("cache_write_mtok", read)
    return Rates(read, cached, written, output, cents("output_reasoning_mtok", output), cents("requests_kcount") * 1000)
