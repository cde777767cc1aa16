"""Reads a text for comparison: its words, the numbers that it states, and whether it is a literal or prose.

A literal (a code, ID, date, number or name) has one right form. Prose can be reworded.
"""

import re
import unicodedata
from dataclasses import dataclass
from decimal import Decimal

from tuneloop.redaction.vocabulary import word_set

NEGATIONS = word_set("no not never neither nor none non without wrong incorrect false")
FUNCTION_WORDS = word_set("""a an the and or but so if as than that which who whom whose what when where why how of in
on at to for from by with into about is are was were be been being am has have had do does did will would can could may
might should shall it its this these those there here they them their he him his she her we our you your i me my s ll re
ve also very""")

_NUMBER_WORDS = "zero one two three four five six seven eight nine ten eleven twelve"
_ORDINAL_WORDS = "zeroth first second third fourth fifth sixth seventh eighth ninth tenth eleventh twelfth"
_DIGITS = {word: str(n) for series in (_NUMBER_WORDS, _ORDINAL_WORDS) for n, word in enumerate(series.split())}
_WORD = re.compile(r"(?:(?<!\S)-)?\d+(?:[.,]\d+)*(?:(?:st|nd|rd|th)\b)?|[^\W\d_]+|[$£¥₠-₿<>+#]")
_NOT = re.compile(r"n['’]t\b|(?<=\bcan)not\b", re.IGNORECASE)
_ACCENTS = re.compile("[\u0300-\u036f]")
_ENDING = re.compile(r"(?<=\w{3})(?:ing|ed|es|e|(?<!s)s)$")


def normalised(text: str) -> str:
    """`text` without its differences of case and spacing."""
    return " ".join(unicodedata.normalize("NFC", text.casefold()).split())


def words(text: str) -> list[str]:
    """The words, numbers and meaningful symbols of `text`, in their own case but without accents."""
    return _WORD.findall(_NOT.sub(" not", _ACCENTS.sub("", unicodedata.normalize("NFKD", text))))


def wording(text: str) -> list[str]:
    """What is left of `text` without case, accents, punctuation and an opening "the"."""
    found = words(text.casefold())
    return found[1:] if found[:1] == ["the"] else found


def stem(word: str) -> str:
    """The form in which "Rated" and "rating", or "three" and "3rd", are equal."""
    word = word.casefold()
    if not word.isalpha():
        return word.replace(",", "").rstrip("stndrh")
    return word if word in NEGATIONS else _DIGITS.get(word) or _ENDING.sub("", word)


def stems(text: str) -> list[str]:
    return [stem(word) for word in words(text)]


def terms(text: str) -> list[str]:
    """The stems of the words that carry meaning, or of all words if none does."""
    found = words(text)
    return [stem(word) for word in [word for word in found if word.casefold() not in FUNCTION_WORDS] or found]


_MAX_QUANTITY_CHARACTERS = 100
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
    """A number and its units, if it has any."""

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
    found = _QUANTITY.fullmatch(text) if len(text) <= _MAX_QUANTITY_CHARACTERS else None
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


_MAX_IDENTIFIER_CHARACTERS = 200
_PROSE_WORDS = 5
_IDENTIFIER = re.compile(r"\S*(?:[^\W_]_+[^\W_]|://|\w@\w)\S*|[a-z]{2,}(?:[A-Z][a-z\d]+)+|[A-Z]{2,}-\d{3,}|0\d+")
_CODE = re.compile(r"[={}<>|`\\]|\w_\w|\w\(")
_SQL = re.compile(
    r"(?:SELECT|INSERT|UPDATE|DELETE|CREATE|ALTER|DROP|WITH) .*[a-z]"
    r"|(?i:select (?:distinct )?[\w.*]+(?:, ?[\w.*]+){0,50} from |insert into |delete from |update \w+ set )"
)
_TOKEN = re.compile(r"\w[\w:/.,@-]*")
_CODED = re.compile(r"\d|\w[_@.]\w")
_ORDINAL_ENDING = re.compile(r"(?<=\d)(?:st|nd|rd|th)$")
_KEY_WORD = re.compile(r"[A-Z]?[a-z]+|[A-Z]+(?![a-z])")

_CALENDAR = word_set("""january february march april june july august september october november december monday tuesday
wednesday thursday friday saturday sunday today tomorrow yesterday""")
_PARTICLES = word_set("a an and at by da de del der di du for in la le of on the to van von")
# "Late Delivery" and "Ada Lovelace" look alike, so the last word of a field's name has a say.
_PROSE_KEYS = word_set("""reason reasoning rationale explanation justification why cause summary description title
subject headline issue problem complaint note comment message reply feedback suggestion""")
_LITERAL_KEYS = word_set("""name firstname lastname surname username id uuid code sku number date time email phone url
path address city country sql""")
_CHOICE_KEYS = word_set("category class intent kind label priority sentiment status tag topic type")


def is_identifier(text: str) -> bool:
    """Whether it is spelt as only a program's identifiers are."""
    text = text.strip()
    return len(text) <= _MAX_IDENTIFIER_CHARACTERS and bool(_IDENTIFIER.fullmatch(text))


def is_literal(text: str, key: str) -> bool:
    """Whether a value of the free-text field `key` is a code, ID, date, number or name."""
    text, hint = text.strip(), _last_word(key)
    tokens = _TOKEN.findall(text)
    is_code = len(_CODE.findall(text)) > len(tokens) / 20
    if is_code or _SQL.match(text) or is_identifier(text) or all(map(_is_coded, tokens)):
        return True
    if (quantity := read_quantity(text)) and quantity.is_plain:
        return True
    return hint in _LITERAL_KEYS or (hint not in _PROSE_KEYS and is_title(text))


def looks_like_prose(text: str, key: str) -> bool:
    """Whether a value looks like free text and not like a choice, where no task says which its field is."""
    hint, length = _last_word(key), len(text.split())
    if hint in _PROSE_KEYS or length >= _PROSE_WORDS:
        return True
    return length > 1 and hint not in _CHOICE_KEYS and not text.lstrip()[0].islower()


def is_title(text: str) -> bool:
    """Whether its words start with capitals, as those of a name do."""
    found = [word for word in words(text) if word.isalpha() and word not in _PARTICLES]
    return bool(found) and all(word[0].isupper() for word in found)


def coded_tokens(text: str) -> set[str]:
    """The numbers, dates, IDs and addresses in a text, each of them whole."""
    found = (token.rstrip(":/.,-").replace(",", "") for token in _TOKEN.findall(text.casefold()))
    return {_ORDINAL_ENDING.sub("", token) for token in found if _is_coded(token)}


def _is_coded(token: str) -> bool:
    return bool(_CODED.search(token)) or token.casefold() in _CALENDAR


def _last_word(key: str) -> str:
    word = "".join(_KEY_WORD.findall(key)[-1:]).casefold()
    return word if word.endswith(("ss", "us")) else word.removesuffix("s")
