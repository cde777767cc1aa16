"""Tells a secret from a placeholder, a word or a piece of code."""

import re

from tuneloop.redaction.rules import words_of
from tuneloop.redaction.vocabulary import word_set

PLACEHOLDER = re.compile(
    r"(?i)[\W_x]*|<.*>|\[.*\]|\$?\{.*|\$\(.*|%s|%\(\w+\)s|%\w+%|(?-i:\$[A-Z_]+)|your[ _-].*|.*[ _-]here"
    r"|null|none|nil|undefined|true|false|yes|no|str|string|text|bytes|int|required|optional|hidden|redacted|n/a"
)
_LETTER_RUN = re.compile(r"[A-Z]?[a-z]+|[A-Z]+|\d+")
_LONG_HEX = re.compile(r"(?i)[0-9a-f]{24,}")
_MIXED_LETTERS = re.compile(r"(?=.*[a-z])(?=.*[A-Z])[A-Za-z0-9]+")
_CODE = re.compile(
    r"[A-Za-z_.]+[(\[].*|[A-Za-z_]+(?:\.[A-Za-z_]+)+|(?:\w*_)?password|\w*Password|[A-Z]+(?:_[A-Z]+)+|/.*"
    r"|[bfr]|Secret[A-Z][a-z]+"
)
_CALL = re.compile(r"[a-z_$][\w$]*(?:(?:\??\.|->|::)[A-Za-z_]\w*)*[(\[]")
_ATTRIBUTE = re.compile(r"(?:self|this|args|config|settings|env|os|process|request|req|var|local|\$\w+)(?:\??\.|->).+")
_VARIABLE = re.compile(r"\$?[a-z_][A-Za-z_]*")
_WORDS_OF_VARIABLES = word_set(
    """arg args argv await buffer config credentials creds data decoded entered entry env field form given hash hashed
    input new param params pass passwd plain plaintext provided pw pwd raw result saved stored str supplied text token
    val value var"""
)
_DECLARED = re.compile(rb"(?:\b(?:self\.|this\.|(?:const|let|var|val|final|[Ss]tring) )|\$)\w+[ \t]*:?=[ \t]*\Z")
_ARGUMENT = re.compile(rb"(?:\w\(|, |\n {4,})\w+=\Z")
_SETTING = re.compile(rb"(?:[A-Z]{2}\d*|(?:[?&;]|--)[\w-]+)=\Z")


def is_token(value: str) -> bool:
    if len(value) < 8 or " " in value or PLACEHOLDER.fullmatch(value):
        return False
    return any(map(str.isdigit, value)) or looks_random(value)


def looks_random(value: str) -> bool:
    """Names are made of words. In a random string the letters change case, or give way to digits, all the time."""
    if len(value) < 16:
        return False
    runs = _LETTER_RUN.findall(value)
    if 3 * len(runs) > len(value) or max(map(len, runs), default=0) >= 20 or _LONG_HEX.search(value):
        return True
    return any(map(_spells_no_words, re.findall(r"[A-Za-z0-9]{16,}", value)))


def _spells_no_words(part: str) -> bool:
    """Words have more vowels than chance gives, and fewer capitals."""
    vowels = sum(map(part.lower().count, "aeiouy")) / len(part)
    capitals = sum(map(str.isupper, part)) / len(part)
    return vowels < 0.2 or (bool(_MIXED_LETTERS.fullmatch(part)) and capitals > vowels)


def is_code(before: bytes, value: str, after: bytes) -> bool:
    """Whether an unquoted value is an expression that yields the secret. `after` is the rest of its line."""
    if _CALL.match(value) and re.search(rb"[)\]]|[(\[]\s*\Z", value.encode() + after):
        return len(re.split(r"[(\[]", value)[0]) < 16 or not looks_random(value.partition("(")[0])
    if _CODE.fullmatch(value) or _ATTRIBUTE.fullmatch(value):
        return not looks_random(value)
    # An environment file, a URL and a command line have no variables without a $.
    if not _VARIABLE.fullmatch(value) or looks_random(value) or _SETTING.search(before):
        return False
    if _DECLARED.search(before) or (_ARGUMENT.search(before) and after.startswith((b")", b","))):
        return True
    return not _WORDS_OF_VARIABLES.isdisjoint(words_of(value).strip("$").split())
