"""What a JSON key, or the question before a short reply, says about a value."""

import re
from collections.abc import Callable
from functools import lru_cache, partial
from typing import NamedTuple

from tuneloop.prompts.templates import MARK
from tuneloop.redaction import births, id_numbers, names, passwords
from tuneloop.redaction.rules import CAPITAL, bare_words_of, pattern_set
from tuneloop.redaction.vocabulary import COMMON_WORDS, GIVEN_NAMES, NOT_NAMES, WORDLIKE_FAMILY_NAMES, any_of

MAX_LABEL = 64
_NAME = re.compile(r"[^\W\d_]+(?:(?:[ '’.・_-]|[.,] )[^\W\d_]+){0,6}\.?")
_LETTERS = re.compile(r"[^\W\d_]+")
_SECRET = re.compile(passwords.NAMES)
_IS_NAME_FIELD = re.compile(rf"\b(?:{names.NAME_FIELD})s?\Z")
_IS_PARTY_FIELD = re.compile(rf"\b(?:{names.PARTY_FIELD})s?\Z")
_IS_BARE_FIELD = re.compile(names.BARE_FIELD)

_STREET = r"street|stra(?:ß|ss)e|rue|calle|住所|地址|주소"
_ADDRESS = r"address|addr|adresse|anschrift|dirección|direccion|indirizzo|endereço|endereco|adres|адрес"
_IS_STREET_FIELD = re.compile(rf"\b(?:(?:{_STREET})(?: address| name)?|address line)\Z")
_IS_ADDRESS_FIELD = re.compile(rf"\b(?:{_ADDRESS})(?:es)?\Z")
_OTHER_ADDRESS = re.compile(r"\b(?:e ?mail|ip|mac|web|wallet|server|memory|host|contract|url)\b")
_POSTAL = re.compile(r"(?=.*\d)(?=.*[^\W\d]{3})(?=.*\w[.,]? \w)[\w\s.,'’#/°º()-]{6,200}", re.DOTALL)
_STREET_NAME = re.compile(r"[〒\w][\w\s.,'’#/°º()-]{3,200}")

# Whose a bare "name" is shows in the key above it, or in the keys beside it.
_OF_A_PERSON = r"e?mail(?:_?address)?|age|dob|birth\w*|date_?of_?birth|gender|surname|passport\w*|ssn|mobile"
_OF_A_THING = (
    r"price|cost|sku|quantity|qty|brand|category|type|description|cuisine|food|rating|url|version|size|colou?r|stock"
    r"|population|capital|lat|latitude|arguments|parameters|value|area|path|code|unit|stars|industry|website"
    r"|intent|confidence|employees|ingredients"
)
_OF_THE_FAMOUS = r"born|died|known_?for|genre|awards|albums|films"
_PERSON_BESIDE = re.compile(rf'(?i)"(?:{_OF_A_PERSON})" ?:')
_THING_BESIDE = re.compile(rf'(?i)"(?:{_OF_A_THING}|({_OF_THE_FAMOUS}))" ?:')
_PERSON_ABOVE = re.compile(
    rf"\b(?:{names.PEOPLE}|people|profile|billing|shipping|from|to)s?(?: info| details| data)?\Z"
)
_THING_ABOVE = re.compile(
    r"\b(?:product|item|restaurant|hotel|company|organi[sz]ation|business|merchant|store|brand|city|country|place|venue"
    r"|location|team|project|plan|file|tool|function|model|event|song|album|movie|book|artist|author|actor"
    r"|label|tag|status|priority|category|categorie|issue ?type|department|service|course|recipe|director)s?\Z"
)

# In JSON text, each of these means that every value is scanned. Any long number counts, as its key can be far off.
_GIVEN = rf"(?i:{any_of(GIVEN_NAMES)})\b"
SUSPECT_JSON = [
    r"\d(?:[ ./()-]{0,3}\d){5}",
    rf'(?i)(?:{passwords.NAMES})(?:s|[_\d]\w*)?"',
    rf'(?i)(?:{names.NAME_FIELD}|{_STREET}|{_ADDRESS}|line_?\d|"first|"given|{births.NAMES}|birthday|passport\w*)s?"\s*:',
    rf'(?i:{names.PARTY_FIELD}|"(?:{names.BARE_FIELD}))s?"\s*:[\s\[]*"{_GIVEN}',
    rf'(?i:{names.CLIENTS}|user_?name)s?"\s*:[\s\[]*"{CAPITAL}',
]
# A bare "name" does so only beside a person's keys, or away from a thing's.
BARE_NAME_JSON = rf'"(?i:{names.BARE_FIELD})"\s*:\s*"(?:{CAPITAL}|[^\x00-\x7f])'
PERSON_JSON = rf'(?i)"(?:{_OF_A_PERSON}|\w*(?:{names.PEOPLE}|people|profile)\w*)"\s*:'
THING_JSON = rf'(?i)"(?:{_OF_A_THING})"\s*:'

_ASKED_FOR = {
    "date of birth": rf"{births.NAMES}|your birthday|were you born",
    "passport number": id_numbers.PASSPORT,
    "national id": id_numbers.NATIONAL_ID,
    "account number": r"account number|kontonummer|numéro de compte|número de cuenta",
    "address": r"your (?:home |street |postal |mailing |billing |shipping |delivery |new |full )?address",
    "full name": r"your (?:\w+ ){0,3}name\b|who am i (?:speaking|talking|chatting)|ihr(?:en)? namen?\b|wie heißen sie"
    r"|votre (?:pré)?nom\b|[st]u nombre|cómo [st]e llama|[st]uo nome|seu nome|uw naam|вас зовут|ваше имя|お名前"
    r"|您的姓名|성함",
}
_QUESTIONS = pattern_set(f"(?i){words}" for words in _ASKED_FOR.values())
_LAST_SENTENCE_CHARS = 120


class KeyHint(NamedTuple):
    """What a key suggests of its value. `holds` tests whether a whole value is of that `kind`."""

    words: str
    may_be_secret: bool
    kind: str | None = None
    holds: Callable[[str], object] = bool


@lru_cache(4096)
def read(label: str) -> KeyHint:
    words = bare_words_of(MARK.sub("", label))
    field = partial(KeyHint, words, bool(_SECRET.search(words)))
    if _IS_NAME_FIELD.search(words):
        return field("name", _is_name)
    if _IS_BARE_FIELD.fullmatch(words) or words == "user name":
        return field("name", _is_likely_name)
    if words.endswith(" name") and _IS_PARTY_FIELD.search(words):
        return field("name", is_known_name)
    if _IS_STREET_FIELD.search(words):
        return field("address", _is_street)
    if _IS_ADDRESS_FIELD.search(words) and not _OTHER_ADDRESS.search(words):
        return field("address", _POSTAL.fullmatch)
    return field()


def label_of_name(above: str, beside: str) -> str:
    """Whose a bare "name" is, as a label such as "full name", from the key `above` and the JSON `beside` it."""
    above = read(above[-MAX_LABEL:]).words
    thing = _THING_BESIDE.search(beside)
    if _THING_ABOVE.search(above) or (thing and thing[1]):
        return "thing name"
    if _PERSON_ABOVE.search(above) or (not thing and _PERSON_BESIDE.search(beside)):
        return "full name"
    return "display name" if thing else "name"


def asked_for(question: str) -> str:
    """The detail that `question` asks for, as a label such as "date of birth", or empty."""
    asked = _QUESTIONS.Match(question[-_LAST_SENTENCE_CHARS:].encode(errors="replace"))
    return list(_ASKED_FOR)[min(asked)] if asked else ""


def _is_name(value: str) -> bool:
    if not 1 < len(value) <= 80 or not _NAME.fullmatch(value):
        return False
    words = _LETTERS.findall(value.lower())
    if words[0] in WORDLIKE_FAMILY_NAMES and value.istitle() and len(words) <= 2:
        return COMMON_WORDS.isdisjoint(words[1:])
    return (
        words[0] not in COMMON_WORDS
        and words != ["n", "a"]
        and len(COMMON_WORDS.intersection(words)) < 2 - value.islower()
    )


def is_known_name(value: str) -> bool:
    return _is_name(value) and _LETTERS.findall(value.lower())[0] in GIVEN_NAMES


def _is_likely_name(value: str) -> bool:
    words = value.lower().split()
    if 1 < len(words) <= 4 and value.istitle():
        return _is_name(value) and NOT_NAMES.isdisjoint(words)
    return is_known_name(value)


def _is_street(value: str) -> bool:
    return bool(_STREET_NAME.fullmatch(value)) and value.lower() not in COMMON_WORDS
