"""Server-sent events, read from bytes that may be split anywhere, and written."""

import codecs
import json
from typing import Any, NamedTuple


class Event(NamedTuple):
    """One server-sent event, or a comment between events."""

    raw: bytes  # As it was sent.
    data: bytes  # Empty for comments and blank lines.


class EventReader:
    """An incremental parser, which also keeps each event's raw bytes so that they can be relayed unchanged."""

    def __init__(self) -> None:
        self._held = bytearray()
        self._line_start = 0
        self._data: list[bytearray] = []
        self._after_cr = False

    @property
    def held_bytes(self) -> int:
        return len(self._held)

    def feed(self, chunk: bytes) -> list[Event]:
        """The events that `chunk` completes."""
        events = []
        # Bytes split at CR and LF alone, where text would also split at U+2028.
        for piece in chunk.splitlines(keepends=True):
            rest_of_crlf = self._after_cr and piece == b"\n"
            self._after_cr = piece.endswith(b"\r")
            self._held += piece
            if not piece.endswith((b"\n", b"\r")):
                continue
            first_line = self._line_start == 0
            line = self._end_line()
            # A comment between events keeps a connection alive, so it does not wait for a blank line.
            if (first_line and (not line or line.startswith(b":"))) or not (line or rest_of_crlf):
                events.append(self._take())
        return events

    def rest(self) -> Event:
        """What came after the last whole event."""
        self._end_line()
        return self._take()

    def _end_line(self) -> bytearray:
        line = self._held[self._line_start :].rstrip(b"\r\n").removeprefix(codecs.BOM_UTF8)
        self._line_start = len(self._held)
        if line.startswith(b"data:"):
            self._data.append(line[5:])
        return line

    def _take(self) -> Event:
        event = Event(bytes(self._held), b"\n".join(self._data).strip())
        self._held, self._line_start, self._data = bytearray(), 0, []
        return event


def encode(value: Any) -> bytes:
    # ASCII, since some readers split lines at U+2028, and since a lone surrogate has no UTF-8.
    return json.dumps(value, separators=(",", ":")).encode()


def unnamed(fields: dict[str, Any]) -> bytes:
    return b"data: %s\n\n" % encode(fields)


def named(kind: str, **fields: Any) -> bytes:
    """An event with an `event:` line, whose data repeats the name as its `type`."""
    return b"event: %s\n%s" % (kind.encode(), unnamed({"type": kind} | fields))
