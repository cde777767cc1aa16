"""Constrained decoding, to what `response_format` and `tool_choice` ask for, or to a version's closed set."""

from contextlib import suppress
from functools import lru_cache
from typing import Any

import numpy as np
from llguidance import LLMatcher, LLTokenizer
from numpy.typing import NDArray

from tuneloop.base import strict_json
from tuneloop.base.errors import Invalid
from tuneloop.models.closed_set import Tokens
from tuneloop.models.renderer import Renderer
from tuneloop.prompts.conversation import Prompt

# Bounded, because a small model that may write spaces for ever sometimes does.
_SPACE = r"( |\n[ \t]{0,16})"
ANY_OBJECT = {"type": "object"}
_NO_ARGUMENTS = {"type": "object", "additionalProperties": False}
_PLAIN_OBJECT_WORDS = {"type", "properties", "required", "additionalProperties", "title", "description", "$schema"}
_MAX_UNORDERED_FIELDS = 64
# For each token of the model's vocabulary, whether it may come next.
Mask = NDArray[np.bool_]


def unsupported(message: str) -> Invalid:
    return Invalid(message, "UNSUPPORTED_PARAMETER")


class GrammarBuilder:
    """Writes schemas and tool calls in llguidance's Lark. Each method adds rules and returns an expression."""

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


class GrammarConstraint:
    """Allows the tokens that continue a Lark grammar."""

    def __init__(self, renderer: Renderer, grammar: str) -> None:
        self._matcher = LLMatcher(vocabulary(renderer), LLMatcher.grammar_from_lark(grammar), log_level=0)
        self._end_token, self._size = renderer.end_token, renderer.architecture.vocab_size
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
            raise unsupported(
                f"Decoding cannot be held to the schema in response_format or tools ({why}); simplify it."
            )


class ClosedSetConstraint:
    """Allows the tokens that continue one of a list of answers."""

    def __init__(self, answers: list[Tokens], renderer: Renderer) -> None:
        self._remaining, self._size = answers, renderer.architecture.vocab_size

    def allowed(self, wanted: int) -> Mask:
        allowed = np.zeros(self._size, np.bool_)
        allowed[[answer[0] for answer in self._remaining]] = True
        return allowed

    def accept(self, token: int) -> None:
        self._remaining = [answer[1:] for answer in self._remaining if answer[0] == token]


class ToolCallConstraint:
    """Allows anything until a tool call begins, and from there only calls that fit the tools' schemas."""

    def __init__(self, functions: list[dict[str, Any]], renderer: Renderer) -> None:
        self._functions, self._renderer = functions, renderer
        self._latest: list[int] | None = []  # Enough tokens to hold the marker. None once a call has begun.
        self._calls: GrammarConstraint | None = None

    def allowed(self, wanted: int) -> Mask | None:
        return self._calls.allowed(wanted) if self._calls else None

    def accept(self, token: int) -> None:
        if self._calls:
            self._calls.accept(token)
        if self._latest is None:
            return
        tokenizer, marker = self._renderer.tokenizer, self._renderer.call_form.marker
        self._latest = [*self._latest[-len(marker) :], token]
        _, begun, rest = tokenizer.decode(self._latest, skip_special_tokens=False).partition(marker)
        if begun:
            # The caller asked for no guarantee, so a schema that cannot be compiled is no reason to refuse.
            with suppress(Invalid):
                builder = GrammarBuilder(self._renderer)
                calls = GrammarConstraint(self._renderer, builder.grammar(builder.calls(self._functions, several=True)))
                for written in self._spelling(self._latest, begun + rest):
                    calls.accept(written)
                self._calls = calls
            self._latest = None

    def _spelling(self, tokens: list[int], ending: str) -> list[int]:
        """The last of `tokens`, which end in `ending`. Where one joins it to the prose before, it is spelled anew."""
        tokenizer = self._renderer.tokenizer
        for start in reversed(range(len(tokens))):
            if tokenizer.decode(tokens[start:], skip_special_tokens=False) == ending:
                return tokens[start:]
        return list(tokenizer.encode(ending, add_special_tokens=False).ids)


def constraint_for(prompt: Prompt, renderer: Renderer) -> GrammarConstraint | ToolCallConstraint | None:
    """The constraint that a prompt's `response_format` and tools call for, if any."""
    builder = GrammarBuilder(renderer)
    schema, (functions, required) = _response_schema(prompt.response_format), _callable_functions(prompt)
    if required:
        start = builder.calls(functions, several=prompt.tool_choice == "required")
    elif schema is not None:
        start = " | ".join([builder.value(schema), *([builder.calls(functions, several=True)] if functions else [])])
    elif prompt.tools and not functions:
        # A model that has learned to call would do so even with no tools in its prompt.
        marker = strict_json.dump(renderer.call_form.marker)
        builder.rules.append(f"PROSE: /(?s:.*)/ & ~(/(?s:.*)/ {marker} /(?s:.*)/)")
        start = "PROSE"
    else:
        return ToolCallConstraint(functions, renderer) if functions else None
    return GrammarConstraint(renderer, builder.grammar(start))


def _response_schema(response_format: dict[str, Any] | None) -> dict[str, Any] | None:
    match response_format:
        case None | {"type": "text"}:
            return None
        case {"type": "json_schema", "json_schema": {"schema": dict(schema)}}:
            return schema
        case {"type": "json_object"}:
            return ANY_OBJECT
    raise unsupported("response_format must be text, json_object, or json_schema with a schema.")


def _callable_functions(prompt: Prompt) -> tuple[list[dict[str, Any]], bool]:
    """The functions that the answer may call, and whether it has to."""
    if prompt.tool_choice == "none":
        return [], False
    functions = [tool.get("function") for tool in prompt.tools or []]
    named = [function for function in functions if isinstance(function, dict) and isinstance(function.get("name"), str)]
    if len(named) < len(functions):
        raise unsupported("A local model can use only tools that are functions with a name; remove the other tools.")
    match prompt.tool_choice:
        case None | "auto":
            return named, False
        case "required" if named:
            return named, True
        case {"function": {"name": name}} if chosen := [function for function in named if function["name"] == name]:
            return chosen, True
    raise unsupported("tool_choice must be none, auto, required or a function, and what it asks for must be in tools.")
