"""As much of an answer as can be compared without a model, and the prose that is left over for one.

A fault names fields and tools but quotes no value: the report has both answers beside it.
"""

import re
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import Any

from tuneloop import jsontext
from tuneloop.errors import Invalid
from tuneloop.evaluation.judges import tricks
from tuneloop.evaluation.judges.labels import is_label
from tuneloop.evaluation.judges.quantities import Quantity, read_quantity, stated_quantity
from tuneloop.evaluation.judges.scores import Case
from tuneloop.evaluation.judges.text import normalised
from tuneloop.prompts.conversation import Answer, Prompt, ToolCall

_FENCE = re.compile(r"```(?:json)?(.*)```", re.DOTALL | re.IGNORECASE)
_CODE = re.compile(r"[={}<>|`\\]|\w_\w|\w\(|^SELECT ")
_PROSE_WORDS, _PROSE_WORDS_OF_SENTENCE = 5, 3


@dataclass(frozen=True)
class Prose:
    right: str
    given: str
    field: str | None = None  # None for the whole answer.


@dataclass(frozen=True)
class Match:
    """With neither a fault nor prose, the answer is right."""

    fault: str | None = None
    prose: tuple[Prose, ...] = ()
    wordy: bool = False  # The right answer is a bare number, and this gives it in a sentence.

    @property
    def is_exact(self) -> bool:
        return self.fault is None and not self.prose


def match_case(case: Case, answer: Answer, labels: frozenset[str] | None) -> list[Match]:
    """One exact match if there is one; else every match that prose may yet decide; else the first fault.

    With None for `labels` nothing counts as prose. The list is empty only if there is no right answer.
    """
    matches = [_match(case.prompt, right, answer, labels) for right in case.right_answers if right]
    exact = sorted((match for match in matches if match.is_exact), key=lambda match: match.wordy)
    return exact[:1] or [match for match in matches if match.prose] or matches[:1]


def _match(prompt: Prompt, right: Answer, given: Answer, labels: frozenset[str] | None) -> Match:
    def is_prose(text: str) -> bool:
        return labels is not None and not is_label(text, labels) and _is_prose_field(text, prompt)

    if not given:
        return Match("The answer is empty.")
    if right.tool_calls:
        return _match_calls(right.tool_calls, given.tool_calls, is_prose)
    if given.tool_calls:
        return Match("It calls a tool, and the right answer calls none.")
    if (right_json := _read_json(right.text)) is not None:
        if (given_json := _read_json(given.text)) is None:
            return Match("The right answer is JSON, and this is not.")
        return _joined(_match_values(right_json, given_json, "", is_prose))
    return _match_text(prompt.question, right.text, given.text, labels)


def _match_text(question: str, right: str, given: str, labels: frozenset[str] | None) -> Match:
    if normalised(right) == normalised(given):
        return Match()
    if labels is not None and is_label(right, labels) and not read_quantity(right):
        return Match("It is not the right label.")
    if number := read_quantity(right):
        if given_number := read_quantity(given):
            return Match(None if number.matches(given_number) else "The number or its unit differs.")
        if number.is_plain and labels is not None and not is_label(right, labels):
            return _match_stated(question, number, right, given)
        if number.is_plain:
            return Match("The right answer is a number, and this is not.")
    return Match("The text differs.") if labels is None else Match(prose=(Prose(right, given),))


def _match_stated(question: str, number: Quantity, right: str, given: str) -> Match:
    stated = stated_quantity(given, question)
    if not stated or not number.matches(stated) or tricks.denies(question, right, given) or tricks.hedges(right, given):
        return Match("It does not give the right number.")
    return Match(wordy=True)


def _match_calls(right: list[ToolCall], given: list[ToolCall], is_prose: Callable[[str], bool]) -> Match:
    if not given:
        return Match(f"It calls no tool, and the right answer calls {right[0]['function']['name']}.")
    if len(right) != len(given):
        return Match(f"The number of tool calls is {len(given)}, not {len(right)}.")
    wanted, made = [_read_call(call) for call in right], [_read_call(call) for call in given]
    pairings = [
        (_joined(_match_values(arguments, given_arguments, name, is_prose)), i, j)
        for i, (name, arguments) in enumerate(wanted)
        for j, (given_name, given_arguments) in enumerate(made)
        if name == given_name
    ]
    # Calls may come in any order, so the closest are paired first.
    paired: dict[int, Match] = {}
    taken: set[int] = set()
    for match, i, j in sorted(pairings, key=lambda pairing: _distance(pairing[0])):
        if i not in paired and j not in taken:
            paired[i] = match
            taken.add(j)
    return _joined(paired.get(i) or Match(f"A call of {name} is missing.") for i, (name, _) in enumerate(wanted))


def _distance(match: Match) -> tuple[bool, int]:
    unshared = (set(normalised(prose.right).split()) ^ set(normalised(prose.given).split()) for prose in match.prose)
    return match.fault is not None, sum(map(len, unshared)) + len(match.prose)


def _match_values(right: Any, given: Any, path: str, is_prose: Callable[[str], bool]) -> Iterator[Match]:
    if isinstance(right, dict) and isinstance(given, dict):
        for key in right | given:
            inner = f"{path}.{key}" if path else key
            if key in right and key in given:
                yield from _match_values(right[key], given[key], inner, is_prose)
            else:
                yield Match(f"The field {inner[:100]} {'is missing' if key in right else 'should not be there'}.")
    elif isinstance(right, list) and isinstance(given, list) and len(right) == len(given):
        for index, items in enumerate(zip(right, given, strict=True)):
            yield from _match_values(*items, f"{path}[{index}]", is_prose)
    elif not _same_scalar(right, given):
        if isinstance(right, str) and isinstance(given, str) and given.strip() and is_prose(right):
            yield Match(prose=(Prose(right, given, path),))
        else:
            yield Match(f"The value of {path[:100] or 'the JSON'} differs.")


def _same_scalar(right: Any, given: Any) -> bool:
    if isinstance(right, str) and isinstance(given, str):
        return normalised(right) == normalised(given)
    return isinstance(right, bool) == isinstance(given, bool) and right == given  # In Python, True == 1.


def _joined(matches: Iterator[Match]) -> Match:
    prose: list[Prose] = []
    for match in matches:
        if match.fault:
            return match
        prose += match.prose
    return Match(prose=tuple(prose))


def _is_prose_field(text: str, prompt: Prompt) -> bool:
    """Whether a string is something that the model wrote, and not a name, code, or a value lifted from the prompt."""
    words = text.split()
    if len(words) < (_PROSE_WORDS_OF_SENTENCE if text.rstrip().endswith((".", "!", "?")) else _PROSE_WORDS):
        return False
    is_title = sum(word.islower() for word in words) < len(words) / 2
    is_code = len(_CODE.findall(text)) > len(words) / 20
    quoted = normalised(text)
    return not (is_title or is_code or any(quoted in normalised(message["content"]) for message in prompt.messages))


def _read_json(text: str) -> Any:
    """The object or list that the whole of `text` is, or None."""
    text = text.strip()
    if fenced := _FENCE.fullmatch(text):
        text = fenced[1].strip()
    try:
        return jsontext.parse(text) if text.startswith(("{", "[")) else None
    except Invalid:
        return None


def _read_call(call: ToolCall) -> tuple[str, Any]:
    function = call["function"]
    arguments = _read_json(function["arguments"])
    return function["name"], function["arguments"] if arguments is None else arguments
