"""Constrained decoding, to what `response_format` and `tool_choice` ask for, or to a version's closed set."""

from contextlib import suppress
from typing import Any

import numpy as np
from llguidance import LLMatcher
from numpy.typing import NDArray

from tuneloop.base import strict_json
from tuneloop.base.errors import Invalid
from tuneloop.models.closed_set import Tokens
from tuneloop.models.lark import ANY_OBJECT, GrammarBuilder, unsupported, vocabulary
from tuneloop.models.renderer import Renderer
from tuneloop.prompts.conversation import Prompt

# For each token of the model's vocabulary, whether it may come next.
Mask = NDArray[np.bool_]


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
