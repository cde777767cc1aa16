"""Writes schemas and tool calls as a grammar in llguidance's dialect of Lark."""

from functools import lru_cache
from typing import Any

from llguidance import LLTokenizer

from tuneloop.base import strict_json
from tuneloop.base.errors import Invalid
from tuneloop.models.renderer import Renderer

# Bounded, because a small model that may write spaces for ever sometimes does.
_SPACE = r"( |\n[ \t]{0,16})"
ANY_OBJECT = {"type": "object"}
_NO_ARGUMENTS = {"type": "object", "additionalProperties": False}
_PLAIN_OBJECT_WORDS = {"type", "properties", "required", "additionalProperties", "title", "description", "$schema"}
_MAX_UNORDERED_FIELDS = 64


def unsupported(message: str) -> Invalid:
    return Invalid(message, "UNSUPPORTED_PARAMETER")


class GrammarBuilder:
    """Collects the rules of a Lark grammar. Each method returns an expression that uses them."""

    def __init__(self, renderer: Renderer) -> None:
        self._renderer = renderer
        self.rules: list[str] = []

    def grammar(self, start: str) -> str:
        return str(strict_json.storable("\n".join([f"start: {start}", f"SPACE: /{_SPACE}/", *self.rules])))

    def calls(self, functions: list[dict[str, Any]], *, several: bool) -> str:
        form = self._renderer.call_form
        choices = []
        for function in functions:
            schema = function.get("parameters") or _NO_ARGUMENTS
            if not isinstance(schema, dict):
                raise unsupported("A tool's parameters must be a JSON schema.")
            head = self._literal(form.before_name + function["name"] + form.after_name)
            choices.append(f"{head} {self.value(schema | ANY_OBJECT)}")
        ending = f"{self._literal(form.after_arguments)} {self._literal(form.closer)}"
        call = self._rule(f"{self._literal(form.marker)} ({' | '.join(choices)}) {ending}")
        return f'{call} ("\\n" {call})* "\\n"?' if several else call

    def value(self, schema: Any) -> str:
        if _is_plain_object(schema):
            return self._object_in_any_order(schema["properties"], schema.get("required", []))
        options = {"x-guidance": {"whitespace_pattern": _SPACE}}
        return self._rule(
            f"%json {strict_json.dump((schema if isinstance(schema, dict) else {'allOf': [schema]}) | options)}"
        )

    def _object_in_any_order(self, properties: dict[str, Any], required: list[str]) -> str:
        """llguidance wants fields in the schema's order, which would cost a model that learned another its fields.

        The parameter of these rules has a bit for each field that has been written.
        """
        keys = [strict_json.dump(strict_json.dump(name) + ":") for name in properties]
        fields = [
            self._rule(f"{key} SPACE? {self.value(field_schema)}")
            for key, field_schema in zip(keys, properties.values(), strict=True)
        ]
        complete = "true"
        for bit, name in enumerate(properties):
            if name in required:
                complete = f"and(bit_set({bit}), {complete})"
        rest = f"rest{len(self.rules)}"
        following = [
            f'"," SPACE? {field} {rest}::set_bit({bit}) %if bit_clear({bit})' for bit, field in enumerate(fields)
        ]
        self.rules.append(f"{rest}::_: " + " | ".join([f'"" %if {complete}', *following]))
        first = " | ".join(f"{field} {rest}::{1 << bit:#x}" for bit, field in enumerate(fields))
        return self._rule(f'"{{" SPACE? ({first}) SPACE? "}}"' + ("" if required else ' | "{}"'))

    def _rule(self, body: str) -> str:
        self.rules.append(f"rule{len(self.rules)}: {body}")
        return f"rule{len(self.rules) - 1}"

    def _literal(self, text: str) -> str:
        token = self._renderer.tokenizer.token_to_id(strict_json.storable(text))
        if token is not None and vocabulary(self._renderer).is_special_token(token):
            return f"<[{token}]>"
        return strict_json.dump(text) if text else ""


def _is_plain_object(schema: Any) -> bool:
    match schema:
        case {"type": "object", "properties": dict(properties)} if 0 < len(properties) <= _MAX_UNORDERED_FIELDS:
            required = schema.get("required", [])
            return (
                schema.keys() <= _PLAIN_OBJECT_WORDS
                and not schema.get("additionalProperties")
                and isinstance(required, list)
                and all(isinstance(name, str) and name in properties for name in required)
                and all(isinstance(field_schema, dict) for field_schema in properties.values())
                and '"$ref"' not in strict_json.dump(properties)
            )
    return False


@lru_cache(maxsize=8)
def vocabulary(renderer: Renderer) -> LLTokenizer:
    size = max(renderer.architecture.vocab_size, renderer.tokenizer.get_vocab_size())
    ends = [renderer.end_token, *renderer.end_tokens - {renderer.end_token}]
    return LLTokenizer(renderer.tokenizer.to_str(), n_vocab=size, eos_token=ends)
