"""What all readers share: the row that they yield, its limits, and the columns that the user named."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any, TextIO

from tuneloop.base import strict_json
from tuneloop.base.errors import Invalid
from tuneloop.importing.shapes import columns as names
from tuneloop.importing.shapes.columns import Columns, fold

MAX_ROW_BYTES = 16 * 2**20
MAX_ROW_VALUES = strict_json.MAX_VALUES // 2  # So that a call has room for one, beside its other fields.
# A compressed file may expand to this size, or by this factor if that is more.
EXPANDED_BYTES = 256 * 2**20
MAX_EXPANSION = 200


@dataclass(frozen=True, slots=True)
class FileRow:
    """A row's `fields`, or the `error` that kept it from being read."""

    number: int
    place: str  # Where a person finds it: "line 7", "row 7 of Sheet2".
    progress: float  # The share of the file that has been read.
    fields: Any = None
    error: Invalid | None = None
    part: int = 0  # Which of an envelope's rows it is, from 1.


def cut_lines(file: TextIO, max_length: int) -> Iterator[str]:
    """The file's lines from its start, each cut just past `max_length`."""
    file.seek(0)
    while line := file.readline(max_length + 1):
        yield line
        while line and not line.endswith("\n"):
            line = file.readline(max_length)


def is_comment(line: str) -> bool:
    """A comment, or the fence around text that was copied from a chat or a page."""
    return line.lstrip().startswith(("# ", "//", "```"))


def too_large() -> Invalid:
    return Invalid(f"The row is larger than {MAX_ROW_BYTES // 2**20} MB.", "TOO_LARGE")


def too_many_values() -> Invalid:
    return Invalid(f"The row holds more than {MAX_ROW_VALUES:,} values.", "TOO_LARGE")


def check_values(text: str) -> None:
    """`text` is a row as JSON."""
    if len(text) > MAX_ROW_VALUES and strict_json.values_upper_bound(text) > MAX_ROW_VALUES:
        raise too_many_values()


def check_expansion(name: str, size: int, expanded: int) -> None:
    if expanded > max(EXPANDED_BYTES, MAX_EXPANSION * size):
        raise Invalid(
            f"{name} expands to more than {MAX_EXPANSION} times its size. Save it as plain JSONL or CSV.", "TOO_LARGE"
        )


def not_utf8(what: str) -> Invalid:
    return Invalid(
        f'{what} is not UTF-8 text. Save the file with the encoding UTF-8 (in Excel: "CSV UTF-8") and import it again.',
        "NOT_UTF8",
    )


@dataclass(frozen=True, slots=True)
class ColumnOptions:
    """The values of --question, --answer and --system."""

    question: str | None = None
    answer: str | None = None
    system: str | None = None

    def asks(self, name: str) -> bool:
        return fold(name) == fold(self.question) if self.question else fold(name) in names.ASKING

    def answers(self, name: str) -> bool:
        return fold(name) == fold(self.answer) if self.answer else fold(name) in names.ANSWERING

    def reads(self, name: str) -> bool:
        return self.asks(name) or self.answers(name) or fold(name) in names.KNOWN

    def check(self, found: list[str], where: str) -> None:
        for flag, name in (("--question", self.question), ("--answer", self.answer)):
            if name and fold(name) not in map(fold, found):
                raise Invalid(
                    f"{where} has no column {names.listed([name])} for {flag}. Its columns are {names.listed(found)}.",
                    "NO_SUCH_COLUMN",
                )

    def apply(self, row: Any) -> Any:
        """`row` with the named columns under the usual names, and without the columns that they outrank."""
        if not isinstance(row, dict) or self == ColumnOptions():
            return row
        self.check(list(row), "The row")
        columns, named, outranked = Columns(row), {}, set[str]()
        if self.question:
            named["question"] = columns.get(fold(self.question))
            outranked |= {fold(self.question), *names.ASKING}
        if self.answer:
            named["answer"] = columns.get(fold(self.answer))
            outranked |= {fold(self.answer), *names.ANSWERING}
        if self.system:
            named["default_system"] = self.system
        return {name: value for name, value in row.items() if fold(name) not in outranked} | named
