"""The mechanism behind typed replies, and the one part of them that mypy cannot check."""

from dataclasses import dataclass, fields
from typing import Any, get_args, get_origin, get_type_hints

from pydantic import TypeAdapter

import tuneloop.api.app  # noqa: F401 (it declares the views)
from tuneloop.api.views import ABSENT, Absent, Computed, From, Inline, Payload, View, same


def subclasses(kind):
    return [found for child in kind.__subclasses__() for found in (child, *subclasses(child))]


def source_of(view):
    bases = [base for kind in view.__mro__ for base in vars(kind).get("__orig_bases__", ())]
    (source,) = {get_args(base)[0] for base in bases if get_origin(base) is View}
    return get_origin(source) or source


def type_of_attribute(source, name):
    attribute = getattr(source, name, None)
    getter = getattr(attribute, "fget", None) or getattr(attribute, "func", None)
    return get_type_hints(getter)["return"] if getter else get_type_hints(source).get(name)


def wrongly_copied(view):
    copied = [field.name for field in fields(view) if isinstance(field.default, Computed) and not field.default.get]
    return [name for name in copied if get_type_hints(view)[name] != type_of_attribute(source_of(view), name)]


@dataclass
class Pet:
    name: str
    mother: "Pet | None" = None


_pet = From[Pet]()


class Home(Payload):
    town: str = "Ulm"


class PetView(View[Pet]):
    name: str = same("As it is called.")
    letters: int = _pet.part(lambda p: p.name)(len)
    mother: str | None = _pet.optional(lambda p: p.mother)(lambda m: m.name)
    home: Inline[Home]
    note: str | Absent = ABSENT


def test_every_field_that_is_the_same_has_the_type_of_its_attribute():
    views = [view for view in subclasses(View) if view.__module__.startswith("tuneloop.")]
    assert len(views) > 50
    assert {view.__name__: wrong for view in views if (wrong := wrongly_copied(view))} == {}


def test_that_check_finds_a_wrong_type_and_a_missing_attribute():
    class Wrong(View[Pet]):
        name: int = same()
        age: int = same()

    assert wrongly_copied(Wrong) == ["name", "age"]


def test_a_view_is_sent_flat_and_without_absent_fields():
    def sent(view):
        return TypeAdapter(Any).dump_python([view], mode="json")[0]

    assert sent(PetView(Pet("Rex"), home=Home())) == {"name": "Rex", "letters": 3, "mother": None, "town": "Ulm"}
    whole = PetView(Pet("Rex", Pet("Ida")), letters=0, home=Home(town="Bonn"), note="Bites.")
    assert sent(whole) == {"name": "Rex", "letters": 0, "mother": "Ida", "town": "Bonn", "note": "Bites."}


def test_its_schema_describes_what_is_sent():
    schema = TypeAdapter(PetView).json_schema(mode="serialization")
    assert schema["required"] == ["name", "letters", "mother", "town"]
    assert schema["properties"]["note"]["type"] == "string"
    assert schema["properties"]["name"]["description"] == "As it is called."
