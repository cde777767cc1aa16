"""How a pipeline's setting is declared once, and what the API, the CLI and the console read from that.

A field in `declared.py` that has an `About` is a declared setting. Its type, bounds and default are pydantic's:

    seed: Annotated[StrictInt | None, Field(ge=0), About("Seed", "Makes a training repeatable.")] = None

It gets its field in the request and the reply, its option and its line in the CLI, and its input in the console.
A field without an `About` has a shape of its own, and is written out by hand in each of those.
"""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from typing import Annotated, Any, get_args

from pydantic import BaseModel, ConfigDict, TypeAdapter
from pydantic.fields import FieldInfo

_TYPES = {"boolean": bool, "integer": int, "number": float, "string": str}


class Group(BaseModel):
    """Settings under one name, such as `takeover`. An edit changes those that it names, and keeps the rest."""

    model_config = ConfigDict(extra="forbid", frozen=True)


@dataclass(frozen=True)
class About:
    """What people are told of a setting."""

    label: str
    description: str  # One line.
    option: str | None = None  # Its name in the CLI, if that is not the field's.
    unset: str = "Automatic"  # What None means.
    is_share: bool = False  # From 0 to 1. The console asks for it in percent.
    choices: tuple[int, ...] = ()  # For a number. A Literal lists its own.


@dataclass(frozen=True)
class Setting:
    """A declared setting."""

    path: tuple[str, ...]  # The same in `PipelineSettings` and on the wire.
    about: About
    kind: type  # bool, int, float or str
    choices: tuple[int | str, ...]
    minimum: float | None
    maximum: float | None
    default: Any

    @property
    def name(self) -> str:
        """Its path without the outermost group, as `mode` for `takeover.mode`."""
        return "_".join(self.path[1:] or self.path)

    @property
    def place(self) -> str:
        """Its path, as messages write it."""
        return ".".join(self.path)

    @property
    def is_switch(self) -> bool:
        return self.kind is bool

    def read(self, values: Mapping[str, Any]) -> Any:
        """Its value in nested dictionaries, or its default where its group is unset."""
        found: Any = values
        for step in self.path:
            if found is None:
                return self.default
            found = found[step]
        return found


def declared_in(group: type[Group], path: tuple[str, ...] = ()) -> Iterator[Setting]:
    """The declared settings of a group and of the groups in it."""
    for name, field in group.model_fields.items():
        if inner := group_of(field):
            yield from declared_in(inner, (*path, name))
        elif about := about_of(field):
            yield _setting((*path, name), field, about)


def about_of(field: FieldInfo) -> About | None:
    return next((note for note in field.metadata if isinstance(note, About)), None)


def group_of(field: FieldInfo) -> type[Group] | None:
    """The group that a field holds, which may be optional."""
    kinds = get_args(field.annotation) or [field.annotation]
    return next((kind for kind in kinds if isinstance(kind, type) and issubclass(kind, Group)), None)


def type_of(field: FieldInfo) -> Any:
    """A field's type with its bounds and validators."""
    return Annotated[field.annotation, *field.metadata]


def merge(group: type[Group], present: Group | None, changes: Mapping[str, Any]) -> dict[str, Any]:
    """A group's values after an edit, not yet validated. One that is changed to None is left to its default."""
    values = dict(present or ())
    for name, value in changes.items():
        if value is None:
            values.pop(name, None)
        elif inner := group_of(group.model_fields[name]):
            values[name] = merge(inner, values.get(name), value)
        else:
            values[name] = value
    return values


def nest(by_place: Mapping[str, Any]) -> dict[str, Any]:
    """Turns {"takeover.mode": "full"} into {"takeover": {"mode": "full"}}."""
    nested: dict[str, Any] = {}
    for place, value in by_place.items():
        *groups, name = place.split(".")
        inner = nested
        for group in groups:
            inner = inner.setdefault(group, {})
        inner[name] = value
    return nested


def _setting(path: tuple[str, ...], field: FieldInfo, about: About) -> Setting:
    schema = TypeAdapter(type_of(field)).json_schema()
    schema = schema.get("anyOf", [schema])[0]  # Of `int | None`, the int.
    if schema.get("type") not in _TYPES:
        raise TypeError(f"{'.'.join(path)} has an About, so it must be a bool, a number, a text or a Literal.")
    return Setting(
        path,
        about,
        _TYPES[schema["type"]],
        choices=about.choices or tuple(schema.get("enum", ())),
        minimum=schema.get("minimum", schema.get("exclusiveMinimum")),
        maximum=schema.get("maximum", schema.get("exclusiveMaximum")),
        default=None if field.is_required() else field.default,
    )
