"""A task is the form of a job's answers. It holds no sample's text, so it can be stored."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import Literal, Self

from tuneloop.prompts.fields import Path

TaskKind = Literal["label", "fields", "text"]
FieldKind = Literal["choice", "span", "text"]
# How a field counts in tests and audits, where a person has said so in `test.fields`.
FieldRule = Literal["ignore", "any_order", "in_order", "exact", "meaning"]


@dataclass(frozen=True)
class Field:
    """One field of a task's answers, and how it is filled."""

    tool: str | None  # None in a JSON answer.
    path: Path
    kind: FieldKind  # `text` is whatever can be neither chosen nor copied.
    is_list: bool = False
    rule: FieldRule | None = None
    rare: bool = False  # Free text of a tool that is seldom called. An encoder leaves it empty, and misses those calls.

    @property
    def name(self) -> str:
        return ".".join(self.path)


@dataclass(frozen=True)
class Task:
    """The form of a job's answers: a label, fields or free text."""

    kind: TaskKind
    labels: int = 0  # How many, for `label`.
    tools: tuple[str, ...] = ()  # Those that are called, for `fields`. Empty where the answer is JSON.
    fields: tuple[Field, ...] = ()

    @property
    def free_text(self) -> list[Field]:
        """The fields that count, and that only a decoder can write."""
        return [field for field in self.fields if field.kind == "text" and field.rule != "ignore" and not field.rare]

    def with_rules(self, rules: Mapping[str, FieldRule]) -> Self:
        return replace(
            self, fields=tuple(replace(one, rule=rule_for(rules, one.tool, one.path)) for one in self.fields)
        )

    def rules_in_effect(self, rules: Mapping[str, FieldRule]) -> dict[str, FieldRule]:
        """Those that can change how an answer counts. A `text` task may still have answers in JSON."""
        return {name: rule for name, rule in rules.items() if self.kind == "text" or self.may_have(name)}

    @property
    def names(self) -> set[str]:
        """Each name by which a rule can reach one of its fields."""
        return {
            ".".join((*tool, *one.path[:length]))
            for one in self.fields
            for tool in ([], [one.tool] if one.tool else [])
            for length in range(1, len(one.path) + 1)
        }

    def may_have(self, name: str) -> bool:
        """A task does not list what is inside free text, such as the fields of the objects in a list."""
        free = (f"{tool}{one.name}." for one in self.fields if one.kind == "text" for tool in ("", f"{one.tool}."))
        return name in self.names or name.startswith(tuple(free))


def rule_for(rules: Mapping[str, FieldRule], tool: str | None, path: Path) -> FieldRule | None:
    """A rule names a field, or an object around it, perhaps after its tool. The most exact name wins."""
    for length in range(len(path), 0, -1):
        name = ".".join(path[:length])
        if rule := (tool and rules.get(f"{tool}.{name}")) or rules.get(name):
            return rule
    return None
