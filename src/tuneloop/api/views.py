"""Typed replies in which each field is declared once, with its type and the way to its value.

    _source = From[sources.Source]()

    class Source(View[sources.Source]):
        enabled: bool = same()                                       # source.enabled
        deployment_id: str = _source(lambda s: s.name, "Its name.")  # computed, and described in /openapi.json
        note: str | Absent                                           # passed in, as to any dataclass

    Source(source, note=ABSENT)

mypy checks the lambdas and the arguments, and a test checks each `same()`. Nothing is validated at run time.
A reply that only wraps others is a plain `TypedDict`.
"""

from collections.abc import Callable
from dataclasses import InitVar, dataclass, field, fields
from enum import Enum
from functools import cache
from typing import (
    Annotated,
    Any,
    ClassVar,
    Generic,
    NamedTuple,
    NotRequired,
    TypeVar,
    Union,
    dataclass_transform,
    get_args,
    get_type_hints,
)

from pydantic import BaseModel, Field, GetCoreSchemaHandler, GetPydanticSchema
from pydantic_core import CoreSchema, SchemaSerializer, core_schema
from typing_extensions import TypedDict

S = TypeVar("S")
T = TypeVar("T")

# A field whose own fields go on the wire in its place: a payload, a TypedDict, a dataclass or a model.
Inline = Annotated[T, "inline"]


class Absent(Enum):
    """The type of `ABSENT`, the value of a field that is left out of the JSON."""

    ABSENT = "absent"


ABSENT = Absent.ABSENT


def about(sentence: str) -> Any:
    """A field's description, for use in `Annotated`."""
    return Field(description=sentence)


def documented_as(kind: Any) -> Any:
    """For use in `Annotated`, on stored data whose Python type says less than /openapi.json should."""
    return GetPydanticSchema(lambda _, handler: handler.generate_schema(kind))


class Computed(NamedTuple):
    """The default of a view's field, which the view replaces with the value."""

    get: Callable[[Any], Any] | None  # None reads the attribute that has the field's name.
    description: str | None


def same(description: str | None = None) -> Any:
    """Declares a field that is the attribute of the same name."""
    return Computed(None, description)


class From(Generic[S]):
    """Declares fields that are computed from an `S`. It exists so that mypy knows the type of the lambda's argument."""

    def __init__(self, find: Callable[[Any], S] | None = None) -> None:
        self._find = find

    def __call__(self, get: Callable[[S], T], description: str | None = None) -> T:
        return Computed(self._after_finding(get), description)  # type: ignore[return-value]

    def part(self, get: Callable[[S], T]) -> "From[T]":
        """For fields that are computed from a part of the `S`."""
        return From(self._after_finding(get))

    def optional(self, get: Callable[[S], T | None]) -> "FromOptional[T]":
        """For fields that are computed from a part of the `S`, and are null where that part is None."""
        return FromOptional(self._after_finding(get))

    def _after_finding(self, get: Callable[[S], T]) -> Callable[[Any], T]:
        find = self._find
        return (lambda of: get(find(of))) if find else get


class FromOptional(Generic[S]):
    """See `From.optional`."""

    def __init__(self, find: Callable[[Any], S | None]) -> None:
        self._from = From(find)

    def __call__(self, get: Callable[[S], T], description: str | None = None) -> T | None:
        return self._from(lambda part: None if part is None else get(part), description)


def to_wire(payload: "Payload") -> dict[str, Any]:
    """A payload's fields as they are sent. Nested payloads stay objects."""
    sent = {name: value for name, value in vars(payload).items() if value is not ABSENT}
    for name in payload.inline_fields:
        part = sent.pop(name)
        if isinstance(part, Payload):
            sent |= to_wire(part)
        elif isinstance(part, BaseModel):
            sent |= part.model_dump(mode="json")
        else:
            sent |= part if isinstance(part, dict) else vars(part)
    return sent


@dataclass_transform(kw_only_default=True, field_specifiers=(field,))
class Payload:
    """A JSON object in a reply. Subclasses are keyword-only dataclasses that may have `Inline` and `Absent` fields."""

    __dataclass_fields__: ClassVar[dict[str, Any]]
    inline_fields: ClassVar[list[str]]
    __pydantic_serializer__ = SchemaSerializer(
        core_schema.any_schema(serialization=core_schema.plain_serializer_function_ser_schema(to_wire))
    )

    def __init_subclass__(cls) -> None:
        super().__init_subclass__()
        docstring = cls.__doc__
        dataclass(cls, kw_only=True, eq=False, repr=False)
        cls.__doc__ = docstring  # `dataclass` puts the signature in place of a missing one.
        cls.inline_fields = [
            declared.name for declared in fields(cls) if "inline" in getattr(declared.type, "__metadata__", ())
        ]

    @classmethod
    def __get_pydantic_core_schema__(cls, _: Any, handler: GetCoreSchemaHandler) -> CoreSchema:
        kind: type = cls
        return handler.generate_schema(_as_typed_dict(kind))


class View(Payload, Generic[S]):
    """A payload that is made from one object, its first argument."""

    of: InitVar[S] = field(kw_only=False)

    def __post_init__(self, of: S) -> None:
        values = vars(self)
        for name, value in values.items():
            if type(value) is Computed:
                values[name] = value.get(of) if value.get else getattr(of, name)


@cache
def _as_typed_dict(kind: type) -> Any:
    """What /openapi.json describes."""
    make: Any = TypedDict
    described = make(kind.__name__, _wire_types(kind))
    described.__doc__, described.__module__ = kind.__doc__, kind.__module__
    return described


def _wire_types(kind: type) -> dict[str, Any]:
    if issubclass(kind, BaseModel):
        return {declared.alias or name: declared.rebuild_annotation() for name, declared in kind.model_fields.items()}
    if not issubclass(kind, Payload):
        return get_type_hints(kind, include_extras=True)
    types: dict[str, Any] = {}
    for declared in fields(kind):
        hint: Any = declared.type
        members = get_args(hint)
        if declared.name in kind.inline_fields:
            types |= _wire_types(members[0])
            continue
        if Absent in members:
            hint = Union[tuple(member for member in members if member is not Absent)]  # noqa: UP007
        if isinstance(declared.default, Computed) and declared.default.description:
            hint = Annotated[hint, about(declared.default.description)]
        types[declared.name] = NotRequired[hint] if Absent in members else hint
    return types
