"""The numbers of passports, bank accounts and national identity documents."""

import re
from collections.abc import Iterator

from tuneloop.redaction.rules import Match, Rule, Span, names_another_number, stands_alone, words_before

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
_FEWEST_DIGITS = 6

_DNI_LETTERS = b"TRWAGMYFPDXBNJZSQVHLCKE"
_TELLTALE = "|".join(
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


def _named(data: bytes, match: Match) -> Iterator[Span]:
    start, end = match.span(1)
    value = match[1]
    digits = sum(map(b"0123456789".__contains__, value))
    # A German passport's number has letters all through it.
    is_long = digits >= _FEWEST_DIGITS or (digits >= 2 and len(value) >= 9 and value.isalnum() and value.isupper())
    # Payment providers begin an object's ID so.
    if value[:2].lower() == b"id" or (data.endswith(b"acct_", 0, start) and not value.isdigit()):
        return
    if is_long and len(value) <= 40 and not (_DATE_OR_AMOUNT.fullmatch(value) or _UNIT.match(data, end)):
        joined = data[start - 1 : start].isalpha() or data[end : end + 2].removeprefix(b"-")[:1].isalpha()
        if not joined:
            yield start, end


def _passes_check(number: bytes) -> bool:
    if spanish := re.fullmatch(rb"([\dXYZ])-?(\d{7})-?([A-Z])", number):
        return _DNI_LETTERS[int(spanish[1].translate(bytes.maketrans(b"XYZ", b"012")) + spanish[2]) % 23] == number[-1]
    if len(number) == 18 and number[:17].isdigit():
        total = sum(int(chr(digit)) << (17 - place) for place, digit in enumerate(number[:17]))
        return b"10X98765432"[total % 11] == number.upper()[-1]
    return True


def _telltale(data: bytes, match: Match) -> Iterator[Span]:
    start, end = match.span()
    if (
        _passes_check(match[0])
        and stands_alone(data, start, end)
        and not names_another_number(words_before(data, start))
    ):
        yield start, end


def _rule(kind: str, names: str) -> Rule:
    # An underscore is a letter to \b, and the name may be the end of a longer one, as in bank_account.
    cue = "(?i:(?:{}){})".format(names.replace(r"\b(", r"(?:\b|_)(", 1), _LINK)
    return Rule(kind, cue + _VALUE, _named, trigger=rf"{cue}(?:[A-Za-z]{{1,6}}[ -]?)?\d(?:[ ./-]?[0-9A-Z]){{5}}")


RULES = [
    _rule("passport", PASSPORT),
    _rule("national_id", NATIONAL_ID),
    _rule("account", ACCOUNT),
    Rule("national_id", _TELLTALE, _telltale),
]
