"""What CSV files and sheets share: finding the header, and pairing the cells below it with their names."""

from collections import Counter
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass, replace
from statistics import median_high
from typing import Protocol, TypeVar

from tuneloop.base.errors import Invalid
from tuneloop.importing.readers.rows import MAX_ROW_BYTES, ColumnOptions
from tuneloop.importing.shapes.columns import SURE, fold, listed

HEADER_WITHIN = 100  # Rows that are not blank.

MAX_COLUMNS = 16_384  # As many as a sheet has.
_BYTES_PER_CELL = 50

NumberedRow = tuple[int, list[str]]


class _HasCells(Protocol):
    @property
    def cells(self) -> list[str]: ...


_Row = TypeVar("_Row", bound=_HasCells)


@dataclass(frozen=True, slots=True)
class Header:
    """A table's header row, with the evidence that it is one."""

    number: int
    names: list[str]
    known: int = 0  # How many of the names are read.
    sure: int = 0  # How many of those seldom mean anything else.
    above: int = 0  # The rows before it that are not blank.
    rival: int | None = None  # Another row that could as well be the header.

    @property
    def rank(self) -> tuple[bool, int, int]:
        return self.known > 1, self.sure, self.known

    def check(self, options: ColumnOptions, where: str, note: Callable[[str], None] = lambda _: None) -> None:
        if self.rival:
            first, second = sorted((self.number, self.rival))
            raise Invalid(
                f"{where} could have its header in row {first} or in row {second}. Delete the rows above the header, "
                "or name its columns with --question and --answer.",
                "AMBIGUOUS_HEADER",
            )
        options.check(self.names, where)
        counts = Counter(fold(name) for name in self.names if options.reads(name))
        if twice := [name for name in self.names if counts[fold(name)] > 1]:
            raise Invalid(
                f"{where} has columns of the same name: {listed(twice)}. Rename or remove one.", "AMBIGUOUS_COLUMNS"
            )
        if self.above:
            note(f"{where} has its header in row {self.number}. Rows skipped above it: {self.above}.")

    def is_filler(self, cells: list[str]) -> bool:
        """A blank row, or the header once more, as where files were joined."""
        return not any(cells) or cells == self.names

    def pair(self, cells: list[str]) -> dict[str, str]:
        return {name: cells[index] if index < len(cells) else "" for index, name in enumerate(self.names) if name}


def trimmed(cell: str) -> str:
    """A cell without its padding. One of several lines may be code, whose indentation counts."""
    return cell if "\n" in cell.strip() else cell.strip()


def too_wide() -> Invalid:
    return Invalid(f"The row has more than {MAX_COLUMNS:,} cells.", "TOO_LARGE")


def top_of(rows: Iterator[_Row]) -> list[_Row]:
    """The rows among which the header is looked for. They are held together, so large ones are fewer."""
    top: list[_Row] = []
    size = 0
    while len(top) < HEADER_WITHIN and size < MAX_ROW_BYTES and (row := next(rows, None)):
        top.append(row)
        size += sum(map(len, row.cells)) + _BYTES_PER_CELL * len(row.cells)
    return top


def find_header(rows: list[NumberedRow], options: ColumnOptions) -> Header | None:
    """The best of the rows that name a question column. A title or a row of data can hold such a name too."""
    best = None
    named = {fold(name) for name in (options.question, options.answer) if name}
    for index, (number, cells) in enumerate(rows):
        if any(map(options.asks, cells)):
            sure = sum(fold(cell) in SURE or fold(cell) in named for cell in cells)
            new = Header(number, cells, sum(map(options.reads, cells)), sure, index)
            best = _better(best, new, rows[:index], options)
    return best


def _better(best: Header | None, new: Header, above: list[NumberedRow], options: ColumnOptions) -> Header | None:
    """Which of two possible headers to keep. One that is in doubt gets a `rival`."""
    width = _width(new.names)
    if best and best.known > 1:
        # It is in doubt only while no row stands under it, or if the table is wider than it.
        reaches_further = _reach(new.names) > max(_reach(cells) for _, cells in above)
        if new.rank <= best.rank:
            return replace(best, rival=new.number) if reaches_further and new.sure >= max(best.sure, 1) else best
        if not reaches_further and above[-1][0] != best.number:
            return best
    elif new.known == 1:
        # A question's name alone can be a value, such as a ticket's type, unless the rows above are narrower.
        widest = max((_width(cells) for _, cells in above), default=0)
        return new if width > widest or (best is None and (widest == 1 or options.question)) else best
    # Rows of its own shape just above it are a table, of which it is more likely a part than the header.
    alike = [
        number
        for distance, (number, cells) in enumerate(reversed(above), 1)
        if number == new.number - distance and len(cells) == len(new.names) and _width(cells) >= width
    ]
    if not alike or new.sure == width or options.question:
        return new
    return replace(new, rival=alike[0]) if len(alike) == 1 else best


def _reach(cells: list[str]) -> int:
    """The number of the last filled column."""
    return max((column for column, cell in enumerate(cells, 1) if cell), default=0)


def _width(cells: list[str]) -> int:
    return sum(map(bool, cells))


def no_header(rows: Iterable[NumberedRow], options: ColumnOptions, where: str) -> Invalid:
    filled = [cells for _, cells in rows if any(cells)]
    if not filled:
        return Invalid(f"{where} is empty.", "EMPTY_FILE")
    usual = median_high(map(_width, filled))
    found = next(cells for cells in filled if _width(cells) >= usual)
    wanted = f"column {listed([options.question])}" if options.question else "header that names a question column"
    return Invalid(
        f"{where} has no {wanted}. Its columns seem to be {listed(found)}. Head the columns question and answer, "
        "or name them with --question and --answer.",
        "NO_HEADER",
    )
