"""Puts an upstream's answer together, from a whole reply or from a stream's events, in bounded memory."""

import json
from abc import ABC, abstractmethod
from collections.abc import Callable
from dataclasses import dataclass, field
from io import StringIO
from typing import Any

from tuneloop import jsontext
from tuneloop.conversation import Answer, tool_call
from tuneloop.errors import Invalid, TooLarge
from tuneloop.models.dialects.reasoning import without_reasoning

# The reasons, in all three APIs and their imitations, that mean the model said all it had to say.
_NATURAL_ENDS = {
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
_ROOM_PER_CALL = 100
# What reading JSON of the wrong shape can raise. An upstream may send anything, and is relayed all the same.
_MISSHAPEN = (Invalid, ValueError, TypeError, LookupError, AttributeError, OverflowError, RecursionError)


@dataclass(slots=True)
class PartialCall:
    id: str
    position: int
    name: str = ""
    arguments: StringIO = field(default_factory=StringIO)


class Assembly(ABC):
    """Keeps at most `room` characters. With none, it only follows whether a stream reaches its end."""

    def __init__(self, room: int) -> None:
        self.ended = False  # The event after which clients stop reading has come.
        self.finish_reason: str | None = None
        self.model: str | None = None
        self.prompt_tokens: int | None = None
        self.completion_tokens: int | None = None
        self._start_over(room)

    @abstractmethod
    def _read_event(self, event: Any) -> None: ...

    @abstractmethod
    def _read_whole(self, reply: Any) -> None: ...

    @property
    def may_end(self) -> bool:
        """Whether a stream that closes here is whole."""
        return self.ended

    @property
    def finished(self) -> bool:
        return isinstance(self.finish_reason, str) and self.finish_reason.lower() in _NATURAL_ENDS

    def add_event(self, data: bytes) -> None:
        if data.startswith(b"{"):
            self._read(self._read_event, data)

    def add_whole(self, body: bytes) -> None:
        self._read(self._read_whole, body)

    def answer(self) -> Answer:
        if self._room < 0:
            raise TooLarge("The answer is too large to keep.")
        if self._misread or not all(call.name for call in self._calls):
            raise Invalid("The reply is not in the shape of its API.")
        in_order = sorted(self._calls, key=lambda call: call.position)
        calls = [
            tool_call(call.name, _joined(call.arguments), call.id or f"call_{n}") for n, call in enumerate(in_order)
        ]
        return without_reasoning(Answer(_joined(self._text), calls))

    def _start_over(self, room: int) -> None:
        self._room = room
        self._text = StringIO()
        self._calls: list[PartialCall] = []
        self._misread = False

    def _read(self, reader: Callable[[Any], None], data: bytes) -> None:
        try:
            reader(json.loads(data))
        except _MISSHAPEN:
            self._misread = True

    def _fits(self, size: int) -> bool:
        self._room -= size
        return self._room >= 0

    def _add_text(self, piece: str) -> None:
        if self._fits(len(piece)):
            self._text.write(piece)

    def _open_call(self, call_id: str | None, position: int, name: str | None) -> PartialCall | None:
        """None once the room is used up."""
        call = PartialCall(str(call_id or ""), int(position), str(name or ""))
        if not self._fits(_ROOM_PER_CALL + len(call.id) + len(call.name)):
            return None
        self._calls.append(call)
        return call

    def _add_arguments(self, call: PartialCall | None, piece: Any) -> None:
        if call and piece:
            text = piece if isinstance(piece, str) else jsontext.dump(piece)
            if self._fits(len(text)):
                call.arguments.write(text)

    def _add_answer(self, answer: Answer) -> None:
        self._add_text(answer.text)
        for position, made in enumerate(answer.tool_calls):
            call = self._open_call(made["id"], position, made["function"]["name"])
            self._add_arguments(call, made["function"]["arguments"])

    def _note(self, reply: dict[str, Any], prompt_fields: tuple[str, ...], completion_field: str) -> None:
        """The model and the usage, where `reply` has them."""
        if reply.get("model") and isinstance(reply["model"], str):
            self.model = reply["model"]
        if isinstance(usage := reply.get("usage"), dict):
            if counts := [usage[name] for name in prompt_fields if _is_count(usage.get(name))]:
                self.prompt_tokens = max(sum(counts), self.prompt_tokens or 0)
            if _is_count(usage.get(completion_field)):
                self.completion_tokens = usage[completion_field]


def _is_count(value: Any) -> bool:
    return type(value) is int and 0 <= value < 2**28


def _joined(pieces: StringIO) -> str:
    """The two halves of an escaped emoji can come in different events."""
    text = pieces.getvalue()
    return text if text.isascii() else text.encode("utf-16", "surrogatepass").decode("utf-16", "surrogatepass")
