"""Runs all the rules, and the operator's own patterns, over one plain text."""

import re
from bisect import bisect_left
from collections.abc import Mapping, Sequence
from itertools import groupby
from typing import Any, NamedTuple

import re2

from tuneloop.base.errors import Invalid
from tuneloop.base.settings import RedactionSettings
from tuneloop.prompts.templates import MARK
from tuneloop.redaction import births, email_ip, fields, forms, id_numbers, keys, names, passwords, phones, streets
from tuneloop.redaction.rules import OPTIONS, Span, pattern_set

# Where two rules want the same text, the earlier one wins.
_RULES = [*keys.RULES, *passwords.RULES, *email_ip.RULES, *id_numbers.RULES, *births.RULES, *phones.RULES]
# These read what the others have left, once.
_LAST_RULES = [*forms.TABLE_RULES, *streets.RULES, *names.RULES, *forms.NAME_RULES]
# Taking a value out can leave its neighbour standing alone, so its line is read again until nothing more is found.
_MAX_PASSES = 4
_BARE_NAME, _PERSON, _THING = range(3)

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
_UNMASKED = re.compile(rb"[^\0]+")
_MARK = re.compile(MARK.pattern.encode())


class Finding(NamedTuple):
    """A value at `text[start:end]`. `value` is None for a mark that was there already."""

    start: int
    end: int
    kind: str
    value: str | None


class Scanner:
    """Finds the values to redact, with the rules that the settings leave on."""

    def __init__(self, settings: RedactionSettings) -> None:
        self._off = frozenset(settings.off)
        self._custom = [(kind, _custom_pattern(kind, pattern)) for kind, pattern in settings.patterns.items()]
        rules = [rule for rule in _RULES + _LAST_RULES if rule.kind not in self._off]
        self._rules = [(rule, re2.compile(rule.pattern, OPTIONS)) for rule in rules]
        self._first_of_last = sum(rule.kind not in self._off for rule in _RULES)
        triggers = [*(rule.trigger or rule.pattern for rule in rules), r"\[redacted:"]
        self._other_forms, self._escapes = len(triggers), len(triggers) + 1
        triggers += _HAS_OTHER_FORMS, _PERCENT_ESCAPE.pattern.decode()
        self._triggers = pattern_set(triggers)
        self._in_json = pattern_set(
            [fields.BARE_NAME_JSON, fields.PERSON_JSON, fields.THING_JSON, *fields.SUSPECT_JSON]
        )

    def may_find(self, json_text: str) -> bool:
        """A quick test: False if no string, key or number of this JSON text needs scanning."""
        data = json_text.encode()
        if self._custom or self._triggers.Match(data):
            return True
        keys = set(self._in_json.Match(data) or ())
        return max(keys, default=0) > _THING or (_BARE_NAME in keys and (_PERSON in keys or _THING not in keys))

    def find(self, text: str, label: str) -> list[Finding]:
        """The values and marks of a storable text, in order. `label` is the key that the text stands under."""
        data, heading = text.encode(), b""
        if label:
            field = fields.read(label[-fields.MAX_LABEL :])
            if field.may_be_secret and "key" not in self._off and passwords.is_named_secret(field.words, text):
                if not MARK.search(text):
                    return [Finding(0, len(text), "key", text)]
            elif field.kind and field.kind not in self._off and field.holds(text):
                return [Finding(0, len(text), field.kind, text)]
            heading = f"{field.words}: ".encode() if field.words else b""
            data = heading + data
        triggered = self._triggers.Match(data) or []
        if not triggered and not self._custom:
            return []
        if self._other_forms in triggered:
            data = heading + _OTHER_FORM.sub(lambda form: form[0].translate(_PLAIN_FORMS), text).encode()
            triggered = self._triggers.Match(data) or []
        masked = _MaskedText(data, len(heading))
        self._scan_custom(masked)
        self._scan(masked, [index for index in triggered if index < self._first_of_last])
        done = masked.marks
        for _ in range(_MAX_PASSES):
            if self._escapes in triggered:
                self._scan_unescaped(masked)
            if len(masked.taken) == done:
                break
            newest, done = masked.taken[done:], len(masked.taken)
            self._scan_custom(masked)
            self._scan_lines(masked, newest, self._first_of_last)
        self._scan(masked, [index for index in triggered if self._first_of_last <= index < len(self._rules)])
        return masked.found()

    def _scan_custom(self, masked: "_MaskedText") -> None:
        offset = masked.offset
        for kind, pattern in self._custom:
            matches = pattern.finditer(masked.data[offset:])
            masked.take(kind, [(offset + match.start(), offset + match.end()) for match in matches])

    def _scan(self, masked: "_MaskedText", rules: list[int], lines: Mapping[int, list[Span]] | None = None) -> None:
        """Runs `rules`, given by index, over the whole text or over each rule's `lines`."""
        for index in sorted(rules):
            rule, pattern = self._rules[index]
            data = masked.data
            spans: list[Span] = []
            for start, end in lines[index] if lines else [(0, len(data))]:
                for match in pattern.finditer(data, start, end):
                    # An address has several parts that give it away.
                    if not spans or match.end() > spans[-1][1]:
                        spans += rule.confirm(data, match)
            if spans:
                masked.take(rule.kind, spans)

    def _scan_lines(self, masked: "_MaskedText", places: Sequence[tuple[Any, ...]], rules: int) -> None:
        """Runs the first `rules` rules over the lines that hold `places`, each of which starts with a span."""
        lines: dict[int, list[Span]] = {}
        data, last = masked.data, 0
        for start, end, *_ in sorted(places):
            if end > last:
                first = data.rfind(b"\n", last, start) + 1 or last
                last = data.find(b"\n", end) + 1 or len(data)
                for index in self._triggers.Match(data[first:last]) or ():
                    if index < rules:
                        lines.setdefault(index, []).append((first, last))
        self._scan(masked, list(lines), lines)

    def _scan_unescaped(self, masked: "_MaskedText") -> None:
        """Scans the text with its percent escapes decoded, and maps what it finds back."""
        places, shifts = [], [0]  # Where each escape is once decoded, and how many bytes those before it have lost.

        def decode(escape: re.Match[bytes]) -> bytes:
            places.append(escape.start() - shifts[-1])
            shifts.append(shifts[-1] + len(escape[0]) - 1)
            return bytes([int(escape[1], 16)])

        def escaped(place: int) -> int:
            return place + shifts[bisect_left(places, place)]

        plain = _MaskedText(_PERCENT_ESCAPE.sub(decode, masked.data), masked.offset)
        self._scan_custom(plain)
        self._scan_lines(plain, [(place, place + 1) for place in places], len(self._rules))
        for kind, taken in groupby(plain.taken[plain.marks :], key=lambda span: span[2]):
            masked.take(kind, [(escaped(start), escaped(end)) for start, end, *_ in taken])


class _MaskedText:
    """A text as the rules see it: `offset` bytes of its key, then the text with NUL bytes over each finding."""

    def __init__(self, data: bytes, offset: int) -> None:
        self._original = data
        self.offset = offset
        self.taken = [(*mark.span(), mark[1].decode(), False) for mark in _MARK.finditer(data)] if b"[r" in data else []
        self.marks = len(self.taken)
        self.data = _MARK.sub(lambda mark: bytes(len(mark[0])), data) if self.taken else data

    def take(self, kind: str, spans: list[Span]) -> None:
        data = bytearray(self.data)
        for start, end in spans:
            parts = [(start, end)]
            if not self.offset <= start < end or data.find(0, start, end) >= 0:
                parts = [part.span() for part in _UNMASKED.finditer(data, max(start, self.offset), end)]
            for first, last in parts:
                data[first:last] = bytes(last - first)
                self.taken.append((first, last, kind, True))
        self.data = bytes(data)

    def found(self) -> list[Finding]:
        found, byte, character = [], self.offset, 0
        for start, end, kind, is_new in sorted(self.taken):
            value = self._original[start:end].decode()
            first = character + len(self._original[byte:start].decode())
            byte, character = end, first + len(value)
            found.append(Finding(first, character, kind, value if is_new else None))
        return found


def _custom_pattern(kind: str, pattern: str) -> "re2._Regexp":
    advice = "Correct it in the settings; the syntax is RE2's, which has no lookaround or backreferences."
    if re.search(r"(?<!\\)(?:\\\\)*\\C", pattern):
        raise Invalid(rf"redaction.patterns.{kind} uses \C, which can match half a character. Use a dot instead.")
    try:
        return re2.compile(pattern.translate({code: rf"\x{ord(to):02x}" for code, to in _PLAIN_FORMS.items()}), OPTIONS)
    except re2.error as error:
        reason = error.args[0].decode(errors="replace")
        raise Invalid(f"redaction.patterns.{kind} is not a valid pattern ({reason}). {advice}") from None
