"""What CSV files and sheets share: finding the header, and pairing the cells below it with their names."""

from collections import Counter
from collections.abc import Iterable
from dataclasses import dataclass

from tuneloop.errors import Invalid
from tuneloop.samples.importing.columns import fold, listed
from tuneloop.samples.importing.rows import Naming

HEADER_WITHIN = 100  # Rows that are not blank.


@dataclass(frozen=True, slots=True)
class Header:
    number: int
    names: list[str]
    likelihood: int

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
    """The first row that names most of: a question, an answer, anything else. A title can be "Questions" too."""
    headers = [
        Header(number, cells, 2 * any(map(naming.answers, cells)) + min(2, sum(map(naming.reads, cells))))
        for number, cells in rows
        if any(map(naming.asks, cells))
    ]
    if not headers:
        return None
    first = headers[0]
    is_title = sum(map(bool, first.names)) == 1
    best = max(headers, key=lambda header: (header.likelihood, is_title and sum(map(bool, header.names)) > 1))
    return best if is_title or best.likelihood > 3 else first


def no_header(rows: Iterable[tuple[int, list[str]]], naming: Naming, where: str) -> Invalid:
    widest = max((cells for _, cells in rows), key=lambda cells: sum(map(bool, cells)), default=[])
    if not any(widest):
        return Invalid(f"{where} is empty.", "EMPTY_FILE")
    wanted = f"column {listed([naming.question])}" if naming.question else "header that names a question column"
    return Invalid(
        f"{where} has no {wanted}. Its columns seem to be {listed(widest)}. Head the columns question and answer, "
        "or name them with --question and --answer.",
        "NO_HEADER",
    )
