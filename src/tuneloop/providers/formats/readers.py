"""Reads an upstream's answer and usage from a whole reply or from a stream's events, in bounded memory."""

import json
import re
from abc import ABC, abstractmethod
from collections.abc import Callable
from dataclasses import dataclass, field, replace
from functools import cached_property
from io import StringIO
from typing import Any

from tuneloop.base import strict_json
from tuneloop.base.errors import Invalid, TooLarge
from tuneloop.prompts.conversation import MAX_TOOL_CALLS, Answer, freeform_arguments, tool_call
from tuneloop.providers.formats import broken_answers, usage
from tuneloop.providers.formats.reasoning import without_reasoning

# The reasons, in all three APIs and their imitations, that mean the model said all it had to say.
_NORMAL_FINISH_REASONS = {
    "stop",
    "tool_calls",
    "function_call",
    "eos",
    "eos_token",
    "end_turn",
    "stop_sequence",
    "tool_use",
    "completed",
}
_CHARS_PER_TOOL_CALL = 100
_LIMIT_FIELDS = ("max_completion_tokens", "max_output_tokens", "max_tokens")
_NOT_SPACE = re.compile(r"\S")
# What reading JSON of the wrong shape can raise. An upstream may send anything, and is relayed all the same.
_SHAPE_ERRORS = (Invalid, ValueError, TypeError, LookupError, AttributeError, OverflowError, RecursionError)


@dataclass(slots=True)
class PartialToolCall:
    """A tool call whose name and arguments may still be arriving."""

    id: str
    position: int
    name: str = ""
    arguments: StringIO = field(default_factory=StringIO)
    freeform: bool = False
    times_named: int = 1

    def all_arguments(self) -> list[str]:
        """The arguments of each call. Without IDs, two calls of one tool look like one until both are complete."""
        text = _joined(self.arguments)
        if self.freeform:
            return [freeform_arguments(text)]
        values = _json_values(text, at_most=self.times_named) if self.times_named > 1 else []
        # A call that comes again under its own ID is the same call.
        return (list(dict.fromkeys(values)) if self.id else values) or [text]


class ReplyReader(ABC):
    """Accumulates a reply, up to `max_chars`. Given 0, it only tracks whether a stream reaches its end."""

    def __init__(self, max_chars: int, request: dict[str, Any] | None = None) -> None:
        self._request = request or {}
        self._stopped_early = False  # This overrides a normal finish reason in the same reply.
        self.ended = False  # The event after which clients stop reading has come.
        self.finish_reason: str | None = None
        self.model: str | None = None
        self.usage = usage.Usage()
        self._by_index: dict[int, PartialToolCall] = {}
        self._reset(max_chars)

    @abstractmethod
    def _read_event(self, event: Any) -> None: ...

    @abstractmethod
    def _read_whole(self, reply: Any) -> None: ...

    @property
    def may_end(self) -> bool:
        """Whether a stream that closes here is complete."""
        return self.ended

    @property
    def finished(self) -> bool:
        """Whether the model ended the answer itself, and no limit, filter or error did."""
        normal = isinstance(self.finish_reason, str) and self.finish_reason.lower() in _NORMAL_FINISH_REASONS
        return normal and not self._stopped_early and not self._hit_token_limit()

    def add_event(self, data: bytes) -> None:
        if data.startswith(b"{"):
            self._read(self._read_event, data)

    def add_whole(self, body: bytes) -> None:
        self._read(self._read_whole, body)

    def answer(self) -> Answer:
        """Without its reasoning. Raises `TooLarge` past the limit, and `Invalid` for a malformed reply."""
        if self._chars_left < 0:
            raise TooLarge("The answer is too large to keep.")
        if self._malformed or not all(call.name for call in self._calls):
            raise Invalid("The reply is not in the shape of its API.")
        if any(self._tools.get(call.name) and not call.arguments.tell() for call in self._calls):
            raise Invalid("A tool call ends before its arguments.")
        made = [
            (call.name, arguments, "" if later else call.id)
            for call in sorted(self._calls, key=lambda call: call.position)
            for later, arguments in enumerate(call.all_arguments())
        ]
        if len(made) > MAX_TOOL_CALLS:
            raise TooLarge("The answer has too many tool calls to keep.")
        calls = [
            tool_call(name, arguments, call_id or f"call_{n}") for n, (name, arguments, call_id) in enumerate(made)
        ]
        return without_reasoning(Answer(_joined(self._text), calls))

    @cached_property
    def _tools(self) -> dict[str, bool]:
        """The request's tools by name, and whether each needs arguments."""
        try:
            listed = self._request.get("tools") or self._request.get("functions") or ()
            tools = [tool.get("function") or tool.get("custom") or tool for tool in listed]
            schemas = {tool.get("name"): tool.get("parameters") or tool.get("input_schema") or {} for tool in tools}
            return {name: bool(schema.get("required")) for name, schema in schemas.items()}
        except _SHAPE_ERRORS:
            return {}

    def _hit_token_limit(self) -> bool:
        """Some providers report a normal finish even then. Only a JSON answer shows by itself that it is whole."""
        limit = next((self._request[name] for name in _LIMIT_FIELDS if usage.is_count(self._request.get(name))), None)
        choices = self._request["n"] if usage.is_count(self._request.get("n")) else 1
        # More tokens than that mean that the provider ignored the limit.
        # Not every provider counts reasoning against it.
        written = self.usage.completion_tokens or 0
        if not limit or limit * choices not in (written, written - self.usage.reasoning_tokens):
            return False
        text = without_reasoning(Answer(_joined(self._text))).text.lstrip()
        return not (text.startswith(("{", "[")) and broken_answers.is_json(text))

    def _reset(self, max_chars: int) -> None:
        self._chars_left = max_chars
        self._text = StringIO()
        self._calls: list[PartialToolCall] = []
        self._malformed = False

    def _read(self, reader: Callable[[Any], None], data: bytes) -> None:
        try:
            reader(json.loads(data))
        except _SHAPE_ERRORS:
            self._malformed = True

    def _fits(self, size: int) -> bool:
        self._chars_left -= size
        return self._chars_left >= 0

    def _add_text(self, piece: str) -> None:
        if self._fits(len(piece)):
            self._text.write(piece)

    def _open_call(self, call_id: str | None, position: int, name: str | None) -> PartialToolCall | None:
        """None once `max_chars` is used up."""
        call = PartialToolCall(str(call_id or ""), int(position), str(name or ""))
        if not self._fits(_CHARS_PER_TOOL_CALL + len(call.id) + len(call.name)):
            return None
        self._calls.append(call)
        return call

    def _add_arguments(self, call: PartialToolCall | None, piece: Any) -> None:
        if call and piece:
            text = piece if isinstance(piece, str) else strict_json.dump(piece)
            if self._fits(len(text)):
                call.arguments.write(text)

    def _add_answer(self, answer: Answer) -> None:
        self._add_text(answer.text)
        for position, made in enumerate(answer.tool_calls):
            call = self._open_call(made["id"], position, made["function"]["name"])
            self._add_arguments(call, made["function"]["arguments"])

    def _read_usage(self, reply: dict[str, Any]) -> None:
        """The model and the usage, where `reply` has them."""
        if reply.get("model") and isinstance(reply["model"], str):
            self.model = reply["model"]
        if reported := reply.get("usage"):
            # A stream's counts are running totals, but a later event may leave the prompt's or the answer's out.
            old, new = self.usage, usage.read(reported, reply.get("service_tier"))
            completion = old.completion_tokens if new.completion_tokens is None else new.completion_tokens
            if old.prompt_tokens and (new.prompt_tokens or 0) < old.prompt_tokens:
                new = old
            self.usage = new if new.completion_tokens == completion else replace(new, completion_tokens=completion)


def _json_values(text: str, at_most: int) -> list[str]:
    """Splits concatenated JSON values. Empty if `text` holds more than `at_most`, or anything else."""
    values: list[str] = []
    end, decoder = 0, json.JSONDecoder()
    while following := _NOT_SPACE.search(text, end):
        try:
            _, end = decoder.raw_decode(text, following.start())
        except (ValueError, RecursionError):
            return []
        values.append(text[following.start() : end])
        if len(values) > at_most:
            return []
    return values


def _joined(pieces: StringIO) -> str:
    """The two halves of an escaped emoji can come in different events."""
    text = pieces.getvalue()
    return text if text.isascii() else text.encode("utf-16", "surrogatepass").decode("utf-16", "surrogatepass")
