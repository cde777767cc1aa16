"""Infers a task from a job's right answers, schemas and tools. Nothing else decides what is a label."""

from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from itertools import pairwise
from typing import Any

from tuneloop.prompts import fields, labels, schemas
from tuneloop.prompts.conversation import Answer, Prompt
from tuneloop.prompts.fields import Path
from tuneloop.prompts.schemas import Schema
from tuneloop.prompts.tasks import Field, Task
from tuneloop.prompts.values import ValueClassifier, max_strays, spaced_sample

_MIN_DISTINCT_CALLS = 20
_SCHEMAS_READ = 5
_MAX_UNDECLARED_KEYS = 100
_MAX_KEYS_FROM_PROMPT = 5
_RARE_SHARE = 0.02


@dataclass(frozen=True)
class _Value:
    """What one answer gives at some path."""

    row: int
    prompt: Prompt
    value: Any


@dataclass(frozen=True)
class _ObservedField:
    field: Field
    values: list[_Value]

    @property
    def filled_rows(self) -> set[int]:
        return {one.row for one in self.values if not _is_empty(one.value)}


def infer(examples: Sequence[tuple[Prompt, Answer]]) -> Task:
    """The task that these prompts and their right answers show."""
    examples = _distinct([(prompt, answer) for prompt, answer in examples if answer])
    calls: dict[str | None, list[_Value]] = defaultdict(list)
    for row, (prompt, answer) in enumerate(examples):
        if found := fields.read_object(answer):
            calls[found[0]].append(_Value(row, prompt, found[1]))
    in_json = {None: calls.pop(None, [])}
    calls = {tool: made for tool, made in calls.items() if len(made) > 1 or not _is_made_up(tool, made[0].prompt)}
    for objects in (in_json, calls):
        if examples and len(examples) - sum(map(len, objects.values())) <= max_strays(len(examples)):
            return _fields_task(objects, len(examples))
    texts = [(prompt, answer.text) for prompt, answer in examples if not answer.tool_calls]
    if len(examples) - len(texts) <= max_strays(len(examples)) and ValueClassifier().is_label(texts):
        return Task("label", labels=len(labels.without_strays(text for _, text in texts)))
    return Task("text")


def _is_made_up(tool: str | None, prompt: Prompt) -> bool:
    return bool(prompt.tools) and tool is not None and schemas.function(prompt, tool) is None


def _distinct(examples: list[tuple[Prompt, Answer]]) -> list[tuple[Prompt, Answer]]:
    """An answer that recurs because its question does is no sign of a closed set, unless the questions are one too."""
    by_call = {
        (
            tuple(message["content"] for message in prompt.messages),
            answer.text,
            tuple((call["function"]["name"], call["function"]["arguments"]) for call in answer.tool_calls),
        ): (prompt, answer)
        for prompt, answer in examples
    }
    return list(by_call.values()) if len(by_call) >= _MIN_DISTINCT_CALLS else examples


def _fields_task(calls: dict[Any, list[_Value]], rows: int) -> Task:
    classifier, tools = ValueClassifier(), sorted(calls)
    seen = [one for tool in tools for one in _FieldFinder(classifier, tool, calls[tool]).fields((), calls[tool])]
    # Free text in a handful of answers costs an encoder those answers, which is no reason to rule it out.
    limit = max(_RARE_SHARE * rows, min(2, max_strays(rows)))
    rare = [one for one in seen if one.field.kind == "text" and len(one.filled_rows) <= limit]
    spared = (
        {one.field for one in rare}
        if len(set().union(*(one.filled_rows for one in rare))) <= max_strays(rows)
        else set()
    )
    found = []
    for one in seen:
        half = len(calls[one.field.tool]) / 2
        if one.field not in spared:
            found.append(one.field)
        elif one.field.path and len(one.values) > half:
            usually_empty = len(one.filled_rows) <= half
            found.append(replace(one.field, kind="choice") if usually_empty else replace(one.field, rare=True))
    if not all(field.path for field in found):
        return Task("text")
    return Task("fields", tools=tuple(filter(None, tools)), fields=tuple(found))


class _FieldFinder:
    """Finds the fields of one tool's calls, or of the JSON answers."""

    def __init__(self, classifier: ValueClassifier, tool: str | None, calls: Sequence[_Value]) -> None:
        self._classifier, self._tool = classifier, tool
        self._schemas = [Schema(call.prompt, tool) for call in spaced_sample(calls, _SCHEMAS_READ)]

    def fields(self, path: Path, values: list[_Value]) -> Iterator[_ObservedField]:
        filled = [one for one in values if not _is_empty(one.value)]
        objects = [one for one in values if isinstance(one.value, dict)]
        others = [one for one in filled if not isinstance(one.value, dict)]
        if not objects or len(objects) <= min(max_strays(len(filled)), len(others)):
            yield _ObservedField(self._leaf(path, values), values)
            return
        by_key: dict[str, list[_Value]] = defaultdict(list)
        for one in objects:
            for name, value in one.value.items():
                by_key[name].append(_Value(one.row, one.prompt, value))
        declarations = Counter(name for schema in self._schemas for name in schema.keys(path))
        undeclared = {name: uses for name, uses in by_key.items() if 2 * declarations[name] <= len(self._schemas)}
        if len(others) > max_strays(len(filled)) or self._are_data(undeclared, len(objects)):
            yield _ObservedField(Field(self._tool, path, "text"), values)
            return
        kept = [name for name, uses in by_key.items() if len(uses) > 1 or name not in undeclared]
        for name in _in_order(kept, [one.value for one in objects]):
            yield from self.fields((*path, name), by_key[name])

    def _leaf(self, path: Path, values: list[_Value]) -> Field:
        filled = [one for one in values if one.value not in (None, "")]
        lists = sum(isinstance(one.value, list) for one in filled)
        uses = [
            (one.prompt, item)
            for one in filled
            for item in (one.value if isinstance(one.value, list) else [one.value])
            if not _is_empty(item)
        ]
        # An enum that changes from call to call says nothing of the next call's.
        options, agreeing = Counter(schema.options(path) for schema in self._schemas).most_common(1)[0]
        kind = "choice" if options and 2 * agreeing > len(self._schemas) else self._classifier.kind(uses)
        return Field(self._tool, path, kind, lists > max_strays(len(filled)))

    def _are_data(self, keys: dict[str, list[_Value]], objects: int) -> bool:
        """Whether these keys are names of things, such as products or people, rather than of fields."""
        with_new_key = {uses[0].row for uses in keys.values() if len(uses) == 1}
        if (
            len(with_new_key) > max_strays(objects)
            or sum(len(uses) > 1 for uses in keys.values()) > _MAX_UNDECLARED_KEYS
        ):
            return True
        varying = {name: uses for name, uses in keys.items() if 1 < len(uses) < objects / 2}
        named = [(one.prompt, name) for name, uses in varying.items() for one in uses]
        return len(varying) > _MAX_KEYS_FROM_PROMPT and self._classifier.share_not_copied(named) < 0.5


def _in_order(names: list[str], objects: Sequence[dict[str, Any]]) -> Iterator[str]:
    """`names` in the order that most objects give them, though none may have them all."""
    left = dict.fromkeys(names, 0)  # How often each comes straight after one that is still to be placed.
    uses: Counter[str] = Counter()
    followers: dict[str, Counter[str]] = defaultdict(Counter)
    for order, count in Counter(tuple(name for name in one if name in left) for one in objects).items():
        uses.update(dict.fromkeys(order, count))
        for name, follower in pairwise(order):
            followers[name][follower] += count
            left[follower] += count
    while left:
        first = min(left, key=lambda name: left[name] / uses[name])
        del left[first]
        for follower in followers[first].keys() & left.keys():
            left[follower] -= followers[first][follower]
        yield first


def _is_empty(value: Any) -> bool:
    return value is None or value in ("", [], {})
