"""OpenAPI's schemas, cut down to what an assistant needs and a strict client accepts."""

from collections.abc import Mapping
from typing import Any

Schema = dict[str, Any]

# The API takes a bare date where its schema says date-time, and names a text's length when it refuses one.
_LEFT_OUT = {"title", "format", "examples", "discriminator", "minLength", "maxLength"}
_BOUNDS = {"minimum", "maximum", "exclusiveMinimum", "exclusiveMaximum"}
# The bounds that only keep a number within the database's integers.
_NO_REAL_BOUND = 2**31 - 1
_TYPED = {"type", "anyOf", "enum"}
_ANYTHING: Schema = {"anyOf": [{"type": "string"}, {"type": "object"}, {"type": "array", "items": {"type": "object"}}]}


def compact(schema: Schema, components: Mapping[str, Schema], *, edits: bool, described: bool = True) -> Schema:
    """`schema` with no references, and a type everywhere.

    With `edits` it keeps nulls and drops defaults, since in an edit null resets a field and an absent one is kept.
    """
    left_out = _LEFT_OUT if described else _LEFT_OUT | {"description"}

    def walk(node: Schema, untyped: Schema = _ANYTHING) -> Schema:
        node = {key: value for key, value in node.items() if key not in left_out}
        if reference := node.pop("$ref", None):
            # A component's description is its class's docstring, which is written for programmers.
            node = walk(components[reference.rpartition("/")[2]] | {"description": None}) | node
        elif choices := node.pop("anyOf", None) or node.pop("oneOf", None):
            choices = [walk(choice) for choice in choices if edits or choice != {"type": "null"}]
            node = (choices[0] if len(choices) == 1 else {"anyOf": choices}) | node
        elif "properties" in node:
            node["properties"] = {name: walk(child) for name, child in node["properties"].items()}
        elif node.get("type") == "array":
            node["items"] = walk(node.get("items", {}), {"type": "object"})
        elif isinstance(node.get("additionalProperties"), dict):
            node["additionalProperties"] = walk(node["additionalProperties"])
        if "const" in node:
            node["enum"] = [node.pop("const")]
        if edits or not node.get("default") or "properties" in node:
            node.pop("default", None)
        for bound in _BOUNDS & node.keys():
            node[bound] = int(node[bound]) if node[bound] % 1 == 0 else node[bound]
            if node[bound] >= _NO_REAL_BOUND:
                del node[bound]
        node = {key: value for key, value in node.items() if value is not None}
        return node if _TYPED & node.keys() else untyped | node

    return walk(schema)
