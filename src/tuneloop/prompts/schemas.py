"""What a prompt's JSON schema or tools declare about the fields of its answer. A malformed schema declares nothing."""

from typing import Any

from tuneloop.base import strict_json
from tuneloop.prompts.conversation import Prompt
from tuneloop.prompts.fields import Path

Node = dict[str, Any]


def function(prompt: Prompt, tool: str) -> Node | None:
    """The declaration of a tool, if the prompt offers it."""
    functions = (_object(offered.get("function", offered)) for offered in prompt.tools or ())
    return next((one for one in functions if one.get("name") == tool), None)


class Schema:
    """The schema of one tool's arguments, or with no tool that of the JSON answer."""

    def __init__(self, prompt: Prompt, tool: str | None) -> None:
        if tool is None:
            self._root = _object(_object(_object(prompt.response_format).get("json_schema")).get("schema"))
        else:
            self._root = _object(_object(function(prompt, tool)).get("parameters"))

    def keys(self, path: Path) -> set[str]:
        """The properties of the object at `path`."""
        return {name for node in self._at(path) for name in _object(node.get("properties"))}

    def options(self, path: Path) -> frozenset[str] | None:
        """All that the value at `path`, or an item of the list there, can be, as JSON. None if that is not listed."""
        nodes = self._at(path)
        items = self._branches([node["items"] for node in nodes if "items" in node])
        found: list[Any] = []
        for node in [node for node in nodes if "items" not in node] + items:
            if isinstance(node.get("enum"), list):
                found += node["enum"]
            elif "const" in node:
                found.append(node["const"])
            elif node.get("type") != "null":
                return None
        return frozenset(map(strict_json.dump, found)) or None

    def _at(self, path: Path) -> list[Node]:
        nodes = self._branches([self._root])
        for name in path:
            nodes = self._branches([_object(node.get("properties")).get(name) for node in nodes])
        return nodes

    def _branches(self, nodes: list[Any]) -> list[Node]:
        """The plain schemas that `nodes` stand for, through references and unions."""
        found, seen = [], set()
        while nodes:
            node = nodes.pop()
            if not isinstance(node, dict) or id(node) in seen:
                continue
            seen.add(id(node))
            unions = (node.get(word) for word in ("anyOf", "oneOf", "allOf"))
            inner = [branch for union in unions if isinstance(union, list) for branch in union]
            if isinstance(node.get("$ref"), str):
                inner.append(self._target(node["$ref"]))
            nodes += inner
            if not inner or node.keys() & {"properties", "items", "enum", "const"}:
                found.append(node)
        return found

    def _target(self, reference: str) -> Node:
        start, *names = reference.split("/")
        node = self._root if start == "#" else {}
        for name in names:
            node = _object(node.get(name.replace("~1", "/").replace("~0", "~")))
        return node


def _object(value: Any) -> Node:
    return value if isinstance(value, dict) else {}
