"""Finds the values in one plain text."""

import re
from bisect import bisect_left
from collections.abc import Iterable
from itertools import groupby
from typing import NamedTuple

import re2

from tuneloop.base.errors import Invalid
from tuneloop.base.settings import RedactionSettings
from tuneloop.redaction.schema_0001 import accounts, addresses, keys, passwords, phones
from tuneloop.redaction.schema_0001.marks import MARK
from tuneloop.redaction.schema_0001.rules import OPTIONS, Span, words_of

# Where two rules want the same text, the earlier one has it.
_RULES = [*keys.RULES, *passwords.RULES, *addresses.RULES, *accounts.RULES, *phones.RULES]
# Taking a value out can leave its neighbour standing alone, so a text is read again until nothing more is found.
_MAX_READINGS = 4
_MAX_LABEL = 64

# Rules know only ASCII digits and separators. Each other form is one character too, so positions stay the same.
_ZEROS = "０٠۰०০๐"
_PLAIN_FORMS = {ord(zero) + digit: str(digit) for zero in _ZEROS for digit in range(10)} | {
    ord(form): plain
    for form, plain in zip("\u00a0\u2007\u2009\u202f\u3000‐‑‒–−－＠＋．", "     ------@+.", strict=True)
}
_HAS_OTHER_FORMS = "[{}]".format("".join(map(chr, _PLAIN_FORMS)))
_OTHER_FORM = re.compile(_HAS_OTHER_FORMS)
# A printable ASCII character as a URL writes it, also where one URL stands inside another.
_PERCENT_ESCAPE = re.compile(rb"%(?:25)?([2-7][0-9A-Fa-f])")
_UNTAKEN = re.compile(rb"[^\0]+")
_MARK = re.compile(MARK.pattern.encode())
_NOT_WORD = re.compile(r"[\W\d]+")


class Found(NamedTuple):
    """A value at `text[start:end]`. `value` is None for a mark that was there already."""

    start: int
    end: int
    kind: str
    value: str | None


class Scanner:
    def __init__(self, settings: RedactionSettings) -> None:
        self._finds_keys = "key" not in settings.off
        self._own = [(kind, _own_pattern(kind, pattern)) for kind, pattern in settings.patterns.items()]
        self._rules = [(rule, re2.compile(rule.pattern, OPTIONS)) for rule in _RULES if rule.kind not in settings.off]
        self._triggers = re2.Set.SearchSet(OPTIONS)
        for rule, _ in self._rules:
            self._triggers.Add(rule.trigger or rule.pattern)
        self._triggers.Add(r"\[redacted:")
        self._other_forms = self._triggers.Add(_HAS_OTHER_FORMS)
        self._escapes = self._triggers.Add(_PERCENT_ESCAPE.pattern.decode())
        self._triggers.Compile()
        # A key can be far from its value in JSON text, so there any long number or name of a secret is worth a look.
        self._labelled = re2.compile(rf'(?i)\d(?:[ ./()-]{{0,3}}\d){{5}}|(?:{passwords.NAMES})s?"', OPTIONS)

    def may_find(self, json_text: str) -> bool:
        data = json_text.encode()
        return bool(self._own or self._triggers.Match(data) or self._labelled.search(data))

    def find(self, text: str, label: str) -> list[Found]:
        """The values and marks of a storable text, in order. `label` is the key that the text stands under."""
        if label:
            label = _NOT_WORD.sub(" ", words_of(MARK.sub("", label[-_MAX_LABEL:]))).strip()
            if self._finds_keys and passwords.is_named_secret(label, text) and not MARK.search(text):
                return [Found(0, len(text), "key", text)]
        heading = f"{label}: ".encode() if label else b""
        data = heading + text.encode()
        triggered = self._triggers.Match(data) or []
        if not triggered and not self._own:
            return []
        if self._other_forms in triggered:
            data = heading + _OTHER_FORM.sub(lambda form: form[0].translate(_PLAIN_FORMS), text).encode()
            triggered = self._triggers.Match(data) or []
        reading = _Reading(data, len(heading))
        for _ in range(_MAX_READINGS):
            taken = len(reading.taken)
            self._read(reading, triggered)
            if self._escapes in triggered:
                self._read_unescaped(reading)
            if len(reading.taken) == taken:
                break
            triggered = self._triggers.Match(reading.data) or []
        return reading.found()

    def _read(self, reading: "_Reading", triggered: list[int]) -> None:
        offset = reading.offset
        for kind, pattern in self._own:
            matches = pattern.finditer(reading.data[offset:])
            reading.take(kind, ((offset + match.start(), offset + match.end()) for match in matches))
        for rule, pattern in (self._rules[index] for index in sorted(triggered) if index < len(self._rules)):
            data = reading.data
            reading.take(rule.kind, (span for match in pattern.finditer(data) for span in rule.confirm(data, match)))

    def _read_unescaped(self, reading: "_Reading") -> None:
        places, shifts = [], [0]  # Where each escape is once decoded, and how many bytes those before it have lost.

        def decode(escape: re.Match[bytes]) -> bytes:
            places.append(escape.start() - shifts[-1])
            shifts.append(shifts[-1] + len(escape[0]) - 1)
            return bytes([int(escape[1], 16)])

        def escaped(place: int) -> int:
            return place + shifts[bisect_left(places, place)]

        plain = _Reading(_PERCENT_ESCAPE.sub(decode, reading.data), reading.offset)
        known = len(plain.taken)
        self._read(plain, self._triggers.Match(plain.data) or [])
        for kind, taken in groupby(plain.taken[known:], key=lambda one: one[2]):
            reading.take(kind, ((escaped(start), escaped(end)) for start, end, *_ in taken))


class _Reading:
    """A text as the rules see it, after `offset` bytes of heading, with NUL bytes over all that has been taken."""

    def __init__(self, data: bytes, offset: int) -> None:
        self._original = data
        self.offset = offset
        self.taken = [(*mark.span(), mark[1].decode(), False) for mark in _MARK.finditer(data)]
        self.data = _MARK.sub(lambda mark: bytes(len(mark[0])), data) if self.taken else data

    def take(self, kind: str, spans: Iterable[Span]) -> None:
        if not (spans := list(spans)):
            return
        masked = bytearray(self.data)
        for start, end in spans:
            for first, last in [part.span() for part in _UNTAKEN.finditer(masked, max(start, self.offset), end)]:
                masked[first:last] = bytes(last - first)
                self.taken.append((first, last, kind, True))
        self.data = bytes(masked)

    def found(self) -> list[Found]:
        found, byte, character = [], self.offset, 0
        for start, end, kind, is_new in sorted(self.taken):
            value = self._original[start:end].decode()
            first = character + len(self._original[byte:start].decode())
            byte, character = end, first + len(value)
            found.append(Found(first, character, kind, value if is_new else None))
        return found


def _own_pattern(kind: str, pattern: str) -> "re2._Regexp":
    advice = "Correct it in the settings; the syntax is RE2's, which has no lookaround or backreferences."
    if re.search(r"(?<!\\)(?:\\\\)*\\C", pattern):
        raise Invalid(rf"redaction.patterns.{kind} uses \C, which can match half a character. Use a dot instead.")
    try:
        return re2.compile(pattern.translate({code: rf"\x{ord(to):02x}" for code, to in _PLAIN_FORMS.items()}), OPTIONS)
    except re2.error as error:
        reason = error.args[0].decode(errors="replace")
        raise Invalid(f"redaction.patterns.{kind} is not a valid pattern ({reason}). {advice}") from None
