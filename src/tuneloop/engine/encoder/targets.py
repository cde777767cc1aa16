"""From a task and its right answers: the forms that an encoder can answer in, and each row's targets."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, field
from itertools import combinations
from typing import Any

import numpy as np

from tuneloop.base import strict_json
from tuneloop.base.errors import Unprocessable
from tuneloop.models.encoder.runtime.forms import LEFT_OUT, Form, Forms, Slot
from tuneloop.models.encoder.runtime.hashing import Array
from tuneloop.models.interface import Example
from tuneloop.prompts import fields, labels
from tuneloop.prompts.tasks import Field, Task

UNKNOWN = -1  # The target of a head that a row says nothing about.


@dataclass(frozen=True)
class Target:
    """One example's class for each head, and the values that it copies."""

    example: Example
    choices: dict[int, int]  # By head.
    copies: list[tuple[int, Any]] = field(default_factory=list)  # Each value to be copied, after its tag.


_Answered = tuple[Target, dict[str, Any]]  # With the object that its answer is.


@dataclass(frozen=True)
class Targets:
    """A task's output space, with the targets of its rows."""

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
    keyed = [
        (labels.key(example.answer.text), example)
        for example in examples
        if example.answer and not example.answer.tool_calls
    ]
    spelt = labels.without_strays(example.answer.text for _, example in keyed)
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
        rows, of_tool = [], {tool: list[_Answered]() for tool in self._tools}
        for example in examples:
            if (read := fields.read_object(example.answer)) and read[0] in of_tool:
                rows.append(Target(example, {0: self._tools.index(read[0])}))
                of_tool[read[0]].append((rows[-1], read[1]))
        forms = [self._form(tool, own) for tool, own in of_tool.items()]
        tags = 2 * len(self._tags) + 1 if self._tags else 0
        return Targets(Forms(forms, self._head_sizes, tags), rows, self._names)

    def _form(self, tool: str | None, rows: list[_Answered]) -> Form:
        own = [spec for spec in self._task.fields if spec.tool == tool and rows]
        objects = {spec.path[:length] for spec in own for length in range(1, len(spec.path))}
        slots, placed = [], set()
        for spec in own:
            for path in (spec.path[:length] for length in range(1, len(spec.path) + 1)):
                if path not in objects:
                    slots.append(self._slot(spec, rows))
                elif path not in placed and (empties := _empties(path, rows)):
                    slots.append(Slot(list(path), "object", _commonest(empties)))
                placed.add(path)
        # An object that never holds anything has no field, but a schema may require it.
        for parent in sorted({(), *objects}):
            given = [value for _, whole in rows if isinstance(value := _at(parent, whole), dict) and value != LEFT_OUT]
            hollow = Counter(name for value in given for name in value if value[name] == {})
            names = (name for name, uses in hollow.items() if 2 * uses > len(given) and (*parent, name) not in placed)
            slots += [Slot([*parent, name], "constant", {}) for name in names]
        return Form(tool=tool, slots=slots)

    def _slot(self, spec: Field, rows: list[_Answered]) -> Slot:
        path, given = list(spec.path), [_at(spec.path, whole) for _, whole in rows]
        items, empties = [_items(value) for value in given], _empties(spec.path, rows)
        # An empty value of the field's type.
        blanks = [type(value)() for value, held in zip(given, items, strict=True) if held]
        empty, counts = _commonest(empties or blanks or [LEFT_OUT]), spec.rule != "ignore"
        if not blanks:
            return Slot(path, "constant", empty)
        if spec.kind == "text" or (spec.kind == "span" and not counts):
            # A number cannot be empty, and 0 may be below a schema's minimum.
            blank, sizes = _commonest(blanks), [value for value in given if type(value) in (int, float)]
            return Slot(path, "constant", min(sizes) if blank == 0 and sizes else blank, required=True, counts=counts)
        if spec.kind == "span":
            tag = self._tags.setdefault(spec.path, 2 * len(self._tags) + 1)
            for (target, _), held in zip(rows, items, strict=True):
                target.copies.extend((tag, item) for item in held)
            numbers = [type(item) in (int, float) for held in items for item in held]
            is_number = 2 * sum(numbers) > len(numbers)
            return Slot(
                path, "spans" if spec.is_list else "span", empty, tag=tag, required=not empties, is_number=is_number
            )

        values, head = _spellings([item for held in items for item in held]), len(self._head_sizes)
        if spec.is_list:
            values = {key: values[key] for key in _usual_order(items)}
            self._head_sizes += [2] * len(values)
            for (target, _), held in zip(rows, items, strict=True):
                keys = set(map(_key, held))
                target.choices.update({head + index: int(key in keys) for index, key in enumerate(values)})
            return Slot(path, "choices", empty, head, list(values.values()), required=not empties, counts=counts)
        index_of, choices = {key: index for index, key in enumerate(values)}, list(values.values())
        self._names += [(labels.key(value), head, index) for index, value in enumerate(choices) if type(value) is str]
        self._head_sizes.append(len(choices) + (not all(items)))
        for (target, _), held in zip(rows, items, strict=True):
            target.choices[head] = index_of[_key(held[0])] if held else len(values)
        return Slot(path, "choice", empty, head, choices, required=not empties, counts=counts)


def _at(path: fields.Path, whole: dict[str, Any]) -> Any:
    value: Any = whole
    for name in path:
        value = value.get(name, LEFT_OUT) if isinstance(value, dict) and value is not LEFT_OUT else LEFT_OUT
    return value


def _empties(path: fields.Path, rows: Sequence[_Answered]) -> list[Any]:
    """What stands at `path` where it is empty. A row in which the object around it is empty too does not say."""
    given = (_at(path, whole) for _, whole in rows if len(path) == 1 or _items(_at(path[:-1], whole)))
    return [value for value in given if not _items(value)]


def _items(value: Any) -> list[Any]:
    return [item for item in (value if isinstance(value, list) else [value]) if item not in (LEFT_OUT, None, "", {})]


def _key(value: Any) -> str:
    return f"'{labels.key(value)}" if isinstance(value, str) else strict_json.dump(value)


def _spellings(values: Sequence[Any]) -> dict[str, Any]:
    """The commonest spelling of each value, by its key."""
    groups: dict[str, list[Any]] = {}
    for value in values:
        groups.setdefault(_key(value), []).append(value)
    return {key: _commonest(group) for key, group in groups.items()}


def _commonest(values: Sequence[Any]) -> Any:
    return strict_json.parse(Counter(map(strict_json.dump, values)).most_common(1)[0][0])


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
