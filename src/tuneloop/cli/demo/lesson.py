"""The rows that a demo learns from."""

import random
from dataclasses import dataclass, replace
from pathlib import Path

from tuneloop.samples.importing.files import read_rows
from tuneloop.samples.importing.rows import FileRow

_TICKETS_PROMPT = "Route the support ticket. Reply with one word: billing, shipping, returns, account or bug."


@dataclass(frozen=True)
class Lesson:
    name: str
    rows: list[FileRow]
    rows_in_file: int


def from_tickets(most: int) -> Lesson:
    tickets = from_file(Path(__file__).with_name("tickets.csv"), None, None, _TICKETS_PROMPT, most)
    return replace(tickets, name="made-up support tickets")


def from_file(path: Path, question: str | None, answer: str | None, system: str | None, most: int) -> Lesson:
    """Files are often sorted by answer, so a long one is sampled from end to end, in one pass."""
    draw, seen = random.Random(0), 0
    kept: list[FileRow] = []
    for seen, row in enumerate(read_rows(path, question, answer, system), 1):
        if len(kept) < most:
            kept.append(row)
        elif (place := draw.randrange(seen)) < most:
            kept[place] = row
    return Lesson(path.name, sorted(kept, key=lambda row: row.progress), seen)
