"""What a command prints: text and tables for people, or JSON for scripts. Nothing in it is read as markup."""

import json
import os
import re
import shlex
import sys
from collections.abc import Iterable, Mapping, Sequence
from contextlib import suppress
from pathlib import Path
from typing import Any

import typer
from rich import box
from rich.cells import cell_len
from rich.console import Console
from rich.padding import Padding
from rich.table import Table
from rich.text import Text

from tuneloop.base.errors import Invalid

Cell = str | int | Text | None

# Control codes, and the marks that reverse the order in which a line is shown.
_UNSAFE = re.compile("[\x00-\x08\x0b-\x1f\x7f-\x9f\u2028\u2029\u202a-\u202e\u2066-\u2069]")
_UNWRAPPED = 100_000
_MIN_PROSE_WIDTH = 16
_GAP = 3


def plain(text: str) -> str:
    """Escapes the control codes that a terminal would obey."""
    return _UNSAFE.sub(lambda found: ascii(found[0])[1:-1], text.replace("\r\n", "\n"))


def one_line(text: str, max_chars: int) -> str:
    line = " ".join(_UNSAFE.sub(" ", text).split())
    return line if len(line) <= max_chars else line[: max_chars - 3] + "..."


def styled(text: str, style: str) -> Text:
    return Text(plain(text), style=style)


def read_stdin() -> str:
    return sys.stdin.buffer.read().decode("utf-8-sig", errors="replace").rstrip("\r\n")


def ask_line(prompt: str) -> str | None:
    """Reads a line, or returns None at the end of the input."""
    if sys.stdin.isatty():
        with suppress(ImportError):
            import readline  # noqa: F401  Once it is loaded, a line can be edited, and be longer than 4,095 bytes.
    try:
        return input(prompt if sys.stdin.isatty() else "").strip()
    except EOFError:
        return None


class Terminal(Console):
    """A rich console that prints text as it is."""

    def __init__(self, *, stderr: bool = False, quiet: bool = False) -> None:
        super().__init__(stderr=stderr, quiet=quiet, markup=False, emoji=False, highlight=False)
        # In a pipe a row stays one line, for grep.
        if not self.is_terminal and "COLUMNS" not in os.environ:
            self.width = _UNWRAPPED

    def on_broken_pipe(self) -> None:
        raise BrokenPipeError


class Output:
    """Results go to standard output, and remarks and next steps to standard error. With JSON there is nothing else."""

    def __init__(self, as_json: bool = False, home: Path | None = None, *, one_stream: bool = False) -> None:
        self._as_json, self._home = as_json, home
        self.console = Terminal(quiet=as_json)
        self.aside = self.console if one_stream else Terminal(stderr=True, quiet=as_json)

    def json(self, result: Any) -> None:
        if self._as_json:
            print(json.dumps(result, indent=2), flush=True)

    def say(self, *sentences: str | None, style: str = "") -> None:
        if text := " ".join(filter(None, sentences)):
            self.console.print(styled(text, style))

    def heading(self, text: str) -> None:
        self.say(f"\n{text}", style="bold")

    def indented(self, text: str) -> None:
        self.console.print(Padding.indent(styled(text, ""), 2))

    def remark(self, text: str) -> None:
        self.aside.print(styled(text, "dim"))

    def warn(self, warnings: Iterable[str]) -> None:
        for warning in warnings:
            self.say(f"Warning: {warning}", style="yellow")

    def fields(self, values: Mapping[str, Cell]) -> None:
        """Names beside their values. One without a value is left out."""
        grid = Table.grid(padding=(0, 2))
        grid.add_column(style="dim", no_wrap=True)
        grid.add_column(overflow="fold")
        for name, value in values.items():
            if value not in (None, ""):
                grid.add_row(_cell(name), _cell(value))
        self.console.print(grid)

    def table(self, headers: Sequence[str], rows: Iterable[Sequence[Cell]], empty: str = "") -> None:
        """Nothing in it is cut, and no ID is broken. Where it cannot fit, each row becomes a list of fields."""
        cells = [[_cell(value) for value in row] for row in rows]
        if not cells:
            self.remark(empty)
            return
        columns = [[header, *(row[index].plain for row in cells)] for index, header in enumerate(headers)]
        widths = [_min_width(column) for column in columns]
        if sum(widths) + _GAP * (len(widths) - 1) > self.console.width:
            for row in cells:
                self.fields({header: cell for header, cell in zip(headers, row, strict=True) if cell})
                self.console.print()
            return
        table = Table(box=box.SIMPLE_HEAD, show_edge=False, pad_edge=False)
        for header, column, width in zip(headers, columns, widths, strict=True):
            table.add_column(_cell(header), overflow="fold", no_wrap=width == max(map(cell_len, column)))
        for row in cells:
            table.add_row(*row)
        self.console.print(table)

    def more(self, shown: int, total: int) -> None:
        if shown < total:
            self.remark(f"Showing {shown:,} of {total:,}. --limit and --offset give the others.")

    def command(self, *words: object) -> str:
        """A command line as it would be typed, for the same installation."""
        return shlex.join(["tuneloop", *map(str, words), *(["--home", str(self._home)] if self._home else [])])

    def suggest(self, purpose: str, *words: object) -> None:
        self.aside.print(Text.assemble((f"{purpose}: ", "dim"), styled(self.command(*words), "cyan")), soft_wrap=True)

    def confirm(self, consequence: str, *, yes: bool) -> None:
        if yes:
            return
        if not sys.stdin.isatty():
            raise Invalid(
                f"{consequence} There is no terminal to ask in, so nothing was done. Add --yes.", "NOT_CONFIRMED"
            )
        if not typer.confirm(f"{plain(consequence)} Go on?", err=True):
            raise Invalid("Nothing was done.", "NOT_CONFIRMED")


def _cell(value: Cell) -> Text:
    if isinstance(value, Text):
        return value
    return Text(f"{value:,}" if isinstance(value, int) else plain(value or ""))


def _min_width(column: list[str]) -> int:
    """A column of single words, such as IDs, keeps its whole width; prose can wrap."""
    widest = max(map(cell_len, column))
    return widest if all(text.isascii() and " " not in text for text in column[1:]) else min(widest, _MIN_PROSE_WIDTH)
