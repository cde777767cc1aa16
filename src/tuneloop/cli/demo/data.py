"""The rows that a demo learns from, and those that play its later calls."""

import random
from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path

from tuneloop.base.errors import Invalid
from tuneloop.importing.readers.files import read_rows
from tuneloop.importing.readers.rows import FileRow
from tuneloop.importing.shapes.parser import parse_rows
from tuneloop.models.interface import Example
from tuneloop.pipelines import held_back
from tuneloop.samples import hashes

MIN_CONVERSATIONS_TO_SET_ASIDE = 200  # Fewer would leave too few audits for any threshold to pass.
_AUDIT_SHARE = 0.6
_TICKETS_PROMPT = "Route the support ticket. Reply with one word: billing, shipping, returns, account or bug."


@dataclass(frozen=True)
class DemoData:
    """`rows` are imported. `audits` and `calls` never are, and share no conversation with them or with each other."""

    name: str
    rows: list[FileRow]
    audits: list[Example]
    calls: list[Example]
    rows_drawn: int
    rows_in_file: int


def from_tickets(max_rows: int) -> DemoData:
    """The tickets that come with tuneloop."""
    tickets = from_file(Path(__file__).with_name("tickets.csv"), None, None, _TICKETS_PROMPT, max_rows)
    return replace(tickets, name="made-up support tickets")


def from_file(path: Path, question: str | None, answer: str | None, system: str | None, max_rows: int) -> DemoData:
    """Files are often sorted by answer, so a long one is sampled from end to end, in one pass."""
    draw, seen = random.Random(0), 0
    drawn: list[FileRow] = []
    for seen, row in enumerate(read_rows(path, question, answer, system), 1):
        if len(drawn) < max_rows:
            drawn.append(row)
        elif (place := draw.randrange(seen)) < max_rows:
            drawn[place] = row
    drawn.sort(key=lambda row: row.progress)

    conversations = _conversations(drawn)
    enough = len(conversations) >= MIN_CONVERSATIONS_TO_SET_ASIDE
    aside = draw.sample(conversations, len(conversations) // 2) if enough else []
    taken = {index for conversation in aside for index in conversation}
    # One from each, since the threshold takes its audits to be independent.
    later = [draw.choice(list(conversation.values())) for conversation in aside]
    audits = round(_AUDIT_SHARE * len(later))
    rows = [row for index, row in enumerate(drawn) if index not in taken]
    return DemoData(path.name, rows, later[:audits], later[audits:], len(drawn), seen)


def _conversations(rows: Sequence[FileRow]) -> list[dict[int, Example]]:
    """The rows that have a right answer, by index, in the groups that the held-back guard keeps together."""
    examples, links = {}, []
    for index, read in enumerate(parse_rows([row.fields for row in rows])):
        if isinstance(read, Invalid):
            continue
        is_good = read.verdict == "good" or not (read.verdict or read.weightless or read.objecting)
        if right := read.right_answer or (read.answer if is_good else None):
            examples[index], turns = Example(read.prompt, right), hashes.prompt_keys(read.prompt)
            links.append(held_back.Links(str(index), read.conversation_id, turns.turn, tuple(turns.earlier)))
    return [{index: examples[index] for index in map(int, group)} for group in held_back.divide(links, []).free]
