"""Holds decoding to what `response_format` and `tool_choice` ask for, or to a version's closed set."""

from contextlib import suppress
from functools import lru_cache
from typing import Any

import numpy as np
from llguidance import LLMatcher, LLTokenizer
from numpy.typing import NDArray

from tuneloop import jsontext
from tuneloop.conversation import Prompt
from tuneloop.errors import Invalid
from tuneloop.models.closed_set import Tokens
from tuneloop.models.renderer import Renderer

# Bounded, because a small model that may write spaces for ever sometimes does.
_SPACE = r"( |\n[ \t]{0,16})"
_OBJECT = {"type": "object"}
_NO_ARGUMENTS = {"type": "object", "additionalProperties": False}
_PLAIN_OBJECT_WORDS = {"type", "properties", "required", "additionalProperties", "title", "description", "$schema"}
_MOST_UNORDERED_FIELDS = 64

# For each token of the model's vocabulary, whether it may come next.
Mask = NDArray[np.bool_]


def _unsupported(message: str) -> Invalid:
    return Invalid(message, "UNSUPPORTED_PARAMETER")


class Constraint:
    def __init__(self, renderer: Renderer, grammar: str) -> None:
        self._matcher = LLMatcher(_vocabulary(renderer), LLMatcher.grammar_from_lark(grammar), log_level=0)
        self._end_token, self._size = renderer.end_token, renderer.architecture.vocabulary
        self._check()

    def allowed(self, wanted: int) -> Mask:
        allowed: Mask = np.frombuffer(self._matcher.compute_logit_bias(), np.uint8)[: self._size] != 0
        self._check()
        if self._matcher.is_accepting() and not allowed[wanted]:
            # The answer is whole and the model wants to go on in prose. Held to the grammar, it would repeat itself.
            allowed = np.arange(self._size, dtype=np.int32) == self._end_token
        return allowed

    def accept(self, token: int) -> None:
        self._matcher.consume_token(token)
        self._check()

    def _check(self) -> None:
        if self._matcher.is_error():
            why = self._matcher.get_error().strip().partition("\n")[0][:200]
            raise _unsupported(
                f"Decoding cannot be held to the schema in response_format or tools ({why}); simplify it."
            )


class OneOf:
    def __init__(self, answers: list[Tokens], renderer: Renderer) -> None:
        self._remaining, self._size = answers, renderer.architecture.vocabulary

    def allowed(self, wanted: int) -> Mask:
        allowed = np.zeros(self._size, np.bool_)
        allowed[[answer[0] for answer in self._remaining]] = True
        return allowed

    def accept(self, token: int) -> None:
        self._remaining = [answer[1:] for answer in self._remaining if answer[0] == token]


class OnceCalling:
    """The model chooses between prose and calls. An answer that begins as a call is held to the tools' schemas."""

    def __init__(self, functions: list[dict[str, Any]], renderer: Renderer) -> None:
        self._functions, self._renderer = functions, renderer
        self._beginning: list[int] | None = []  # None once the choice is made.
        self._calls: Constraint | None = None

    def allowed(self, wanted: int) -> Mask | None:
        return self._calls.allowed(wanted) if self._calls else None

    def accept(self, token: int) -> None:
        if self._calls:
            self._calls.accept(token)
        if (tokens := self._beginning) is None:
            return
        tokens.append(token)
        text = self._renderer.tokenizer.decode(tokens, skip_special_tokens=False)
        marker = self._renderer.call_form.marker
        if text != marker and marker.startswith(text):
            return
        self._beginning = None
        if text.startswith(marker):
            # The caller asked for no guarantee, so a schema that cannot be compiled is no reason to refuse.
            with suppress(Invalid):
                writer = _Writer(self._renderer)
                calls = writer.constraint(writer.calls(self._functions, several=True))
                for written in tokens:
                    calls.accept(written)
                self._calls = calls


def constraint_for(prompt: Prompt, renderer: Renderer) -> Constraint | OnceCalling | None:
    writer = _Writer(renderer)
    schema, (functions, required) = _response_schema(prompt.response_format), _callable(prompt)
    if required:
        start = writer.calls(functions, several=prompt.tool_choice == "required")
    elif schema is not None:
        start = " | ".join([writer.value(schema), *([writer.calls(functions, several=True)] if functions else [])])
    elif prompt.tools and not functions:
        # A model that has learned to call would do so even with no tools in its prompt.
        marker = jsontext.dump(renderer.call_form.marker)
        writer.rules.append(f"PROSE: /(?s:.*)/ & ~(/(?s:.*)/ {marker} /(?s:.*)/)")
        start = "PROSE"
    else:
        return OnceCalling(functions, renderer) if functions else None
    return writer.constraint(start)


def _response_schema(response_format: dict[str, Any] | None) -> dict[str, Any] | None:
    match response_format:
        case None | {"type": "text"}:
            return None
        case {"type": "json_schema", "json_schema": {"schema": dict(schema)}}:
            return schema
        case {"type": "json_object"}:
            return _OBJECT
    raise _unsupported("response_format must be text, json_object, or json_schema with a schema.")


def _callable(prompt: Prompt) -> tuple[list[dict[str, Any]], bool]:
    """The functions that the answer may call, and whether it has to."""
    if prompt.tool_choice == "none":
        return [], False
    functions = [tool.get("function") for tool in prompt.tools or []]
    named = [each for each in functions if isinstance(each, dict) and isinstance(each.get("name"), str)]
    if len(named) < len(functions):
        raise _unsupported("A local model can use only tools that are functions with a name; remove the other tools.")
    match prompt.tool_choice:
        case None | "auto":
            return named, False
        case "required" if named:
            return named, True
        case {"function": {"name": name}} if chosen := [each for each in named if each["name"] == name]:
            return chosen, True
    raise _unsupported("tool_choice must be none, auto, required or a function, and what it asks for must be in tools.")


class _Writer:
    """Collects the rules of a Lark grammar. Each method returns an expression that uses them."""

    def __init__(self, renderer: Renderer) -> None:
        self._renderer = renderer
        self.rules: list[str] = []

    def constraint(self, start: str) -> Constraint:
        grammar = "\n".join([f"start: {start}", f"SPACE: /{_SPACE}/", *self.rules])
        return Constraint(self._renderer, jsontext.storable(grammar))

    def calls(self, functions: list[dict[str, Any]], *, several: bool) -> str:
        form = self._renderer.call_form
        choices = []
        for function in functions:
            schema = function.get("parameters") or _NO_ARGUMENTS
            if not isinstance(schema, dict):
                raise _unsupported("A tool's parameters must be a JSON schema.")
            head = self._literal(form.before_name + function["name"] + form.after_name)
            choices.append(f"{head} {self.value(schema | _OBJECT)}")
        ending = f"{self._literal(form.after_arguments)} {self._literal(form.closer)}"
        call = self._rule(f"{self._literal(form.marker)} ({' | '.join(choices)}) {ending}")
        return f'{call} ("\\n" {call})* "\\n"?' if several else call

    def value(self, schema: Any) -> str:
        if _is_plain_object(schema):
            return self._object_in_any_order(schema["properties"], schema.get("required", []))
        options = {"x-guidance": {"whitespace_pattern": _SPACE}}
        return self._rule(
            f"%json {jsontext.dump((schema if isinstance(schema, dict) else {'allOf': [schema]}) | options)}"
        )

    def _object_in_any_order(self, properties: dict[str, Any], required: list[str]) -> str:
        """llguidance wants fields in the schema's order, which would cost a model that learned another its fields.

        The parameter of these rules has a bit for each field that has been written.
        """
        keys = [jsontext.dump(jsontext.dump(name) + ":") for name in properties]
        fields = [
            self._rule(f"{key} SPACE? {self.value(each)}") for key, each in zip(keys, properties.values(), strict=True)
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
        token = self._renderer.tokenizer.token_to_id(jsontext.storable(text))
        if token is not None and _vocabulary(self._renderer).is_special_token(token):
            return f"<[{token}]>"
        return jsontext.dump(text) if text else ""


def _is_plain_object(schema: Any) -> bool:
    match schema:
        case {"type": "object", "properties": dict(properties)} if 0 < len(properties) <= _MOST_UNORDERED_FIELDS:
            required = schema.get("required", [])
            return (
                schema.keys() <= _PLAIN_OBJECT_WORDS
                and not schema.get("additionalProperties")
                and isinstance(required, list)
                and all(isinstance(name, str) and name in properties for name in required)
                and all(isinstance(each, dict) for each in properties.values())
                and '"$ref"' not in jsontext.dump(properties)
            )
    return False


@lru_cache(maxsize=8)
def _vocabulary(renderer: Renderer) -> LLTokenizer:
    size = max(renderer.architecture.vocabulary, renderer.tokenizer.get_vocab_size())
    ends = [renderer.end_token, *renderer.end_tokens - {renderer.end_token}]
    return LLTokenizer(renderer.tokenizer.to_str(), n_vocab=size, eos_token=ends)
