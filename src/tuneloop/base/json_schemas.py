"""JSON schemas from outside, checked without a download, a backtracking pattern or unbounded work."""

from collections.abc import Callable, Hashable, Iterator
from copy import deepcopy
from fractions import Fraction
from itertools import count
from typing import Any

from jsonschema import Draft202012Validator, ValidationError, validators
from jsonschema.exceptions import best_match
from referencing import Registry
from referencing.exceptions import Unresolvable
from referencing.jsonschema import DRAFT202012

from tuneloop.base import user_regex
from tuneloop.base.errors import Unprocessable

# References that fan out can make a small schema take years.
MAX_REFERENCES_FOLLOWED = 20_000

_HOLD_ONE = {"items", "contains", "additionalProperties", "propertyNames", "not", "if", "then", "else"}
_HOLD_ONE |= {"unevaluatedItems", "unevaluatedProperties"}
_HOLD_A_LIST = ("allOf", "anyOf", "oneOf", "prefixItems")
_HOLD_BY_NAME = ("properties", "patternProperties", "dependentSchemas", "$defs", "definitions")
_STOCK = Draft202012Validator.VALIDATORS

Errors = Iterator[ValidationError]


class _TooMuchWork(Exception):
    pass


def first_error(
    schema: Any, value: Any, may_be_empty: Callable[[tuple[str, ...]], bool] = lambda _: False
) -> str | None:
    """Where `value` breaks the schema, and which keyword. It quotes no value.

    `may_be_empty` tells, by the keys that lead to a string or list, whether it may be empty whatever its bounds.
    """
    try:
        error = next(
            (found for found in _validator(schema).iter_errors(value) if not _excused(found, may_be_empty)), None
        )
    except (_TooMuchWork, RecursionError):
        return "its references take too long to follow"
    return error and f"{error.validator or 'false'} fails at {error.json_path[:100]}"


def check(schema: dict[str, Any], place: str) -> None:
    """Raises unless the schema is valid and safe to run. `place` names it in the message."""
    if error := best_match(Draft202012Validator(Draft202012Validator.META_SCHEMA).iter_errors(schema)):
        raise _bad_schema(".".join([place, *map(str, error.absolute_path)]), error.message[:200])
    if schema.keys().isdisjoint(_STOCK.keys() - {"format"}) and schema.keys() - {"$schema"}:
        raise _bad_schema(place, "it has no keyword that checks anything. If it wraps a schema, give only that")
    parts = dict(_parts(schema, place))
    resolver = Registry().resolver_with_root(DRAFT202012.create_resource(schema))
    for where, part in parts.items():
        for pattern in part.get("patternProperties", ()):
            user_regex.check(pattern, f"{where}.patternProperties")
        if "pattern" in part:
            user_regex.check(part["pattern"], f"{where}.pattern")
        if "unevaluatedProperties" in part and any("patternProperties" in other for other in parts.values()):
            raise _bad_schema(f"{where}.unevaluatedProperties", "beside patternProperties, use additionalProperties")
        if "$dynamicRef" in part or ("$id" in part and part is not schema):
            raise _bad_schema(where, "$dynamicRef and an inner $id are not supported")
        try:
            target = resolver.lookup(part.get("$ref", "#")).contents
        except (Unresolvable, ValueError, TypeError):
            target = None
        if not isinstance(target, bool) and not any(target is other for other in parts.values()):
            raise _bad_schema(f"{where}.$ref", "it must point at a schema inside this one, such as #/$defs/name")
    if "too long" in (first_error(schema, None) or ""):
        raise _bad_schema(place, "its references go round in a circle, or fan out too far")


def _excused(error: ValidationError, may_be_empty: Callable[[tuple[str, ...]], bool]) -> bool:
    if error.validator == "anyOf":
        # An error's schema path starts with its branch. That of a `false` branch is empty.
        branches = [(tuple(inner.relative_schema_path)[:1], _excused(inner, may_be_empty)) for inner in error.context]
        return bool({branch for branch, _ in branches} - {branch for branch, excused in branches if not excused})
    is_too_empty = error.instance in ("", []) and error.validator in ("minLength", "pattern", "minItems")
    return is_too_empty and may_be_empty(tuple(key for key in error.absolute_path if isinstance(key, str)))


def _bad_schema(place: str, problem: str) -> Unprocessable:
    return Unprocessable(f"{place[:200]} is not a usable JSON schema: {problem}.", "BAD_SCHEMA", place=place[:200])


def _parts(schema: Any, place: str) -> Iterator[tuple[str, dict[str, Any]]]:
    if not isinstance(schema, dict):
        return
    yield place, schema
    for keyword, held in schema.items():
        if keyword in _HOLD_ONE:
            yield from _parts(held, f"{place}.{keyword}")
        elif keyword in _HOLD_A_LIST or keyword in _HOLD_BY_NAME:
            for name, inner in held.items() if isinstance(held, dict) else enumerate(held):
                yield from _parts(inner, f"{place}.{keyword}.{name}")


def _validator(schema: Any) -> Any:
    followed = count()

    def reference(*arguments: Any) -> Errors:
        if next(followed) > MAX_REFERENCES_FOLLOWED:
            raise _TooMuchWork
        yield from _STOCK["$ref"](*arguments)

    schema = deepcopy(schema)
    for _, part in list(_parts(schema, "")):
        part.pop("$schema", None)  # It would bring back the stock validator, with Python's patterns.
    # With an empty registry, a $ref to an address is an error and never a download.
    return validators.extend(Draft202012Validator, OWN_KEYWORDS | {"$ref": reference})(schema, registry=Registry())


def _pattern(_: Any, pattern: str, value: Any, __: Any) -> Errors:
    if isinstance(value, str) and not user_regex.found(pattern, value):
        yield ValidationError("It does not match.")


def _pattern_properties(validator: Any, by_pattern: dict[str, Any], value: Any, _: Any) -> Errors:
    for pattern, inner in by_pattern.items():
        for name in value if isinstance(value, dict) else ():
            if user_regex.found(pattern, name):
                yield from validator.descend(value[name], inner, path=name)


def _additional_properties(validator: Any, inner: Any, value: Any, schema: dict[str, Any]) -> Errors:
    if isinstance(value, dict):
        by_pattern = schema.get("patternProperties", ())
        rest = {
            name: value[name] for name in value if not any(user_regex.found(pattern, name) for pattern in by_pattern)
        }
        yield from _STOCK["additionalProperties"](validator, inner, rest, {"properties": schema.get("properties", {})})


def _multiple_of(validator: Any, step: float, value: Any, _: Any) -> Errors:
    """In floats, 19.99 is no multiple of 0.01."""
    if validator.is_type(value, "number") and Fraction(str(value)) % Fraction(str(step)):
        yield ValidationError("It is no multiple.")


def _unique_items(_: Any, unique: bool, value: Any, __: Any) -> Errors:
    """The stock check compares each object with every other."""
    if unique and isinstance(value, list) and len(set(map(_hashable, value))) < len(value):
        yield ValidationError("An item is repeated.")


def _hashable(value: Any) -> Hashable:
    if isinstance(value, dict):
        return frozenset((name, _hashable(inner)) for name, inner in value.items())
    if isinstance(value, list):
        return tuple(map(_hashable, value))
    return repr(int(value) if isinstance(value, float) and value.is_integer() else value)


OWN_KEYWORDS = {
    "multipleOf": _multiple_of,
    "pattern": _pattern,
    "patternProperties": _pattern_properties,
    "additionalProperties": _additional_properties,
    "uniqueItems": _unique_items,
}
