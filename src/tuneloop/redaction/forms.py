"""Personal details in structured text: tables in CSV, TSV or Markdown, and a bare "name" in forms, YAML or JSON."""

import re
from collections.abc import Callable, Iterator
from functools import partial

from tuneloop.redaction import births, fields, names
from tuneloop.redaction.rules import CAPITAL, LETTER, Match, Rule, Span

_PERSONAL_HEADING = r"(?i:name|address|street|dob|birth|birth_?date|birthday)"
_TRIGGER = rf'{_PERSONAL_HEADING}"?(?:,\S| *[|\t])|(?:\S,|\t)[\w "]*{_PERSONAL_HEADING}"?\r?\n'
_HEADING = r'[\w "-]*'
_SEPARATORS = {b",": ",", b"|": r"\|", b"\t": r"\t"}
_TABLE = "|".join(
    rf"(?m:^){_HEADING}(?:{separator}{_HEADING})+\r?(?:\n[^\n]*{separator}[^\n]*)+"
    for separator in _SEPARATORS.values()
)
_CELLS = {
    separator: re.compile(rf'(?:^|{pattern}) *+(?:"([^"\n]*+)"|([^{pattern}\r\n]*+))'.encode())
    for separator, pattern in _SEPARATORS.items()
}
_SEPARATOR = re.compile(rb"[,|\t]")
_IS_BIRTH_DATE = re.compile(rf"{births.NAMES}|birthday")


def _cells(line: bytes, separator: bytes) -> list[tuple[int, str]]:
    """Where each begins, and its text."""
    cells = _CELLS[separator].finditer(line)
    return [(cell.start(cell.lastindex or 0), cell[cell.lastindex or 0].decode().rstrip()) for cell in cells]


def _cell_test(kind: str, heading: str, beside: str) -> Callable[[str], object] | None:
    """A test of whether a cell under `heading` is of this `kind`, or None if the column holds something else."""
    if heading.lower() == "name":
        # Most lists of names alone are of things, or of people who are only talked about.
        heading = "full name" if fields.label_of_name("", beside) == "full name" else ""
    field = fields.read(heading[-fields.MAX_LABEL :])
    if kind == "birth_date":
        return births.DATE.fullmatch if _IS_BIRTH_DATE.search(field.words) else None
    return field.holds if field.kind == kind else None


def _in_columns(kind: str, data: bytes, match: Match) -> Iterator[Span]:
    header, *rows = match[0].split(b"\n")
    separator = _SEPARATOR.findall(header)[0]
    headings = [heading for _, heading in _cells(header, separator)]
    beside = "".join(f'"{heading}":' for heading in headings)
    test_of = {heading: _cell_test(kind, heading, beside) for heading in set(headings)}
    place = match.start() + len(header) + 1
    for row in rows if any(test_of.values()) else ():
        if len(cells := _cells(row, separator)) == len(headings):
            for heading, (start, value) in zip(headings, cells, strict=True):
                if (holds := test_of[heading]) and holds(value):
                    yield place + start, place + start + len(value.encode())
        place += len(row) + 1


TABLE_RULES = [Rule(kind, _TABLE, partial(_in_columns, kind), _TRIGGER) for kind in ("name", "address", "birth_date")]


_CONTEXT_BYTES = 120
_KEY = re.compile(rb"""\b([A-Za-z]\w*)\\?["'*]* ?[:=]""")
_EDGE = re.compile(rb"[{}]|\n\n|\n *- ")
_ABOVE = re.compile(rb"""\b(\w+)(?:\\?["']?: *(?:\[\s*)?(?:\{|\n)|\()[\s\\"'-]*\Z""")
_LABEL = re.compile(rb"(?i)n[aeo]|\xd0")
_OF_GOODS = re.compile(rb"(?i)\W+(?:price|sku|brand|version|stock|quantity|ingredients|cuisine)\W{0,2}:")
_CAPITALISED = r"Name|NAME|Nom|Nombre|Nome|Naam|Namn|Navn|Имя|'name'"
_IN_LOWER_CASE = rf"""\bname\\?["']? ?[:=] ?\\?["']?{CAPITAL}"""
# A text that is JSON as a whole is read key by key instead.
_NOT_JSON = r"""^(?:(?:[^\[{]|\[[^{"\s])(?s:.*))?"""


def _label_of_name(data: bytes, match: Match) -> str:
    """The keys around a bare "name" say whether it is a person's."""
    label = _LABEL.search(data, *match.span())
    place = label.start() if label else match.start()
    before, after = data[max(0, place - _CONTEXT_BYTES) : place], data[place : place + _CONTEXT_BYTES]
    keys = _KEY.findall(_EDGE.split(before)[-1] + _EDGE.split(after)[0])
    above = _ABOVE.search(before)
    beside = "".join(f'"{key.decode()}":' for key in keys)
    return fields.label_of_name(above[1].decode() if above else "", beside)


def _unless_a_product(data: bytes, match: Match) -> Iterator[Span]:
    """A form about a person can have a type too, so only a next key such as a price counts against it."""
    for start, end in names.in_a_form(data, match):
        is_goods = _OF_GOODS.match(data, end, end + _CONTEXT_BYTES) and _label_of_name(data, match) != "full name"
        if not is_goods or fields.is_known_name(data[start:end].decode()):
            yield start, end


def _if_a_person(data: bytes, match: Match) -> Iterator[Span]:
    if _label_of_name(data, match) == "full name":
        yield from names.in_a_form(data, match)


NAME_RULES = [
    Rule("name", rf"{names.OPENS_LINE}(?:{_CAPITALISED}){names.IS}{LETTER}", _unless_a_product),
    # In YAML, `name: Build Docs` is no one's.
    Rule("name", _IN_LOWER_CASE, _if_a_person, trigger=_NOT_JSON + _IN_LOWER_CASE),
]
