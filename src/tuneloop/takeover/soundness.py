"""Whether a version's reply is fit to send at all, however sure it is."""

from collections.abc import Iterator
from typing import Any, Literal

import re2
from jsonschema import Draft202012Validator, ValidationError, validators
from referencing import Registry

from tuneloop import jsontext
from tuneloop.conversation import Prompt
from tuneloop.models.interface import Reply

Flaw = Literal["cut_off", "malformed"]


def _linear_pattern(_validator: Any, pattern: str, value: Any, _schema: Any) -> Iterator[ValidationError]:
    if isinstance(value, str) and not re2.search(pattern, value):
        yield ValidationError("It does not match the pattern.")


_Validator = validators.extend(Draft202012Validator, {"pattern": _linear_pattern})


def flaw(prompt: Prompt, reply: Reply) -> Flaw | None:
    if reply.finish == "length":
        return "cut_off"
    try:
        return None if reply.answer and _keeps_to_schemas(prompt, reply) else "malformed"
    except Exception:
        # The schemas are the caller's, and one that cannot be checked is one that the model had better take.
        return "malformed"


def _keeps_to_schemas(prompt: Prompt, reply: Reply) -> bool:
    schemas = {tool["function"]["name"]: tool["function"].get("parameters") or {} for tool in prompt.tools or []}
    if calls := [call["function"] for call in reply.answer.tool_calls]:
        return all(call["name"] in schemas and _valid(call["arguments"], schemas[call["name"]]) for call in calls)
    wanted = prompt.response_format or {}
    if wanted.get("type") in ("json_object", "json_schema"):
        return _valid(reply.answer.text, wanted.get("json_schema", {}).get("schema") or {})
    return True


def _valid(text: str, schema: Any) -> bool:
    # With an empty registry, a $ref to an address is an error and never a download.
    return bool(_Validator(schema, registry=Registry()).is_valid(jsontext.parse(text)))
