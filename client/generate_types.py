"""Writes the client's types from the server's OpenAPI document. Run it with `make client-types`."""

import json
import keyword
import re
import subprocess
import sys
import textwrap
from graphlib import TopologicalSorter
from pathlib import Path
from typing import Any

from tuneloop.api.app import openapi_json

Schema = dict[str, Any]

TARGET = Path(__file__).parent / "src/tuneloop_client/types.py"
_HEAD = '''"""The server's replies, under the wire's own field names. Times are ISO 8601 text.

Generated from /openapi.json by `make client-types`. Do not edit.
"""

from typing import Any, Literal, NotRequired, TypedDict
'''
# The parts of requests that the client takes as they are. It has arguments for the rest.
_BODIES = re.compile(r"(Conditions|Schedule|Takeover|TrainingSettings|Verdict|\w+Rule)Body")
_PLAIN = {"string": "str", "integer": "int", "number": "float", "boolean": "bool", "null": "None"}
# Fewer shared fields than this are a coincidence, and no reason to inherit.
_FIELDS_OF_A_BASE = 8


def source() -> str:
    everything = json.loads(openapi_json())["components"]["schemas"]
    schemas = {name: one for name, one in everything.items() if _BODIES.fullmatch(name) or not name.endswith("Body")}
    bases = {name: _base_of(schema, schemas) for name, schema in schemas.items()}
    needs = {
        name: sorted({*re.findall(r'schemas/(\w+)"', json.dumps(schema)), *filter(None, [bases[name]])})
        for name, schema in schemas.items()
    }
    classes = [_class(name, schemas, bases[name]) for name in TopologicalSorter(needs).static_order()]
    command = [sys.executable, "-m", "ruff", "format", "--stdin-filename", str(TARGET)]
    text = "\n".join([_HEAD, *classes])
    return subprocess.run(command, input=text, capture_output=True, encoding="utf-8", check=True).stdout


def _fields(schema: Schema) -> dict[str, str]:
    required = schema.get("required", [])
    return {
        name: _type(field) if name in required else f"NotRequired[{_type(field)}]"
        for name, field in schema["properties"].items()
    }


def _base_of(schema: Schema, schemas: dict[str, Schema]) -> str | None:
    own = _fields(schema).items()
    inside = {name: len(other["properties"]) for name, other in schemas.items() if _fields(other).items() < own}
    return max((name for name in inside if inside[name] >= _FIELDS_OF_A_BASE), key=inside.__getitem__, default=None)


def _class(name: str, schemas: dict[str, Schema], base: str | None) -> str:
    schema, fields = schemas[name], _fields(schemas[name])
    if any(map(keyword.iskeyword, fields)):
        return f'{name} = TypedDict("{name}", {{{", ".join(f"{key!r}: {kind}" for key, kind in fields.items())}}})'
    lines = _docstring(schema)
    for key, kind in fields.items():
        if not (base and key in schemas[base]["properties"]):
            lines += [f"{key}: {kind}", *_docstring(schema["properties"][key])]
    return f"class {name}({base or 'TypedDict'}):\n" + textwrap.indent("\n".join(lines), "    ")


def _docstring(schema: Schema) -> list[str]:
    text = schema.get("description", "")
    return ['"""' + textwrap.fill(text, 110) + '"""'] if text else []


def _type(schema: Schema) -> str:
    if "$ref" in schema:
        return str(schema["$ref"].rsplit("/", 1)[1])
    if choices := schema.get("anyOf") or schema.get("oneOf"):
        return " | ".join(dict.fromkeys(map(_type, choices)))
    if "enum" in schema or "const" in schema:
        return f"Literal[{', '.join(map(repr, schema.get('enum') or [schema['const']]))}]"
    if schema.get("type") == "array":
        return f"list[{_type(schema.get('items', {}))}]"
    if schema.get("type") == "object":
        values = [schema.get("additionalProperties"), *schema.get("patternProperties", {}).values()]
        return f"dict[str, {next((_type(one) for one in values if isinstance(one, dict)), 'Any')}]"
    return _PLAIN.get(schema.get("type", ""), "Any")


if __name__ == "__main__":
    TARGET.write_text(source(), encoding="utf-8")
