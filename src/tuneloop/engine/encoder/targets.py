"""From a task and its right answers: the forms that an encoder can answer in, and each row's targets."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, field
from itertools import combinations
from typing import Any

import numpy as np

from tuneloop import jsontext
from tuneloop.errors import Unprocessable
from tuneloop.models.encoder.runtime.forms import LEFT_OUT, Form, Forms, Slot
from tuneloop.models.encoder.runtime.hashing import Array
from tuneloop.models.interface import Example
from tuneloop.prompts import fields, labels
from tuneloop.prompts.fields import Filled
from tuneloop.prompts.tasks import Field, Task

UNKNOWN = -1  # The target of a head that a row says nothing about.


@dataclass(frozen=True)
class Target:
    example: Example
    choices: dict[int, int]  # By head.
    copies: list[tuple[int, Any]] = field(default_factory=list)  # Each value to be copied, after its tag.


@dataclass(frozen=True)
class Targets:
    forms: Forms
    rows: list[Target]  # Without the stray answers.
    names: list[tuple[str, int, int]]  # The words of each choice, with its head and index. They teach like a row.

    def matrix(self, choices: Sequence[dict[int, int]]) -> Array:
        found = np.full((len(choices), len(self.forms.head_sizes)), UNKNOWN)
        for row, known in zip(found, choices, strict=True):
            row[list(known)] = list(known.values())
        return found


def of(task: Task, examples: Sequence[Example]) -> Targets:
    if task.kind == "text" or task.free_text:
        raise Unprocessable("An encoder cannot write free text; choose a decoder.", "NEEDS_DECODER")
    targets = _of_labels(examples) if task.kind == "label" else _FieldTargets(task).build(examples)
    if not targets.rows:
        raise Unprocessable(
            f"No row has an answer that fits the task, {task.kind}; add such samples.", "NOTHING_TO_TRAIN"
        )
    return targets


def _of_labels(examples: Sequence[Example]) -> Targets:
    keyed = [(labels.key(one.answer.text), one) for one in examples if one.answer and not one.answer.tool_calls]
    spelt = labels.without_strays(one.answer.text for _, one in keyed)
    known = sorted(spelt)
    index = {key: number for number, key in enumerate(known)}
    return Targets(
        Forms([Form(label=spelt[key]) for key in known], [len(known)], 0),
        [Target(example, {0: index[key]}) for key, example in keyed if key in index],
        [(key, 0, number) for key, number in index.items()],
    )


class _FieldTargets:
    def __init__(self, task: Task) -> None:
        self._task, self._tools = task, list[str | None](task.tools or [None])
        self._head_sizes = [len(self._tools)]
        self._tags: dict[fields.Path, int] = {}  # Tools share the tag of a field's name, and so learn from each other.
        self._names: list[tuple[str, int, int]] = []

    def build(self, examples: Sequence[Example]) -> Targets:
        read = [(one, filled) for one in examples if (filled := fields.read(one.answer)) and filled.tool in self._tools]
        rows = [(Target(one, {0: self._tools.index(filled.tool)}), filled) for one, filled in read]
        forms = [self._form(tool, [row for row in rows if row[1].tool == tool]) for tool in self._tools]
        tags = 2 * len(self._tags) + 1 if self._tags else 0
        return Targets(Forms(forms, self._head_sizes, tags), [target for target, _ in rows], self._names)

    def _form(self, tool: str | None, rows: list[tuple[Target, Filled]]) -> Form:
        own = [one for one in self._task.fields if one.tool == tool and rows]
        objects = {one.path[:length] for one in own for length in range(1, len(one.path))}
        nullable = sorted(path for path in objects if any(filled.values.get(path, ...) is None for _, filled in rows))
        slots = [self._slot(one, rows) for one in own if one.path not in objects]
        return Form(tool=tool, slots=slots, nullable=[list(path) for path in nullable])

    def _slot(self, one: Field, rows: list[tuple[Target, Filled]]) -> Slot:
        path, given = list(one.path), [filled.values.get(one.path, LEFT_OUT) for _, filled in rows]
        items = [_items(value) for value in given]
        # What stands in an object that is itself null says nothing of how this field is left empty.
        empties = [
            value
            for value, held, (_, filled) in zip(given, items, rows, strict=True)
            if not held and not any(one.path[:length] in filled.values for length in range(1, len(path)))
        ]
        # An empty value of the field's type.
        blank = next((type(value)() for value, held in zip(given, items, strict=True) if held), LEFT_OUT)
        empty = _commonest(empties) if empties else blank
        if not any(items):
            return Slot(path, "constant", empty)
        if one.kind == "text" or (one.kind == "span" and one.rule == "ignore"):
            return Slot(path, "constant", blank)
        if one.kind == "span":
            tag = self._tags.setdefault(one.path, 2 * len(self._tags) + 1)
            for (target, _), held in zip(rows, items, strict=True):
                target.copies.extend((tag, item) for item in held)
            numbers = [type(item) in (int, float) for held in items for item in held]
            is_number = 2 * sum(numbers) > len(numbers)
            return Slot(
                path, "spans" if one.is_list else "span", empty, tag=tag, required=all(items), is_number=is_number
            )

        values, head = _spellings([item for held in items for item in held]), len(self._head_sizes)
        if one.is_list:
            values = {key: values[key] for key in _usual_order(items)}
            self._head_sizes += [2] * len(values)
            for (target, _), held in zip(rows, items, strict=True):
                keys = set(map(_key, held))
                target.choices.update({head + index: int(key in keys) for index, key in enumerate(values)})
            return Slot(path, "choices", empty, head, list(values.values()), counts=one.rule != "ignore")
        index_of, choices = {key: index for index, key in enumerate(values)}, list(values.values())
        self._names += [(labels.key(value), head, index) for index, value in enumerate(choices) if type(value) is str]
        choices += [] if all(items) else [empty]
        self._head_sizes.append(len(choices))
        for (target, _), held in zip(rows, items, strict=True):
            target.choices[head] = index_of[_key(held[0])] if held else len(values)
        return Slot(path, "choice", empty, head, choices, counts=one.rule != "ignore")


def _items(value: Any) -> list[Any]:
    return [item for item in (value if isinstance(value, list) else [value]) if item not in (LEFT_OUT, None, "")]


def _key(value: Any) -> str:
    return f"'{labels.key(value)}" if isinstance(value, str) else jsontext.dump(value)


def _spellings(values: Sequence[Any]) -> dict[str, Any]:
    """The commonest spelling of each value, by its key."""
    groups: dict[str, list[Any]] = {}
    for value in values:
        groups.setdefault(_key(value), []).append(value)
    return {key: _commonest(group) for key, group in groups.items()}


def _commonest(values: Sequence[Any]) -> Any:
    return jsontext.parse(Counter(map(jsontext.dump, values)).most_common(1)[0][0])


def _usual_order(lists: Sequence[Sequence[Any]]) -> list[str]:
    """The keys of the values, so that each comes after those that it usually follows."""
    before = Counter(pair for held in lists for pair in combinations(map(_key, held), 2))
    left, ordered = sorted({_key(item) for held in lists for item in held}), []
    follows = Counter(second for first, second in before if before[first, second] > before[second, first])
    while left:
        ordered.append(key := min(left, key=follows.__getitem__))
        left.remove(key)
        follows.subtract(other for other in left if before[key, other] > before[other, key])
    return ordered
