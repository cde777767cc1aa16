"""Whether an old sample had the same redacted values as a new one, as far as its marks can tell."""

import math
from collections.abc import Sequence
from dataclasses import dataclass

from tuneloop.prompts.conversation import Answer, Prompt
from tuneloop.providers.formats.reasoning import without_reasoning
from tuneloop.redaction.schema_0001 import marks
from tuneloop.redaction.schema_0001.redaction import Redaction
from tuneloop.redaction.schema_0001.scanner import Found
from tuneloop.samples.records import Sample

# What the default settings took. The other kinds were an operator's own.
_KINDS = {"key", "email", "phone", "card", "iban", "ssn", "ip"}


@dataclass(frozen=True)
class OldValues:
    """Each is a mark's entry, or the value itself where the settings left it in the text."""

    sample_id: str
    values: list[tuple[str | None, str | None]]

    @staticmethod
    def of(sample: Sample) -> "OldValues":
        entries = iter([*sample.prompt_marks, *sample.answer_marks])
        found = _found_in(sample.prompt, sample.answer)
        values = [(one.kind, None if one.value else next(entries, one.kind), one.value) for one in found]
        return OldValues(sample.id, [(entry, value) for kind, entry, value in values if kind in _KINDS])

    @property
    def chance(self) -> float:
        """That other values agree with these too, since an entry has only a few bits."""
        if any(value for _, value in self.values):
            return 0
        return math.prod(16.0 ** -len(entry.partition(":")[2]) for entry, _ in set(self.values) if entry)

    def agree_with(self, found: Sequence[Found]) -> bool:
        return all(
            value == one.value if value else entry == marks.entry(one.kind, one.value, self.sample_id)
            for (entry, value), one in zip(self.values, found, strict=False)
        )


def of_new(prompt: Prompt, answer: Answer) -> list[Found]:
    return [one for one in _found_in(prompt, without_reasoning(answer)) if one.kind in _KINDS]


def entries(found: Sequence[Found], sample_id: str) -> list[str]:
    """The marks that the sample would have, if these were its values."""
    return [marks.entry(one.kind, one.value, sample_id) for one in found]


def _found_in(prompt: Prompt, answer: Answer) -> list[Found]:
    redaction = Redaction()
    redaction.prompt(prompt)
    redaction.answer(answer)
    return redaction.found
