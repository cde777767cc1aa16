"""The numbers of payment cards, bank accounts, passports and national identity documents."""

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
_MAX_CARD_GROUPS = 5
# Timestamps in milliseconds are common and begin with 1, so they do not trigger the rule.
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
        for _, end in reversed(groups[index : index + _MAX_CARD_GROUPS]):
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


PASSPORT = (
    r"\b(?:passport|reisepass|pass(?:nummer|-?nr)|passeport|pasaporte|passaporto|passaporte|paspoort|paszport)"
    r"|паспорта?|护照|護照|パスポート|旅券|여권"
)
ACCOUNT = (
    r"\b(?:account|acct|acc|a/c|routing|sort[ _]code|bsb|blz|clabe|konto|compte|cuenta|conta|conto|rekening|rachunku)"
    r"|сч[её]та?|账号|帐号|账户|帳號|帳戶|口座|계좌"
)
NATIONAL_ID = (
    r"\b(?:national[ _-]?(?:id|identity|identification|insurance)|(?:identity|id)[ _](?:card|document)|government[ _]id"
    r"|(?:identity|personal|resident|citizen|nhs|ni|medicare|tax|tax file)[ _](?:id|number|no)|(?:my"
    r"|your) id (?:number|no)"
    r"|social insurance|driv(?:er'?’?s?|ing)[ _]?licen[cs]e|nino|aadhaa?r|nric|hkid|emirates id|pan card"
    r"|(?-i:SIN|TIN|TFN|PPS)"
    r"|personalausweis|ausweis|steuer-?id|steueridentifikations|sozialversicherungs|führerschein|sécurité sociale"
    r"|carte d['’]identité|(?-i:NIR|NIE|NIF|RUT|RG)|dni|curp|cédula|cpf|codice[ _]fiscale|carta d['’]identità|bsn"
    r"|burgerservice|pesel|person(?:nummer|nr)|fødselsnummer|cpr|henkilötunnus|kimlik)"
    r"|(?:^|[\n,.] ?)id[ _]?(?:number|no)|снилс|инн|身份证|身份證|身分證|マイナンバー|個人番号|주민(?:등록)?번호"
)
_LINK = (
    r"(?:['’]s |[ \t_:：=#№\"'*(-]|numbers?|nummer|num[eé]ro|número|num\b|n[or]\b\.?|n[°º]|номер|серия|号码?|號碼?"
    r"|番号|번호|[是为は는은]"
    r"|\b(?:is|was|ist|lautet|est|es|é|è|bancaire|bancaria|corrente|it's|it is)\b|\?|\b(?:for|of"
    r"|on) (?:[a-z]+ ){1,3}is)*"
)
# Letters count as a group of their own only in capitals, or the next word would be taken too.
_VALUE = r"((?:[A-Z]{1,4}[ -]|[A-Za-z]{1,6})?\d[0-9A-Za-z]*(?:[ ./-]\d[0-9A-Za-z]*){0,6}(?:[ -][A-DK]\b)?)"
_DATE_OR_AMOUNT = re.compile(
    rb"\d{4}([./-])\d\d?\1\d\d?|\d\d?([./-])\d\d?\2\d{4}|\d+\.\d\d?|\d{1,3}(?:[ .]000)+|\d{1,2}0{4,}|\d{4}[/-]\d{4}"
    rb"(?<=[/-](?:19|20)\d\d)"
)
_UNIT = re.compile(rb"(?i) ?(?:[%$]|,\d|(?:usd|eur|gbp|euros?|dollars|pounds|times|users|points)\b)")
_MIN_DIGITS = 6

_DNI_LETTERS = b"TRWAGMYFPDXBNJZSQVHLCKE"
_DISTINCTIVE = "|".join(
    [
        r"\b[A-CEGHJ-PR-TW-Z]{2} ?\d\d ?\d\d ?\d\d ?[A-D]\b",  # United Kingdom
        r"\b(?:\d{8}|[XYZ]-?\d{7})-?[A-Z]\b",  # Spain
        r"\b[A-Z]{6}\d\d[A-EHLMPRST]\d\d[A-Z]\d{3}[A-Z]\b",  # Italy
        r"\b\d{3}\.\d{3}\.\d{3}-\d\d\b",  # Brazil
        r"\b[A-Z]{4}\d{6}[HM][A-Z]{5}[0-9A-Z]\d\b",  # Mexico
        r"\b[1-8]\d{5}(?:19|20)\d\d[01]\d[0-3]\d{4}[\dXx]\b",  # China
        r"\b\d\d[01]\d[0-3]\d-[1-4]\d{6}\b",  # South Korea
    ]
)


def _after_its_name(data: bytes, match: Match) -> Iterator[Span]:
    start, end = match.span(1)
    value = match[1]
    digits = sum(map(b"0123456789".__contains__, value))
    # A German passport's number has letters all through it.
    is_long = digits >= _MIN_DIGITS or (digits >= 2 and len(value) >= 9 and value.isalnum() and value.isupper())
    # Payment providers begin an object's ID so.
    if value[:2].lower() == b"id" or (data.endswith(b"acct_", 0, start) and not value.isdigit()):
        return
    if is_long and len(value) <= 40 and not (_DATE_OR_AMOUNT.fullmatch(value) or _UNIT.match(data, end)):
        joined = data[start - 1 : start].isalpha() or data[end : end + 2].removeprefix(b"-")[:1].isalpha()
        if not joined:
            yield start, end


def _passes_checksum(number: bytes) -> bool:
    if spanish := re.fullmatch(rb"([\dXYZ])-?(\d{7})-?([A-Z])", number):
        return _DNI_LETTERS[int(spanish[1].translate(bytes.maketrans(b"XYZ", b"012")) + spanish[2]) % 23] == number[-1]
    if len(number) == 18 and number[:17].isdigit():
        total = sum(int(chr(digit)) << (17 - place) for place, digit in enumerate(number[:17]))
        return b"10X98765432"[total % 11] == number.upper()[-1]
    return True


def _distinctive(data: bytes, match: Match) -> Iterator[Span]:
    start, end = match.span()
    if (
        _passes_checksum(match[0])
        and stands_alone(data, start, end)
        and not names_another_number(words_before(data, start))
    ):
        yield start, end


def _named_rule(kind: str, names: str) -> Rule:
    # An underscore is a letter to \b, and the name may be the end of a longer one, as in bank_account.
    cue = "(?i:(?:{}){})".format(names.replace(r"\b(", r"(?:\b|_)(", 1), _LINK)
    return Rule(
        kind, cue + _VALUE, _after_its_name, trigger=rf"{cue}(?:[A-Za-z]{{1,6}}[ -]?)?\d(?:[ ./-]?[0-9A-Z]){{5}}"
    )


RULES = [
    Rule("iban", _IBAN_HEAD, _iban, trigger=_IBAN_HEAD + r"(?:[ .-]?[a-z0-9]){11}"),
    Rule("card", r"\d{4}(?:(?:[.-]| {1,2})?\d){8,}", _cards, trigger=_CARD_TRIGGER),
    Rule("ssn", r"\d{3}-\d\d-\d{4}", _ssn),
    Rule("ssn", _BARE_SSN, _ssn, trigger=rf"(?i)(?:ssn|ss ?#|itin|social|tax)\D*{_BARE_SSN}"),
    _named_rule("passport", PASSPORT),
    _named_rule("national_id", NATIONAL_ID),
    _named_rule("account", ACCOUNT),
    Rule("national_id", _DISTINCTIVE, _distinctive),
]
