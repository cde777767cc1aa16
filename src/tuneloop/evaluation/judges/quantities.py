"""Numbers with their units, compared by value."""

import re
from dataclasses import dataclass
from decimal import Decimal

from tuneloop.evaluation.judges.text import normalised

_MAX_CHARACTERS = 100
_MAX_SENTENCE_CHARACTERS = 200
_CURRENCIES = ["$ us$ usd dollar", "€ eur euro", "£ gbp", "¥ jpy yen", "₹ inr rupee", "chf", "cad", "aud", "cny"]
_MEASURES = [
    *["% percent pct", "°c celsius", "°f fahrenheit", "° degree"],
    *["mm millimetre millimeter", "cm centimetre centimeter", "m metre meter", "km kilometre kilometer"],
    *["in inch inches", "ft foot feet", "mi mile", "km/h kph", "mph"],
    *["mg milligram", "g gram", "kg kilogram kilo", "oz ounce", "lb lbs pound", "l litre liter", "ml"],
    *["ms millisecond", "s sec second", "min minute", "h hr hrs hour", "day", "week", "month", "yr yrs year"],
    *["kb kilobyte", "mb megabyte", "gb gigabyte", "tb terabyte"],
]
_UNITS = {spelling: spellings.split()[0] for spellings in _CURRENCIES + _MEASURES for spelling in spellings.split()}
_POWERS = {"k": 3, "thousand": 3, "million": 6, "bn": 9, "billion": 9, "trillion": 12}
_CURRENCY = "|".join(re.escape(spelling) for spellings in _CURRENCIES for spelling in spellings.split())

# Digits that start with a zero, as in 007, are a code and not a number.
_QUANTITY = re.compile(
    rf"""(?P<sign>[-+−]?) (?:(?P<currency>{_CURRENCY}|[₠-₿])\ ?)? (?P<inner_sign>[-−]?)
    (?P<digits> (?: (?:[1-9]\d{{0,2}}(?:,\d{{3}})+ | [1-9]\d* | 0) (?:\.\d+)? | \.\d+ ) (?:e[-+]?\d{{1,3}})? )
    (?:\ ?(?P<power>(?<=\d)k|thousand|million|bn|billion|trillion)\b)?
    (?:\ ?(?P<unit>[%°$€£¥₠-₿][^\W\d]?|[^\W\d_]+(?:/[^\W\d_]+)?))? \.?""",
    re.VERBOSE,
)
_IN_SENTENCE = re.compile(rf"(?<![\w.,:/-])(?:{_QUANTITY.pattern})(?![.,:/-]?\d)", re.VERBOSE)


@dataclass(frozen=True)
class Quantity:
    value: Decimal
    units: frozenset[str]

    def matches(self, other: "Quantity") -> bool:
        return self.value == other.value and (self.units == other.units or not self.units or not other.units)

    @property
    def is_plain(self) -> bool:
        """Whether it is surely a number. With an unknown word for a unit, it may be a name such as "12 Monkeys"."""
        return self.units <= _UNITS.keys()


def read_quantity(text: str) -> Quantity | None:
    """The number that the whole of `text` is, if it is one."""
    text = normalised(text)
    found = _QUANTITY.fullmatch(text) if len(text) <= _MAX_CHARACTERS else None
    return _quantity(found) if found else None


def stated_quantity(text: str, question: str) -> Quantity | None:
    """The number that a short sentence gives as its answer: its last one, unless another could be a rival guess."""
    if len(text) > _MAX_SENTENCE_CHARACTERS:
        return None
    asked = {quantity.value for quantity in _quantities(question[-_MAX_SENTENCE_CHARACTERS:])}
    found = _quantities(text)
    stated = [quantity for quantity in found if quantity.value not in asked] or found[-1:]
    if len(stated) not in (1, 2):
        return None
    *others, last = stated
    # The 4 of "July 4, 1960" is no rival to the year, as 1959 would be.
    if any(abs(other.value.adjusted() - last.value.adjusted()) < 2 for other in others):
        return None
    return Quantity(last.value, last.units & _UNITS.keys() - {"in"})


def _quantities(text: str) -> list[Quantity]:
    return [_quantity(found) for found in _IN_SENTENCE.finditer(normalised(text))]


def _quantity(found: re.Match[str]) -> Quantity:
    _, digits, exponent = Decimal(found["digits"].replace(",", "")).as_tuple()
    negative = found["sign"] in ("-", "−") or bool(found["inner_sign"])
    value = Decimal((negative, digits, int(exponent) + _POWERS.get(found["power"], 0)))
    return Quantity(value, frozenset(_unit(word) for word in (found["currency"], found["unit"]) if word))


def _unit(word: str) -> str:
    singular = word.removesuffix("s")
    return _UNITS.get(word) or _UNITS.get(singular, singular)
