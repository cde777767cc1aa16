"""Infers a task from a job's right answers, schemas and tools. Nothing else decides what is a label."""

from collections import Counter, defaultdict
from collections.abc import Sequence
from typing import Any

from tuneloop import jsontext
from tuneloop.prompts import fields, labels
from tuneloop.prompts.conversation import Answer, Prompt
from tuneloop.prompts.tasks import Field, FieldKind, Task

_MOST = 0.9


def infer(examples: Sequence[tuple[Prompt, Answer]]) -> Task:
    filled = [(prompt, one) for prompt, answer in examples if (one := fields.read(answer))]
    if examples and len(filled) >= _MOST * len(examples):
        seen: dict[tuple[str | None, fields.Path], list[tuple[Prompt, Any]]] = defaultdict(list)
        for prompt, one in filled:
            for path, value in one.values.items():
                seen[one.tool, path].append((prompt, value))
        found = [Field(*key, _kind(uses), any(isinstance(v, list) for _, v in uses)) for key, uses in seen.items()]
        return Task("fields", tools=tuple(sorted({one.tool for _, one in filled if one.tool})), fields=tuple(found))
    uses = Counter(labels.key(answer.text) for _, answer in examples)
    return Task("label", labels=len(uses)) if len(uses) > 1 and _closed(uses) else Task("text")


def _kind(uses: list[tuple[Prompt, Any]]) -> FieldKind:
    items = [(prompt, item) for prompt, value in uses for item in (value if isinstance(value, list) else [value])]
    items = [(prompt, item) for prompt, item in items if item not in (None, "")]
    if sum(str(item).casefold() in prompt.question.casefold() for prompt, item in items) >= _MOST * len(items):
        return "span"
    return "choice" if _closed(Counter(jsontext.dump(item) for _, item in items)) else "text"


def _closed(uses: Counter[str]) -> bool:
    return sum(count for count in uses.values() if count > 1) >= _MOST * uses.total()
