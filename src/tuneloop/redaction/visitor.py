"""Visits every text of a prompt, an answer or a JSON value, in the same order for redacting and for filling."""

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
_VAGUE_KEYS |= {"Value", "ParameterValue", "answer"}
_NAMING_KEYS = {"name", "key", "type", "field", "label", "Name", "Key", "ParameterKey", "question"}
# These go with the key above them, as in {"name": {"first": ...}} and {"address": {"line1": ...}}.
_PART_KEYS = {"first": "first {}", "last": "last {}", "middle": "middle {}", "given": "given {}", "family": "family {}"}
_PART_KEYS |= {"line1": "{} line", "line2": "{} line"}
_NAME_KEYS = {"name", "Name"}
_NEARBY = 200
_SHORT_REPLY = 200


class Digits(str):
    """What `rewrite` returns for a JSON string that is to become a number."""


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
        if key in _PART_KEYS:
            self.label = _PART_KEYS[key].format(self.subject[-_NEARBY:])
        unique = rewritten
        while rewritten != key and unique in self.key_uses:
            self.key_uses[rewritten] += 1
            unique = f"{rewritten} ({self.key_uses[rewritten]})"
        self.key_uses.setdefault(unique, 1)
        return unique

    def note(self, value: str) -> None:
        if self.key in _NAMING_KEYS:
            self.subject = value


class TextVisitor(ABC):
    """Returns a copy of a prompt, an answer or a value, with `rewrite` applied to each text, even in nested JSON."""

    # Whether the text being rewritten is a key, a tool's name or part of a schema.
    in_code = False

    @abstractmethod
    def rewrite(self, text: str, label: str) -> str:
        """The new form of a plain text. `label` is the key that it stands under, or empty."""

    @abstractmethod
    def may_change(self, json_text: str) -> bool:
        """False where `rewrite` would surely leave every part of a JSON text without escapes as it is."""

    def rewrite_number(self, spelling: str, label: str) -> str:
        return self.rewrite(spelling, label)

    def label_of_name(self, above: str, beside: str) -> str:
        """The label for the key "name", under the key `above` and among the JSON text `beside`."""
        return "name"

    def asked_for(self, question: str) -> str:
        """The label for a short reply to `question`, or empty."""
        return ""

    def prompt(self, prompt: Prompt) -> Prompt:
        messages, question = [], ""
        for message in prompt.messages:
            messages.append(self._message(message, question))
            question = message["content"] if message["role"] == "assistant" else ""
        return Prompt(
            messages,
            prompt.tools and self.recurring(prompt.tools),
            prompt.tool_choice and self._identifiers(prompt.tool_choice),
            prompt.response_format and self.recurring(prompt.response_format),
        )

    def answer(self, answer: Answer) -> Answer:
        return Answer(self._text(answer.text), [self._call(call) for call in answer.tool_calls])

    def recurring(self, value: Any) -> Any:
        """What an app sends with every call: its system prompt, tools or schema."""
        return self._text(value) if isinstance(value, str) else self._identifiers(value)

    def _identifiers(self, value: Any, encodings: int = 0) -> Any:
        was_in_code, self.in_code = self.in_code, True
        rewritten = self._text(value, "", encodings) if isinstance(value, str) else self.value(value)
        self.in_code = was_in_code
        return rewritten

    def value(self, value: Any, label: str = "") -> Any:
        if isinstance(value, str):
            text = self._text(value, label)
            return int(text) if isinstance(text, Digits) else text
        if isinstance(value, list):
            return [self.value(inner, label) for inner in value]
        if isinstance(value, dict):
            return self._object(value, _Container(label, label))
        if value is None or isinstance(value, bool):
            return value
        rewritten = self.rewrite_number(str(value), label)
        return value if rewritten == str(value) else rewritten

    def _object(self, fields: dict[str, Any], container: _Container) -> dict[str, Any]:
        rewritten = {}
        # A rewritten key must not take the place of a later one that stays as it is.
        container.key_uses = dict.fromkeys(fields, 1)
        for key, inner in fields.items():
            new_key = container.enter(key, self._identifiers(key))
            if key in _NAME_KEYS and isinstance(inner, str):
                container.label = self.label_of_name(container.subject, '"{}":'.format('":"'.join(fields)))
            rewritten[new_key] = self.value(inner, container.label)
            if isinstance(inner, str):
                container.note(str(rewritten[new_key]))
        return rewritten

    def _message(self, message: Message, question: str) -> Message:
        rewritten, role, content = message.copy(), message["role"], message["content"]
        if role == "system":
            rewritten["content"] = self.recurring(content)
        elif question and role == "user" and len(content) <= _SHORT_REPLY:
            rewritten["content"] = self._text(content, self.asked_for(question))
        else:
            rewritten["content"] = self._text(content)
        if "name" in message:
            rewritten["name"] = (
                self._text(message["name"], "full name") if role == "user" else self._identifiers(message["name"])
            )
        if "tool_calls" in message:
            rewritten["tool_calls"] = [self._call(call) for call in message["tool_calls"]]
        if "tool_call_id" in message:
            rewritten["tool_call_id"] = self._identifiers(message["tool_call_id"])
        if "omitted" in message:
            rewritten["omitted"] = self._identifiers(message["omitted"])
        return rewritten

    def _call(self, call: ToolCall) -> ToolCall:
        name, arguments = self._identifiers(call["function"]["name"]), call["function"]["arguments"]
        # Arguments may be a bare number too, which stays JSON only inside quotes.
        arguments = self._json_text(arguments, "", 0) if _is_json(arguments) else self._text(arguments)
        return ToolCall(
            id=self._identifiers(call["id"]), type=call["type"], function=Function(name=name, arguments=arguments)
        )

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
                    new = container.enter(old, self._identifiers(old, encodings + 1))
                    if old in _NAME_KEYS and not text[token.end() : token.end() + 4].lstrip().startswith("{"):
                        container.label = self.label_of_name(container.subject, _around(text, token.start()))
                else:
                    new = self._text(old, container.label, encodings + 1)
                    container.note(new)
                    if isinstance(new, Digits):
                        return new
                return spelling if new == old else strict_json.dump(new) + spelling.removeprefix(literal)
            if token["number"]:
                new = self.rewrite_number(spelling, container.label)
                return spelling if new == spelling else strict_json.dump(new)
            if spelling in "[{":
                containers.append(_Container(container.label, container.label))
            else:
                containers.pop()
            return spelling

        return _TOKEN.sub(rewrite_token, text)


def _around(json_text: str, place: int) -> str:
    """The nearby keys and values of the same object, as far as the first one that is nested."""
    before, after = json_text[max(0, place - _NEARBY) : place], json_text[place : place + _NEARBY]
    return before.rpartition("{")[2].rpartition("}")[2] + after.partition("}")[0].partition("{")[0]


def _is_json(text: str) -> bool:
    try:
        _SYNTAX.decode(text)
    except (ValueError, RecursionError):
        return False
    return True
