"""Replaces secrets and personal details with marks, in everything that a sample holds."""

import hashlib
import marshal
import re
from dataclasses import dataclass
from functools import lru_cache
from typing import Any, Generic, TypeVar

from tuneloop.conversation import Answer, Prompt
from tuneloop.redaction import marks
from tuneloop.redaction.scanner import Scanner
from tuneloop.redaction.walk import Walk
from tuneloop.settings import RedactionSettings

T = TypeVar("T")

_MAX_KNOWN_CLEAN = 4096
# The last version of the format whose bytes depend on the value alone, and not on which objects are shared.
_MARSHAL_VERSION = 2
_MAX_NAMES = 1024
# In a name, the word before a colon, a date or a version says nothing about it: ft:gpt-4o:acme:token:9a8bC7dE.
_NAME_JOINT = re.compile(r"(:|(?<=[A-Za-z])[-_](?:20\d\d-?[01]\d-?[0-3]\d|\d(?:\.\d+){3})(?![-.]?\d))")


@dataclass(frozen=True)
class Redacted(Generic[T]):
    """`marks` has an entry for each mark in `value`. `counts` says how many values of each kind were just taken."""

    value: T
    marks: list[str]
    counts: dict[str, int]


class Redactor:
    """Its results are storable. `salt` is the sample's ID. One instance can serve many threads."""

    def __init__(self, settings: RedactionSettings) -> None:
        self._scanner = Scanner(settings)
        self._known_clean: set[bytes] = set()
        self.name = lru_cache(_MAX_NAMES)(self._name)

    def prompt(self, prompt: Prompt, salt: str) -> Redacted[Prompt]:
        walk = _Redaction(self._scanner, self._known_clean, salt)
        return Redacted(walk.prompt(prompt), walk.marks, walk.counts)

    def answer(self, answer: Answer, salt: str) -> Redacted[Answer]:
        walk = _Redaction(self._scanner, self._known_clean, salt)
        return Redacted(walk.answer(answer), walk.marks, walk.counts)

    def json(self, value: Any) -> Redacted[Any]:
        """For what is never trained on, such as metadata and reasons, and so needs no `marks`."""
        walk = _Redaction(self._scanner, self._known_clean, "")
        return Redacted(walk.value(value), [], walk.counts)

    def _name(self, name: str) -> Redacted[str]:
        """For a model or a tag. The same few come with every call."""
        walk = _Redaction(self._scanner, self._known_clean, "")
        parts = [name] if "://" in name else _NAME_JOINT.split(name)
        parts[::2] = map(walk.value, parts[::2])
        return Redacted("".join(parts), [], walk.counts)


class _Redaction(Walk):
    def __init__(self, scanner: Scanner, known_clean: set[bytes], salt: str) -> None:
        self._scanner = scanner
        self._known_clean = known_clean
        self._salt = salt
        self.marks: list[str] = []
        self.counts: dict[str, int] = {}

    def rewrite(self, text: str, label: str) -> str:
        pieces: list[str] = []
        done = 0
        for start, end, kind, value in self._scanner.find(text, label):
            pieces += text[done:start], marks.mark(kind)
            done = end
            self.marks.append(marks.entry(kind, value, self._salt))
            if value is not None:
                self.counts[kind] = self.counts.get(kind, 0) + 1
        return "".join(pieces) + text[done:]

    def may_change(self, json_text: str) -> bool:
        return self._scanner.may_find(json_text)

    def recurring(self, value: Any) -> Any:
        """What is found clean is remembered, by its digest."""
        digest = hashlib.sha256(marshal.dumps(value, _MARSHAL_VERSION)).digest()
        if digest in self._known_clean:
            return value
        marks_before = len(self.marks)
        redacted = self.value(value)
        if len(self.marks) == marks_before and redacted == value:
            if len(self._known_clean) >= _MAX_KNOWN_CLEAN:
                self._known_clean.clear()
            self._known_clean.add(digest)
        return redacted
