"""Calls as grouping reads them, and a bounded random sample of those."""

import random
from collections.abc import Iterable
from dataclasses import dataclass
from typing import Any

from tuneloop.jobs.calls import Call
from tuneloop.prompts import fields
from tuneloop.prompts.conversation import Answer, Prompt
from tuneloop.prompts.templates import PARTS, PromptTexts

_MAX_CHARS = 24 * 2**20
_MIN_ROWS = 50  # These are kept however long they are.
_THINNING = 0.8
_MAX_DECLARATIONS = 16


@dataclass(frozen=True, slots=True, eq=False)
class Row:
    """The text of one call."""

    texts: PromptTexts
    answer: Answer
    opening: str | None  # The user's first message, if there was a later one.
    tool_names: frozenset[str]


class RowReader:
    """Reads calls. It remembers the latest tools and schemas, since writing them out takes longer than all the rest."""

    def __init__(self) -> None:
        self._declarations: list[tuple[object, str, str, frozenset[str]]] = []

    def read(self, call: Call) -> Row:
        prompt, names = call.prompt, frozenset[str]()
        texts = PromptTexts(prompt, imported=call.imported)
        if prompt.tools or prompt.response_format:
            declared = (prompt.tools, prompt.response_format)
            known = next((one for one in self._declarations if one[0] == declared), None)
            if known is None:
                known = (declared, texts["tools"], texts["schema"], frozenset(map(_name, prompt.tools or ())))
                self._declarations = [known, *self._declarations[: _MAX_DECLARATIONS - 1]]
            _, texts["tools"], texts["schema"], names = known
        said = [message["content"] for message in prompt.messages if message["role"] == "user"]
        return Row(texts, call.answer, said[0] if len(said) > 1 else None, names)


def sample(calls: Iterable[Call], max_rows: int) -> tuple[list[Row], float]:
    """Rows in the order of their calls, and the chance that each call had of being among them."""
    reader, draws, chance = RowReader(), random.Random(0), 1.0
    kept, store = list[tuple[float, Row]](), _TextStore()
    for call in calls:
        if (draw := draws.random()) >= chance:
            continue
        kept.append((draw, store.add(reader.read(call), call.imported)))
        while len(kept) > max_rows or (store.chars > _MAX_CHARS and len(kept) > _MIN_ROWS):
            chance, store = chance * _THINNING, _TextStore()
            kept = [(draw, store.count(row)) for draw, row in kept if draw < chance]
    return [row for _, row in kept], chance


def answer_forms(answer: Answer) -> frozenset[str]:
    """The tools that it calls, or the keys of its JSON object. Empty for plain text."""
    if answer.tool_calls:
        return frozenset(f"{call['function']['name']}()" for call in answer.tool_calls)
    value = fields.read_json(answer.text)
    return frozenset(f"{key}:" for key in value) if isinstance(value, dict) else frozenset()


class _TextStore:
    """Holds one copy of each text, and counts their length."""

    def __init__(self) -> None:
        self.chars = 0
        self._texts: dict[str, str] = {}

    def add(self, row: Row, imported: bool) -> Row:
        """The row without its prompt's messages."""
        texts = PromptTexts(Prompt([]), imported=imported)
        texts.update((part, row.texts[part]) for part in PARTS)
        return self.count(Row(texts, row.answer, row.opening, row.tool_names))

    def count(self, row: Row) -> Row:
        for part in PARTS:
            text = row.texts[part]
            self.chars += 0 if text in self._texts else len(text)
            row.texts[part] = self._texts.setdefault(text, text)
        arguments = (call["function"]["arguments"] for call in row.answer.tool_calls)
        self.chars += len(row.answer.text) + len(row.opening or "") + sum(map(len, arguments))
        return row


def _name(tool: dict[str, Any]) -> str:
    function = tool.get("function")
    return str((function if isinstance(function, dict) else tool).get("name") or tool.get("type"))
