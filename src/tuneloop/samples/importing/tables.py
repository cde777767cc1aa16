"""What CSV files and sheets share: finding the header, and pairing the cells below it with their names."""

from collections import Counter
from collections.abc import Iterable
from dataclasses import dataclass
from statistics import median_high

from tuneloop.errors import Invalid
from tuneloop.samples.importing.columns import fold, listed
from tuneloop.samples.importing.rows import Naming

HEADER_WITHIN = 100  # Rows that are not blank.


@dataclass(frozen=True, slots=True)
class Header:
    number: int
    names: list[str]
    known: int = 0  # How many of the names are read.

    def check(self, naming: Naming, where: str) -> None:
        naming.check(self.names, where)
        counts = Counter(fold(name) for name in self.names if naming.reads(name))
        if twice := [name for name in self.names if counts[fold(name)] > 1]:
            raise Invalid(
                f"{where} has columns of the same name: {listed(twice)}. Rename or remove one.", "AMBIGUOUS_COLUMNS"
            )

    def is_filler(self, cells: list[str]) -> bool:
        """A blank row, or the header once more, as where files were joined."""
        return not any(cells) or cells == self.names

    def pair(self, cells: list[str]) -> dict[str, str]:
        return {name: cells[index] if index < len(cells) else "" for index, name in enumerate(self.names) if name}


def trimmed(cell: str) -> str:
    """A cell without its padding. One of several lines may be code, whose indentation counts."""
    return cell if "\n" in cell.strip() else cell.strip()


def find_header(rows: Iterable[tuple[int, list[str]]], naming: Naming) -> Header | None:
    """The first row that names a question column and another that is read.

    A question's name alone can be a title, or a value such as a ticket's type. It counts only in a row that is wider
    than all above it.
    """
    doubtful, widest = None, 0
    for number, cells in rows:
        width = _width(cells)
        if any(map(naming.asks, cells)):
            header = Header(number, cells, sum(map(naming.reads, cells)))
            if header.known > 1:
                return header
            if width > widest or (doubtful is None and (widest == 1 or naming.question)):
                doubtful = header
        widest = max(widest, width)
    return doubtful


def _width(cells: list[str]) -> int:
    return sum(map(bool, cells))


def no_header(rows: Iterable[tuple[int, list[str]]], naming: Naming, where: str) -> Invalid:
    filled = [cells for _, cells in rows if any(cells)]
    if not filled:
        return Invalid(f"{where} is empty.", "EMPTY_FILE")
    usual = median_high(map(_width, filled))
    found = next(cells for cells in filled if _width(cells) >= usual)
    wanted = f"column {listed([naming.question])}" if naming.question else "header that names a question column"
    return Invalid(
        f"{where} has no {wanted}. Its columns seem to be {listed(found)}. Head the columns question and answer, "
        "or name them with --question and --answer.",
        "NO_HEADER",
    )
