"""Telling a value that has one right form (a code, ID, date, number or name) from prose, which can be reworded."""

import re

from tuneloop.evaluation.judges.quantities import read_quantity
from tuneloop.evaluation.judges.text import words
from tuneloop.redaction.vocabulary import word_set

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


def looks_written(text: str, key: str) -> bool:
    """Whether a value looks like free text and not like a choice, where no task says which its field is."""
    hint, length = _last_word(key), len(text.split())
    if hint in _PROSE_KEYS or length >= _PROSE_WORDS:
        return True
    return length > 1 and hint not in _CHOICE_KEYS and not text.lstrip()[0].islower()


def is_title(text: str) -> bool:
    """Whether its words start with capitals, as those of a name do."""
    found = [word for word in words(text) if word.isalpha() and word not in _PARTICLES]
    return bool(found) and all(word[0].isupper() for word in found)


def coded(text: str) -> set[str]:
    """The numbers, dates, IDs and addresses in a text, each of them whole."""
    found = (token.rstrip(":/.,-").replace(",", "") for token in _TOKEN.findall(text.casefold()))
    return {_ORDINAL_ENDING.sub("", token) for token in found if _is_coded(token)}


def _is_coded(token: str) -> bool:
    return bool(_CODED.search(token)) or token.casefold() in _CALENDAR


def _last_word(key: str) -> str:
    word = "".join(_KEY_WORD.findall(key)[-1:]).casefold()
    return word if word.endswith(("ss", "us")) else word.removesuffix("s")
