"""Replaces secrets and personal details with marks, in everything that a sample holds."""

import hashlib
import marshal
import re
from collections.abc import Callable, Collection
from dataclasses import dataclass
from functools import lru_cache, partial
from typing import Any, Generic, TypeVar

from tuneloop.base.settings import RedactionSettings
from tuneloop.prompts.conversation import Answer, Prompt
from tuneloop.prompts.templates import MARK
from tuneloop.redaction import fields, marks, mentions
from tuneloop.redaction.mentions import Mentions
from tuneloop.redaction.scanner import Finding, Scanner
from tuneloop.redaction.visitor import TextVisitor

T = TypeVar("T")

_MAX_KNOWN_CLEAN = 4096
# The last version of the format whose bytes depend on the value alone, and not on which objects are shared.
_MARSHAL_VERSION = 2
_MAX_NAMES = 1024
# In a name, the word before a colon, a date or a version says nothing about it: ft:gpt-4o:acme:token:9a8bC7dE.
_NAME_JOINT = re.compile(r"(:|(?<=[A-Za-z])[-_](?:20\d\d-?[01]\d-?[0-3]\d|\d(?:\.\d+){3})(?![-.]?\d))")


@dataclass(slots=True)
class Redacted(Generic[T]):
    """`marks` has an entry for each mark in `value`. `counts` says how many values of each kind were replaced."""

    value: T
    marks: list[str]
    counts: dict[str, int]


class Redactor:
    """Redacts prompts, answers and JSON into storable form. It is thread-safe. `salt` is the sample's ID."""

    def __init__(self, settings: RedactionSettings) -> None:
        self._scanner = Scanner(settings)
        self._known_clean: set[bytes] = set()
        self.name = lru_cache(_MAX_NAMES)(self._name)

    def redact_sample(
        self,
        work: Callable[["SampleRedactor"], T],
        salt: str = "",
        secret: bytes = b"",
        earlier_digests: Collection[str] = (),
    ) -> T:
        """Runs `work`, which redacts parts of one sample, so that a name which one part gives goes from all of them.

        It runs again if a name turns up after a part that holds it. Marks that are stored need the installation's
        `secret`. `earlier_digests` is what the sample gave away earlier.
        """
        visitor = _RedactingVisitor(self._scanner, self._known_clean, salt, secret, earlier_digests)
        result = work(SampleRedactor(visitor))
        return work(SampleRedactor(visitor)) if visitor.missed_a_mention() else result

    def prompt(self, prompt: Prompt, salt: str) -> Redacted[Prompt]:
        return self.redact_sample(lambda sample: sample.prompt(prompt), salt)

    def answer(self, answer: Answer, salt: str) -> Redacted[Answer]:
        return self.redact_sample(lambda sample: sample.answer(answer), salt)

    def json(self, value: Any) -> Redacted[Any]:
        """For what is never trained on, such as metadata and reasons, and so needs no `marks`."""
        redacted = self.redact_sample(lambda sample: sample.json(value))
        return Redacted(redacted.value, [], redacted.counts)

    def _name(self, name: str) -> Redacted[str]:
        """Redacts the name of a model or a tag. `name` caches this, as the same few come with every call."""
        parts = [name] if "://" in name else _NAME_JOINT.split(name)
        redacted = self.json(parts[::2])
        parts[::2] = redacted.value
        return Redacted("".join(parts), [], redacted.counts)


class SampleRedactor:
    """Redacts the parts of one sample. Get one from `Redactor.redact_sample`."""

    def __init__(self, visitor: "_RedactingVisitor") -> None:
        self._visitor = visitor

    def prompt(self, prompt: Prompt) -> Redacted[Prompt]:
        return self._visitor.redacted(_RedactingVisitor.prompt, prompt)

    def answer(self, answer: Answer) -> Redacted[Answer]:
        return self._visitor.redacted(_RedactingVisitor.answer, answer)

    def json(self, value: Any) -> Redacted[Any]:
        return self._visitor.redacted(_RedactingVisitor.value, value)

    def entry(self, kind: str, value: str) -> str:
        return marks.entry(kind, value, self._visitor.salt, self._visitor.secret)

    def mention_digests(self) -> list[str]:
        """Keyed digests of the names and numbers so far, by which feedback that repeats one is redacted later."""
        return self._visitor.mentions.digests() if self._visitor.mentions else []


class _RedactingVisitor(TextVisitor):
    def __init__(
        self, scanner: Scanner, known_clean: set[bytes], salt: str, secret: bytes, earlier_digests: Collection[str]
    ) -> None:
        self._scanner = scanner
        self._known_clean = known_clean
        self.secret = secret
        self.salt = salt
        self.marks: list[str] = []
        self.counts: dict[str, int] = {}
        self.mentions = Mentions(partial(marks.keyed, secret, salt), earlier_digests) if earlier_digests else None
        # What has been let through, and how much of it came before the newest name.
        self._unredacted: list[Any] = []
        self._unredacted_before_name = 0

    def redacted(self, visit: Callable[["_RedactingVisitor", T], T], part: T) -> Redacted[T]:
        self.marks, self.counts = [], {}
        return Redacted(visit(self, part), self.marks, self.counts)

    def missed_a_mention(self) -> bool:
        """Whether text that was already let through holds a name or number that was found later."""
        if not (self._unredacted_before_name and self.mentions):
            return False
        return self.mentions.occur_in("\n".join(map(_as_text, self._unredacted[: self._unredacted_before_name])))

    def rewrite(self, text: str, label: str) -> str:
        found = self._scanner.find(text, label)
        if not found and not self.mentions:
            self._unredacted.append(text)
            return text
        for _, _, kind, value in found:
            if kind in mentions.KINDS and value is not None:
                self._learn(kind, value)
        pieces: list[str] = []
        done = 0
        for start, end, kind, value in self._with_mentions(text, found, self.mentions) if self.mentions else found:
            pieces += text[done:start], marks.mark(kind)
            done = end
            self.marks.append(marks.entry(kind, value, self.salt, self.secret))
            if value is not None:
                self.counts[kind] = self.counts.get(kind, 0) + 1
        pieces.append(text[done:])
        self._unredacted += pieces[::2]
        return "".join(pieces)

    def rewrite_number(self, spelling: str, label: str) -> str:
        rewritten = self.rewrite(spelling, label)
        if MARK.fullmatch(rewritten):
            self.marks[-1] += marks.NUMBER
        return rewritten

    def _learn(self, kind: str, value: str) -> None:
        if not self.mentions:
            self.mentions = Mentions(partial(marks.keyed, self.secret, self.salt), ())
        if self.mentions.learn(kind, value):
            self._unredacted_before_name = len(self._unredacted)

    def _with_mentions(self, text: str, found: list[Finding], known: Mentions) -> list[Finding]:
        """Adds to `found` the repeats, in the rest of the text, of values that are already known."""
        rest: list[str] = []
        done = 0
        for start, end, _, _ in found:
            rest += text[done:start], "\0" * (end - start)
            done = end
        again = known.find("".join(rest) + text[done:], in_code=self.in_code)
        return (
            sorted(found + [Finding(start, end, kind, text[start:end]) for start, end, kind in again])
            if again
            else found
        )

    def may_change(self, json_text: str) -> bool:
        if self._scanner.may_find(json_text) or (self.mentions and self.mentions.occur_in(json_text)):
            return True
        self._unredacted.append(json_text)
        return False

    def label_of_name(self, above: str, beside: str) -> str:
        return fields.label_of_name(above, beside)

    def asked_for(self, question: str) -> str:
        return fields.asked_for(question)

    def recurring(self, value: Any) -> Any:
        """Caches the digests of values that need no redaction."""
        digest = hashlib.sha256(marshal.dumps(value, _MARSHAL_VERSION)).digest()
        if digest in self._known_clean and not (self.mentions and self.mentions.occur_in(_as_text(value))):
            self._unredacted.append(value)
            return value
        marks_before = len(self.marks)
        redacted = super().recurring(value)
        if len(self.marks) == marks_before and redacted == value:
            if len(self._known_clean) >= _MAX_KNOWN_CLEAN:
                self._known_clean.clear()
            self._known_clean.add(digest)
        return redacted


def _as_text(value: Any) -> str:
    """Marshalled text is many times as fast to make as JSON. The bytes between its strings may look like letters."""
    return value if isinstance(value, str) else marshal.dumps(value, _MARSHAL_VERSION).decode(errors="replace")
