"""A grader as options, and the body that they make."""

import math
from contextlib import suppress
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Annotated, Any

import typer

from tuneloop.base.errors import Invalid
from tuneloop.cli import inputs
from tuneloop.cli.api import Json, given

# Of each kind: the options that make a rule, then those that only adjust one.
_KINDS = {
    "phrases": (["require", "forbid"], []),
    "pattern": (["pattern", "not_pattern"], ["ignore_case"]),
    "json_schema": (["schema"], []),
    "number": (["number"], ["tolerance", "tolerance_percent"]),
    "tool_called": (["tool"], ["arguments_schema"]),
    "right_answer": (["right_answer"], []),
}
FIELDS = {"require": "required", "forbid": "forbidden", "tool": "name"}


@dataclass(frozen=True)
class GraderOptions:
    require: Annotated[list[str] | None, typer.Option(metavar="PHRASE", help="It says this. Repeatable.")] = None
    forbid: Annotated[list[str] | None, typer.Option(metavar="PHRASE", help="It does not say this. Repeatable.")] = None
    pattern: Annotated[str | None, typer.Option(metavar="REGEX", help="It matches this, in RE2's syntax.")] = None
    not_pattern: Annotated[str | None, typer.Option(metavar="REGEX", help="It does not match this.")] = None
    ignore_case: Annotated[bool | None, typer.Option(help="For a pattern.")] = None
    schema: Annotated[Path | None, typer.Option(metavar="FILE", help="It is JSON that keeps to this schema.")] = None
    number: Annotated[
        str | None, typer.Option(metavar="N", help="It gives this number. `right` is the right answer's.")
    ] = None
    tolerance: Annotated[float | None, typer.Option(min=0, metavar="N", help="How far off the number may be.")] = None
    tolerance_percent: Annotated[float | None, typer.Option(min=0, metavar="N", help="The same, in percent.")] = None
    tool: Annotated[str | None, typer.Option(metavar="NAME", help="It calls this tool, where that is offered.")] = None
    arguments_schema: Annotated[
        Path | None, typer.Option(metavar="FILE", help="The call's arguments keep to this schema.")
    ] = None
    right_answer: Annotated[bool | None, typer.Option("--right-answer", help="It is the right answer.")] = None
    when: Annotated[str | None, typer.Option(metavar="REGEX", help="Only for questions that match this.")] = None
    weight: Annotated[float | None, typer.Option(help="Against the other graders'.", show_default="1")] = None

    @property
    def chosen(self) -> Json:
        return given(**asdict(self))

    def body(self, present: Json | None = None) -> Json:
        """The request. Options of the `present` rule's kind change that rule, and others replace it."""
        return given(rule=self._rule(present or {}), when=self.when, weight=self.weight)

    def as_typed(self) -> list[str]:
        """The chosen options as words of a command line."""
        words = []
        for name, value in self.chosen.items():
            if isinstance(value, bool):
                words += [_flag(name if value else f"no_{name}")]
            else:
                words += [
                    word for one in (value if isinstance(value, list) else [value]) for word in (_flag(name), one)
                ]
        return words

    def _rule(self, present: Json) -> Json:
        by_kind = {kind: [name for name in own + extra if name in self.chosen] for kind, (own, extra) in _KINDS.items()}
        kinds = [kind for kind, named in by_kind.items() if named]
        if not kinds and not present:
            raise Invalid(f"Give it a rule, with one of {_any_of([one for own, _ in _KINDS.values() for one in own])}.")
        if not kinds:
            return present
        if len(kinds) > 1:
            first, second = (_flag(by_kind[kind][0]) for kind in kinds[:2])
            raise Invalid(f"{first} and {second} belong to different kinds of rule. Make a grader for each.")
        if self.pattern is not None and self.not_pattern is not None:
            raise Invalid("A grader has one pattern. Make one with --pattern, and another with --not-pattern.")
        kind, named = kinds[0], by_kind[kinds[0]]
        rule = dict(present) if present.get("kind") == kind else {}
        if not rule and named[0] not in _KINDS[kind][0]:
            raise Invalid(f"{_flag(named[0])} needs {_any_of(_KINDS[kind][0])} too.")
        for name in named:
            rule |= _fields(name, self.chosen[name])
        return rule | {"kind": kind}


def _fields(option: str, value: Any) -> Json:
    match option:
        case "pattern" | "not_pattern":
            return {"pattern": value, "must_match": option == "pattern"}
        case "schema" | "arguments_schema":
            return {option: inputs.json_object(value)}
        case "number":
            return {"expected": _expected(value)}
        case "right_answer":
            return {}
    return {FIELDS.get(option, option): value}


def _expected(typed: str) -> float | None:
    if typed.strip().lower() == "right":
        return None
    with suppress(ValueError):
        if math.isfinite(number := float(typed)):
            return number
    raise Invalid("--number takes a number such as 1234.5, or `right` for the right answer's.")


def _flag(name: str) -> str:
    return "--" + name.replace("_", "-")


def _any_of(names: list[str]) -> str:
    *first, last = map(_flag, names)
    return f"{', '.join(first)} or {last}" if first else last
