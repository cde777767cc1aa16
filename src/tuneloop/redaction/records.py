"""A bare "name" in a form, in YAML or in JSON among other text. The keys around it say whether it is a person's."""

import re
from collections.abc import Iterator

from tuneloop.redaction import fields, names
from tuneloop.redaction.rules import CAPITAL, LETTER, Match, Rule, Span

_REACH = 120
_KEY = re.compile(rb"""\b([A-Za-z]\w*)\\?["'*]* ?[:=]""")
_EDGE = re.compile(rb"[{}]|\n\n|\n *- ")
_ABOVE = re.compile(rb"""\b(\w+)(?:\\?["']?: *(?:\[\s*)?(?:\{|\n)|\()[\s\\"'-]*\Z""")
_LABEL = re.compile(rb"(?i)n[aeo]|\xd0")
_OF_GOODS = re.compile(rb"(?i)\W+(?:price|sku|brand|version|stock|quantity|ingredients|cuisine)\W{0,2}:")
_CAPITALISED = r"Name|NAME|Nom|Nombre|Nome|Naam|Namn|Navn|Имя|'name'"
_IN_LOWER_CASE = rf"""\bname\\?["']? ?[:=] ?\\?["']?{CAPITAL}"""
# A text that is JSON as a whole is read key by key instead.
_NOT_JSON = r"""^(?:(?:[^\[{]|\[[^{"\s])(?s:.*))?"""


def _whose(data: bytes, match: Match) -> str:
    label = _LABEL.search(data, *match.span())
    place = label.start() if label else match.start()
    before, after = data[max(0, place - _REACH) : place], data[place : place + _REACH]
    keys = _KEY.findall(_EDGE.split(before)[-1] + _EDGE.split(after)[0])
    above = _ABOVE.search(before)
    beside = "".join(f'"{key.decode()}":' for key in keys)
    return fields.label_of_name(above[1].decode() if above else "", beside)


def _unless_a_things(data: bytes, match: Match) -> Iterator[Span]:
    """A form about a person can have a type too, so only a next key such as a price counts against it."""
    for start, end in names.in_a_form(data, match):
        is_goods = _OF_GOODS.match(data, end, end + _REACH) and _whose(data, match) != "full name"
        if not is_goods or fields.is_known_name(data[start:end].decode()):
            yield start, end


def _if_a_persons(data: bytes, match: Match) -> Iterator[Span]:
    if _whose(data, match) == "full name":
        yield from names.in_a_form(data, match)


RULES = [
    Rule("name", rf"{names.OPENS_LINE}(?:{_CAPITALISED}){names.IS}{LETTER}", _unless_a_things),
    # In YAML, `name: Build Docs` is no one's.
    Rule("name", _IN_LOWER_CASE, _if_a_persons, trigger=_NOT_JSON + _IN_LOWER_CASE),
]
