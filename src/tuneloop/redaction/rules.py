"""The `Rule` that every detector defines, and helpers that read the text around a match.

Rules read UTF-8 bytes, because RE2's wrapper would encode a whole `str` again for every search. Values that are already
redacted read as NUL bytes, and no rule looks across one.
"""

import re
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from typing import Any

import re2

Span = tuple[int, int]
Match = Any  # RE2's wrapper has no types.

OPTIONS = re2.Options()
OPTIONS.log_errors = False
OPTIONS.max_mem = 32 << 20

# For RE2. Its own classes of letters make an automaton many times as large.
CAPITAL = r"[A-Z\x{C0}-\x{DE}\x{100}-\x{24F}\x{386}-\x{3AB}\x{400}-\x{42F}]"
LETTER = r"[A-Za-z\x{C0}-\x{24F}\x{386}-\x{4FF}]"

_CONTEXT_BYTES = 96
_CAMEL_HUMP = re.compile(r"(?<=[a-z])(?=[A-Z])|_")
_NOT_WORD = re.compile(r"[\W\d]+")
_JOINED_BEFORE = re.compile(rb"(?:[0-9A-Za-z_]|[0-9]\.|[0-9A-Z]-|[0-9a-f]{4}-)(?<!\\[nrt])(?<!%20|%3D)\Z")
_JOINED_AFTER = re.compile(rb"[0-9A-Za-z_]|[.-][0-9]|-[0-9a-f]{4}\b")
_OTHER_NUMBER = re.compile(
    r"(?:\b(?:order|invoice|tracking|ticket|case|ref|reference|confirmation|booking|reservation|transaction|txn"
    r"|receipt|shipment|parcel|serial|sku|part|item|model|product|isbn(?:-1[03])?|ean|upc|gtin|imei|doi|id|uid|pid"
    r"|timestamp|time|ts|epoch|version|build|zip|code|account|policy|total|amount|price|balance|count|po|rma"
    r"|commande|facture|pedido|factura|ordine|fattura|bestellung|rechnung|заказа?)"
    r"|\b(?:bestell|auftrags|rechnungs|sendungs|kunden|artikel|order)(?:nummer|nr)|订单号?|注文番号)"
    r"(?:[ -]?(?:number|num|no|nr|id|code|is|was|ist|lautet|est|es|n[°º])\b\.?){0,2}[\s\"':=#№：]*\Z|[$€£¥₹#] ?\Z"
)


def whole_match(data: bytes, match: Match) -> Iterable[Span]:
    return [match.span()]


@dataclass(frozen=True, slots=True)
class Rule:
    """Detects one kind of value: `pattern` finds candidates, and `confirm` gives the real values in a match.

    The rule runs only on a text in which `trigger` (by default the pattern) occurs. All triggers are tried in one pass.
    """

    kind: str
    pattern: str
    confirm: Callable[[bytes, Match], Iterable[Span]] = whole_match
    trigger: str | None = None


def pattern_set(patterns: Iterable[str]) -> "re2.Set":
    """A matcher that says in one pass which of the patterns occur."""
    matcher = re2.Set.SearchSet(OPTIONS)
    for pattern in patterns:
        matcher.Add(pattern)
    matcher.Compile()
    return matcher


def words_of(name: str) -> str:
    """In lower case, with camelCase and snake_case split into words."""
    return _CAMEL_HUMP.sub(" ", name).lower()


def bare_words_of(name: str) -> str:
    """As `words_of`, without digits and punctuation."""
    return _NOT_WORD.sub(" ", words_of(name)).strip()


def text_before(data: bytes, start: int) -> str:
    return data[max(0, start - _CONTEXT_BYTES) : start].rpartition(b"\0")[2].decode(errors="ignore")


def text_after(data: bytes, end: int, reach: int = _CONTEXT_BYTES) -> str:
    return data[end : end + reach].partition(b"\0")[0].decode(errors="ignore")


def words_before(data: bytes, start: int) -> str:
    return words_of(text_before(data, start).replace("\\n", "\n"))


def words_after(data: bytes, end: int) -> str:
    return text_after(data, end).lower()


def stands_alone(data: bytes, start: int, end: int) -> bool:
    """False for a piece of something longer: a decimal, a hash, a UUID or a code such as INV-2024-001."""
    joined_before = data[start] not in b"+(" and _JOINED_BEFORE.search(data, max(0, start - 5), start)
    return not (joined_before or _JOINED_AFTER.match(data, end))


def names_another_number(before: str) -> bool:
    """Whether the words before a number call it an order, a timestamp, a price or the like."""
    return _OTHER_NUMBER.search(before, max(0, len(before) - 36)) is not None


def digits_of(value: bytes) -> bytes:
    return value.translate(None, b" .-/()+")
