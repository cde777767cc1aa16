"""Tables in CSV, TSV or Markdown, whose header says what each column holds."""

import re
from collections.abc import Callable, Iterator
from functools import partial

from tuneloop.redaction import births, fields
from tuneloop.redaction.rules import Match, Rule, Span

_TELLING = r"(?i:name|address|street|dob|birth|birth_?date|birthday)"
_TRIGGER = rf'{_TELLING}"?(?:,\S| *[|\t])|(?:\S,|\t)[\w "]*{_TELLING}"?\r?\n'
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


def _test(kind: str, heading: str, beside: str) -> Callable[[str], object] | None:
    """For whether a cell under `heading` is of the `kind`."""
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
    test_of = {heading: _test(kind, heading, beside) for heading in set(headings)}
    place = match.start() + len(header) + 1
    for row in rows if any(test_of.values()) else ():
        if len(cells := _cells(row, separator)) == len(headings):
            for heading, (start, value) in zip(headings, cells, strict=True):
                if (holds := test_of[heading]) and holds(value):
                    yield place + start, place + start + len(value.encode())
        place += len(row) + 1


RULES = [Rule(kind, _TABLE, partial(_in_columns, kind), _TRIGGER) for kind in ("name", "address", "birth_date")]
