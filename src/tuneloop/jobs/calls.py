"""The calls that a scan reads, from files or from stored samples."""

from collections.abc import Callable, Iterable
from dataclasses import dataclass

from tuneloop.importing.logs.call import CallFacts
from tuneloop.prompts.conversation import Answer, Prompt


@dataclass(frozen=True, slots=True)
class Call:
    """One call to a paid model. From a file, its text is not redacted."""

    prompt: Prompt
    answer: Answer  # Empty where it is broken.
    facts: CallFacts
    imported: bool = True  # Logs may have left its tools and schema out.
    sample_id: str | None = None


# Gives the same calls in the same order each time, so that a scan can go over them again without holding them.
# That order stands for their order in time only where they have no `called_at`.
Calls = Callable[[], Iterable[Call]]
