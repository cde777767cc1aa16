"""Where a value breaks a schema that nobody has vetted, such as one that came with a call.

A grader's schema is refused if it cannot be used. This one cannot be refused, and either it or the value may have
been redacted. So a keyword that cannot be checked is passed over, and only a certain mismatch is reported.
"""

from collections.abc import Callable
from contextvars import ContextVar
from dataclasses import dataclass, field
from itertools import islice
from typing import Any

from jsonschema import Draft202012Validator, ValidationError, validators
from referencing import Registry

from tuneloop.base import json_schemas, strict_json, user_regex
from tuneloop.base.errors import Unprocessable
from tuneloop.base.json_schemas import Errors

# A step is about one keyword on one small value. The allowance grows with the schema and the value, up to a limit.
_FREE_STEPS, _STEPS_PER_CHARACTER, MAX_STEPS = 5000, 4, 500_000
_CHARACTERS_PER_STEP = 200
_STEPS_TO_FAIL = 200
# References that go round in a circle stop here, well before the stack is full.
_MAX_NESTING = 120

# The stock checks of these use Python's patterns, and follow references by themselves.
_UNBOUNDED = {"unevaluatedProperties", "unevaluatedItems", "$dynamicRef"}
# These turn a pass into a failure, so a keyword that was passed over inside them leaves them open too.
_INVERTING = {"not", "if", "oneOf", "contains"}
_LITERAL = {"enum", "const", "pattern", "required", "dependentRequired"}
_COMPARING = {"enum", "const", "uniqueItems"}
_SHOWN = 200


@dataclass(frozen=True)
class Mismatch:
    """One place where a value breaks its schema."""

    path: str  # Such as $.items[0].quantity.
    problem: str


class _OutOfSteps(Exception):
    pass


@dataclass
class _Check:
    """The state of one validation, with its budget of steps."""

    hidden: str
    steps_left: int
    passed_over: int = 0
    nesting: int = 0
    pattern_sizes: dict[str, int | None] = field(default_factory=dict)

    def spend(self, steps: int) -> None:
        self.steps_left -= steps
        if self.steps_left < 0:
            raise _OutOfSteps

    def pay_for_search(self, pattern: str, texts: list[str]) -> bool:
        """False for a pattern that RE2 does not take."""
        if pattern not in self.pattern_sizes:
            try:
                self.pattern_sizes[pattern] = user_regex.size(pattern)
            except Unprocessable:
                self.pattern_sizes[pattern] = None
            self.spend((self.pattern_sizes[pattern] or 10 * _STEPS_TO_FAIL) // 10)
        size = self.pattern_sizes[pattern]
        self.spend(1 + len(texts) + (size or 0) * sum(map(len, texts)) // (20 * _CHARACTERS_PER_STEP))
        return size is not None


_check: ContextVar[_Check] = ContextVar("check")


def first(schema: Any, value: Any, *, hidden: str) -> Mismatch | None:
    """The first mismatch, if any. A text that contains `hidden` was redacted, and matches anything."""
    characters = len(strict_json.dump([schema, value]))
    token = _check.set(_Check(hidden, min(_FREE_STEPS + _STEPS_PER_CHARACTER * characters, MAX_STEPS)))
    try:
        # With an empty registry, a $ref to an address is an error and never a download.
        error = next(_Validator(_without_dialects(schema), registry=Registry()).iter_errors(value), None)
    except Exception:  # Out of steps, or no schema at all.
        return None
    finally:
        _check.reset(token)
    if error is None:
        return None
    error = _most_telling(error)
    return Mismatch(error.json_path[:_SHOWN], _problem(error))


def _without_dialects(schema: Any) -> Any:
    """A $schema anywhere would bring back the stock validator, with Python's patterns."""
    if isinstance(schema, list):
        return [_without_dialects(inner) for inner in schema]
    if not isinstance(schema, dict):
        return schema
    kept = (name for name in schema if name != "$schema" or isinstance(schema[name], dict))
    return {name: _without_dialects(schema[name]) for name in kept}


def _guarded(keyword: str, check_keyword: Callable[..., Errors | None]) -> Callable[..., Errors]:
    def guarded(validator: Any, rule: Any, value: Any, schema: dict[str, Any]) -> Errors:
        check = _check.get()
        passed_over_before = check.passed_over
        if value is None and schema.get("nullable") is True:  # OpenAPI's way to allow null.
            check.spend(1)
            return
        check.nesting += 1
        try:
            check.spend(_steps(keyword, rule, value))
            if not _can_check(check, keyword, rule, value, schema):
                check.passed_over += 1
                return
            errors = list(islice(check_keyword(validator, rule, value, schema) or (), 1))
        except _OutOfSteps:
            raise
        except Exception:  # The keyword is malformed, or is a reference that leads nowhere.
            check.spend(_STEPS_TO_FAIL)
            check.passed_over += 1
            return
        finally:
            check.nesting -= 1
        check.spend(sum(len(error.message) for error in errors) // _CHARACTERS_PER_STEP)
        if keyword not in _INVERTING or check.passed_over == passed_over_before:
            yield from errors
        elif keyword == "oneOf":
            yield from (error for error in errors if error.context)  # It fits none, rather than several.

    return guarded


def _steps(keyword: str, rule: Any, value: Any) -> int:
    if keyword in _COMPARING:
        return 1 + (len(repr(rule)) + len(repr(value))) // 20
    steps = 1 + sum(len(side) for side in (rule, value) if isinstance(side, list | dict)) // 4
    # Each schema that is just `false` writes the whole value into a message.
    if refusing := sum(part is False for part in (rule if isinstance(rule, list) else [rule])):
        steps += refusing * len(repr(value)) // _CHARACTERS_PER_STEP
    return steps + sum(len(side) for side in (rule, value) if isinstance(side, str)) // _CHARACTERS_PER_STEP


def _can_check(check: _Check, keyword: str, rule: Any, value: Any, schema: dict[str, Any]) -> bool:
    if keyword in _UNBOUNDED or check.nesting > _MAX_NESTING or (isinstance(value, str) and check.hidden in value):
        return False
    if keyword in _LITERAL and check.hidden in repr(rule):
        return False
    match keyword:
        case "$ref":
            return bool(rule.startswith("#"))
        case "enum" | "const" | "uniqueItems":
            return check.hidden not in repr(value)
        case "exclusiveMinimum" | "exclusiveMaximum":
            return not isinstance(rule, bool)  # As draft 4 wrote them.
        case "required":
            return isinstance(rule, list)
        case "pattern" if isinstance(value, str):
            return check.pay_for_search(rule, [value])
        case "patternProperties" | "additionalProperties" if isinstance(value, dict):
            names = [*value, *schema.get("properties", ())]
            check.spend(sum(_CHARACTERS_PER_STEP // 10 + len(name) for name in names) // _CHARACTERS_PER_STEP)
            searchable = all(
                check.pay_for_search(pattern, list(value)) for pattern in schema.get("patternProperties", ())
            )
            return searchable and not any(check.hidden in name for name in names)
    return True


def _most_telling(error: ValidationError) -> ValidationError:
    """Among alternatives, the error in the only one that is of the value's kind."""
    near = [inner for inner in error.context or () if not _is_of_another_kind(inner)]
    return _most_telling(near[0]) if len({inner.relative_schema_path[0] for inner in near}) == 1 else error


def _is_of_another_kind(error: ValidationError) -> bool:
    return error.validator in (None, "const") or (error.validator == "type" and not error.relative_path)


def _problem(error: ValidationError) -> str:
    rule: Any = error.validator_value
    found: Any = error.instance
    match error.validator:
        case "type":
            return f"it must be of the type {' or '.join(map(str, rule)) if isinstance(rule, list) else rule}"[:_SHOWN]
        case "enum":
            return f"it must be one of {_short(rule)}"
        case "const":
            return f"it must be {_short(rule)}"
        case "required":
            return f"{_short(next(name for name in rule if name not in found))} is missing"
        case "additionalProperties":
            return str(error.message)[:_SHOWN].replace("Additional", "additional", 1)
        case "anyOf" | "oneOf":
            return "it must have one of the forms that the schema lists"
        case None:
            return "nothing is allowed there"
    return f"it fails {error.validator} {_short(rule)}"


def _short(value: Any) -> str:
    text = strict_json.dump(value)
    return text if len(text) <= _SHOWN else f"{text[:_SHOWN]}…"


_KEYWORDS = Draft202012Validator.VALIDATORS | json_schemas.OWN_KEYWORDS
_Validator: Any = validators.extend(
    Draft202012Validator, {name: _guarded(name, check) for name, check in _KEYWORDS.items()}
)
