"""Visits every text of a prompt, an answer or a JSON value. Redacting and filling share it, and so its order."""

import json
import re
from abc import ABC, abstractmethod
from dataclasses import dataclass, field
from typing import Any

from tuneloop.base import strict_json
from tuneloop.prompts.conversation import Answer, Function, Message, Prompt, ToolCall

# Each level of JSON written inside a JSON string reads the text again, so the levels are bounded.
_MAX_ENCODINGS = 4
_OPENS_JSON = re.compile(r'[ \t\r\n]*[\[{"]')
_TOKEN = re.compile(r'(?P<string>"(?:[^"\\]++|\\.)*+")(?P<colon>[ \t\r\n]*+:)?|(?P<number>-?\d[\d.eE+-]*+)|[\[\]{}]')
# Only the syntax matters here: numbers of any size and raw line breaks inside strings are let through.
_SYNTAX = json.JSONDecoder(parse_int=str, parse_float=str, strict=False)
# These keys say nothing by themselves, as in {"phone": {"home": ...}} and {"name": "password", "value": ...}.
_VAGUE_KEYS = {"value", "number", "home", "work", "primary", "secondary", "old", "new", "current"}
_NAMING_KEYS = {"name", "key", "type", "field", "label"}


@dataclass(slots=True)
class _Container:
    """An object or a list that is being read. `label` says what its current value is."""

    subject: str
    label: str
    key: str = ""
    key_uses: dict[str, int] = field(default_factory=dict)

    def enter(self, key: str, rewritten: str) -> str:
        """Moves on to a key, and numbers it where rewriting has made it equal to an earlier one."""
        self.key = rewritten
        self.label = self.subject if key in _VAGUE_KEYS else rewritten
        unique = rewritten
        while rewritten != key and unique in self.key_uses:
            self.key_uses[rewritten] += 1
            unique = f"{rewritten} ({self.key_uses[rewritten]})"
        self.key_uses.setdefault(unique, 1)
        return unique

    def note(self, value: str) -> None:
        if self.key in _NAMING_KEYS:
            self.subject = value


class Walk(ABC):
    @abstractmethod
    def rewrite(self, text: str, label: str) -> str:
        """The new form of a plain text. `label` is the key that it stands under, or empty."""

    @abstractmethod
    def may_change(self, json_text: str) -> bool:
        """False where `rewrite` would surely leave every part of a JSON text without escapes as it is."""

    def prompt(self, prompt: Prompt) -> Prompt:
        return Prompt(
            [self._message(message) for message in prompt.messages],
            prompt.tools and self.recurring(prompt.tools),
            prompt.tool_choice and self.value(prompt.tool_choice),
            prompt.response_format and self.recurring(prompt.response_format),
        )

    def answer(self, answer: Answer) -> Answer:
        return Answer(self._text(answer.text), [self._call(call) for call in answer.tool_calls])

    def recurring(self, value: Any) -> Any:
        """What an app sends with every call: its system prompt, tools or schema."""
        return self.value(value)

    def value(self, value: Any, label: str = "") -> Any:
        if isinstance(value, str):
            return self._text(value, label)
        if isinstance(value, list):
            return [self.value(inner, label) for inner in value]
        if isinstance(value, dict):
            return self._object(value, _Container(label, label))
        if value is None or isinstance(value, bool):
            return value
        rewritten = self.rewrite(str(value), label)
        return value if rewritten == str(value) else rewritten

    def _object(self, fields: dict[str, Any], container: _Container) -> dict[str, Any]:
        rewritten = {}
        # A rewritten key must not take the place of a later one that stays as it is.
        container.key_uses = dict.fromkeys(fields, 1)
        for key, inner in fields.items():
            new_key = container.enter(key, self._text(key))
            rewritten[new_key] = self.value(inner, container.label)
            if isinstance(inner, str):
                container.note(rewritten[new_key])
        return rewritten

    def _message(self, message: Message) -> Message:
        rewritten = message.copy()
        rewritten["content"] = (self.recurring if message["role"] == "system" else self._text)(message["content"])
        if "name" in message:
            rewritten["name"] = self._text(message["name"])
        if "tool_calls" in message:
            rewritten["tool_calls"] = [self._call(call) for call in message["tool_calls"]]
        if "tool_call_id" in message:
            rewritten["tool_call_id"] = self._text(message["tool_call_id"])
        if "omitted" in message:
            rewritten["omitted"] = self.value(message["omitted"])
        return rewritten

    def _call(self, call: ToolCall) -> ToolCall:
        name, arguments = self._text(call["function"]["name"]), call["function"]["arguments"]
        # Arguments may be a bare number too, which stays JSON only inside quotes.
        arguments = self._json_text(arguments, "", 0) if _is_json(arguments) else self._text(arguments)
        return ToolCall(id=self._text(call["id"]), type=call["type"], function=Function(name=name, arguments=arguments))

    def _text(self, text: str, label: str = "", encodings: int = 0) -> str:
        if encodings < _MAX_ENCODINGS and _OPENS_JSON.match(text) and _is_json(text):
            return self._json_text(text, label, encodings)
        return self.rewrite(strict_json.storable(text), label)

    def _json_text(self, text: str, label: str, encodings: int) -> str:
        """Works token by token, which keeps the spelling of all that is untouched and sees repeated keys."""
        text = str(strict_json.storable(text))
        if not label and "\\" not in text and not self.may_change(text):
            return text
        containers = [_Container(label, label)]

        def rewrite_token(token: re.Match[str]) -> str:
            container, spelling = containers[-1], token[0]
            if literal := token["string"]:
                old = _SYNTAX.decode(literal) if "\\" in literal else literal[1:-1]
                if token["colon"]:
                    new = container.enter(old, self._text(old, "", encodings + 1))
                else:
                    new = self._text(old, container.label, encodings + 1)
                    container.note(new)
                return spelling if new == old else strict_json.dump(new) + spelling.removeprefix(literal)
            if token["number"]:
                new = self.rewrite(spelling, container.label)
                return spelling if new == spelling else strict_json.dump(new)
            if spelling in "[{":
                containers.append(_Container(container.label, container.label))
            else:
                containers.pop()
            return spelling

        return _TOKEN.sub(rewrite_token, text)


def _is_json(text: str) -> bool:
    try:
        _SYNTAX.decode(text)
    except (ValueError, RecursionError):
        return False
    return True
