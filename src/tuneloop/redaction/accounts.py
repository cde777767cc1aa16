"""Payment cards, IBANs and US social security numbers."""

import re
from collections.abc import Iterator

from tuneloop.redaction.rules import Match, Rule, Span, digits_of, names_another_number, stands_alone, words_before

_DOUBLED = bytes.maketrans(b"0123456789", b"0246813579")
_DIGITS = re.compile(rb"\d+")
_ISSUED = re.compile(
    r"4\d{12}(?:\d{3}){0,2}|(?:5\d|2[2-7]|8[12])\d{14}|3[47]\d{13}|3[0689]\d{12}(?:\d\d)?|35\d{14,17}|6\d{15,18}"
    r"|(?:1800|2131)\d{11}|(?:5018|5020|5038|5893|6304|6759|676[1-3])\d{8,15}"
)
_CARD_LAYOUT = re.compile(rb"\d+|\d{4}([ .-]+)(?:\d{4}\1){1,3}\d{1,4}|\d{4}([ .-])\d{6}\2\d{4,5}|\d{6,8}[ -]\d{8,13}")
_CARD_WORDS = re.compile(
    r"(?:\b(?:cards?|cc|ccn|pan|visa|mastercard|amex|maestro|credit|debit|carte|tarjeta|carta|cartão|карт[аыуе])\b"
    r"|karten?|kaart|卡|カード|카드)[^\d]{0,40}\Z"
)
_MILLISECONDS = re.compile(r"1\d{12}")
_MOST_CARD_GROUPS = 5
# Timestamps in milliseconds are common and begin with 1, so they do not wake the rule.
_CARD_TRIGGER = r"(?:^|\D)[02-9]\d{3}(?:[ .-]{0,2}\d){8}|\d(?:[ .-]{0,2}\d){13}"

_IBAN_COUNTRIES = {
    15: "NO",
    16: "BE",
    18: "DK FI FK FO GL NL SD",
    19: "MK SI",
    20: "AT BA EE KZ LT LU MN XK",
    21: "CH HR LI LV",
    22: "BG BH CR DE GB GE IE ME RS VA",
    23: "AE GI IL IQ OM SO TL",
    24: "AD CZ ES MD PK RO SA SE SK TN VG",
    25: "LY PT ST",
    26: "DZ IR IS TR",
    27: "BI DJ FR GR IT MC MR SM",
    28: "AL AZ BY CY DO GT HN HU LB MA NI PL SV",
    29: "BR EG PS QA UA",
    30: "JO KW MU YE",
    31: "MT SC",
    32: "LC",
    33: "RU",
}
_IBAN_OF_COUNTRY = {
    country.encode(): re.compile(rb"(?:[ .-]?[0-9A-Za-z]){%d}(?![0-9A-Za-z])" % length)
    for length, countries in _IBAN_COUNTRIES.items()
    for country in countries.split()
}
_IBAN_HEAD = r"(?i)(?:\b|\\[nrt]|iban|_)([a-z]{2})(?:\d\d| \d\d\b)"

_SSN_NAMES = r"\bssns?\b|\bss ?#|\bitin\b|\bsocial\b|seguro social|\btax ?(?:payer )?id"
_BARE_SSN = r"\d{3}[ .]?\d\d[ .]?\d{4}"
_SSN_WORDS = re.compile(rf"(?:{_SSN_NAMES})[^\d]{{0,40}}\Z")


def passes_luhn(digits: str) -> bool:
    data = digits.encode()
    return (sum(data[::-2] + data[-2::-2].translate(_DOUBLED)) - len(data) * ord("0")) % 10 == 0


def iban_remainder(iban: str) -> int:
    return int("".join(str(int(place, 36)) for place in iban[4:] + iban[:4])) % 97


def _cards(data: bytes, run: Match) -> Iterator[Span]:
    """A run of numbers can hold more than a card, such as its expiry, so each stretch of its groups is tried."""
    groups = [group.span() for group in _DIGITS.finditer(data, *run.span())]
    done = 0
    for index, (start, first_end) in enumerate(groups):
        if start < done or first_end - start < 4:
            continue
        for _, end in reversed(groups[index : index + _MOST_CARD_GROUPS]):
            if _is_card(data, start, end):
                yield start, end
                done = end
                break


def _is_card(data: bytes, start: int, end: int) -> bool:
    digits = digits_of(data[start:end]).decode()
    if not (12 <= len(digits) <= 19 and _CARD_LAYOUT.fullmatch(data, start, end) and passes_luhn(digits)):
        return False
    if not stands_alone(data, start, end):
        return False
    before = words_before(data, start)
    if _ISSUED.fullmatch(digits):
        return not names_another_number(before) or bool(_CARD_WORDS.search(before[-16:]))
    return bool(_CARD_WORDS.search(before)) and not names_another_number(before) and not _MILLISECONDS.fullmatch(digits)


def _iban(data: bytes, head: Match) -> Iterator[Span]:
    layout = _IBAN_OF_COUNTRY.get(head[1].upper())
    if layout and (iban := layout.match(data, head.start(1))) and iban_remainder(digits_of(iban[0]).decode()) == 1:
        yield iban.span()


def _ssn(data: bytes, match: Match) -> Iterator[Span]:
    if not stands_alone(data, *match.span()):
        return
    before = words_before(data, match.start())
    if _SSN_WORDS.search(before) or (match[0].count(b"-") == 2 and not names_another_number(before)):
        yield match.span()


RULES = [
    Rule("iban", _IBAN_HEAD, _iban, trigger=_IBAN_HEAD + r"(?:[ .-]?[a-z0-9]){11}"),
    Rule("card", r"\d{4}(?:(?:[.-]| {1,2})?\d){8,}", _cards, trigger=_CARD_TRIGGER),
    Rule("ssn", r"\d{3}-\d\d-\d{4}", _ssn),
    Rule("ssn", _BARE_SSN, _ssn, trigger=rf"(?i)(?:ssn|ss ?#|itin|social|tax)\D*{_BARE_SSN}"),
]
