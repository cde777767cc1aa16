"""The majority baseline: the best answer that can be given without reading the question."""

from collections import Counter, defaultdict
from collections.abc import Callable, Hashable, Iterable, Sequence
from typing import Any, TypeVar

from tuneloop.base import strict_json
from tuneloop.prompts import fields, labels
from tuneloop.prompts.conversation import Answer, tool_call
from tuneloop.prompts.fields import FieldValues, Path
from tuneloop.prompts.tasks import Field, Task

T = TypeVar("T")

_Fields = dict[tuple[str | None, Path], Field]


def answer(task: Task, right_answers: Iterable[Answer]) -> Answer:
    """The commonest of them, or the commonest value of each field if none recurs. Empty if there are none.

    A judge fails an answer for one wrong field, so no mix of fields would pass more often than a whole answer.
    """
    if task.kind == "label":
        texts = _largest_group((right.text for right in right_answers if right.text.strip()), labels.key)
        return Answer(next(iter(labels.spellings(texts).values()), ""))
    filled = [each for right in right_answers if (each := fields.read(right))]
    if not filled:
        return Answer()
    known = {(field.tool, field.path): field for field in task.fields}
    alike = _largest_group(filled, lambda each: _whole_key(each, known))
    return _by_field(alike if len(alike) > 1 else _largest_group(filled, lambda each: each.tool), known)


def _largest_group(items: Iterable[T], key: Callable[[T], Hashable]) -> list[T]:
    """The largest group with one key. Of equal groups, the first."""
    groups = defaultdict(list)
    for item in items:
        groups[key(item)].append(item)
    return max(groups.values(), key=len, default=[])


def _whole_key(filled: FieldValues, known: _Fields) -> Hashable:
    """Free text is left out of it: it is never worded alike twice, and would make every answer rare."""
    counted = set()
    for path, value in filled.values.items():
        field = known.get((filled.tool, path))
        if value is not None and not (field and (field.rule == "ignore" or field.kind == "text")):
            counted.add((path, _key(value, field)))
    return filled.tool, frozenset(counted)


def _key(value: Any, field: Field | None) -> Hashable:
    """The same for values that a judge takes to be the same."""
    if isinstance(value, list):
        items = tuple(_key(item, None) for item in value)
        any_order = field and (field.rule == "any_order" or (field.kind == "span" and field.rule != "in_order"))
        return frozenset(Counter(items).items()) if any_order else items
    return strict_json.dump(labels.key(value) if isinstance(value, str) else value)


def _by_field(answers: Sequence[FieldValues], known: _Fields) -> Answer:
    """Of answers that all call one tool, or none."""
    tool, given = answers[0].tool, defaultdict(list)
    for filled in answers:
        for path, value in filled.values.items():
            given[path].append(value)
    written: dict[str, Any] = {}
    for path, values in given.items():
        value = _commonest_value(values, len(answers), known.get((tool, path)))
        if value is not None or 2 * values.count(None) > len(answers):
            inner = written
            for name in path[:-1]:
                inner = inner.setdefault(name, {})
            inner[path[-1]] = value
    return (
        Answer(strict_json.dump(written)) if tool is None else Answer(tool_calls=[tool_call(tool, written, "call_0")])
    )


def _commonest_value(values: list[Any], answers: int, field: Field | None) -> Any:
    """None where having no value is at least as common."""
    present = [value for value in values if value is not None]
    alike = _largest_group(present, lambda value: _key(value, field))
    if len(alike) <= answers - len(present):
        return None
    value = _largest_group(alike, strict_json.dump)[0]
    # Text that only one sample has is that sample's own, and must not be copied into a report.
    return type(value)() if len(alike) == 1 and isinstance(value, str | list) else value
