"""Compares an answer with the right one without a model, and hands back any prose that only a model can judge.

A failure names fields and tools but quotes no value, since the report has both answers beside it.
"""

from collections import Counter
from collections.abc import Callable, Hashable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property, partial
from typing import Any, TypeVar

from tuneloop.evaluation.judges import evasions
from tuneloop.evaluation.judges.interface import Case, Criteria
from tuneloop.evaluation.judges.text import (
    Quantity,
    is_literal,
    looks_like_prose,
    normalised,
    read_quantity,
    stated_quantity,
    terms,
)
from tuneloop.prompts import labels
from tuneloop.prompts.conversation import Answer, Prompt, ToolCall
from tuneloop.prompts.fields import Path, read_json
from tuneloop.prompts.tasks import FieldRule, rule_for

T = TypeVar("T")

# Pairing reworded items takes quadratic time, so beyond this many they are compared in order.
_MAX_PAIRED = 50


@dataclass(frozen=True)
class FieldRef:
    """A field of a JSON answer or of a tool's arguments. The items of a list share the list's."""

    tool: str | None = None
    path: Path = ()

    def __str__(self) -> str:
        return ".".join(filter(None, [self.tool, *self.path]))[:100]


@dataclass(frozen=True)
class Prose:
    """Two texts that differ, and may still mean the same."""

    right: str
    given: str
    field: FieldRef | None = None  # None for the whole answer.


@dataclass(frozen=True)
class WrongField:
    """A field whose value is wrong."""

    field: FieldRef
    only_order: bool = False


@dataclass(frozen=True)
class Match:
    """The result of a comparison. With neither a failure nor prose, the answer is right."""

    failure: str | None = None
    prose: tuple[Prose, ...] = ()
    wordy: bool = False  # The right answer is a bare number, and this gives it in a sentence.
    misses: frozenset[WrongField] = frozenset()

    @property
    def is_exact(self) -> bool:
        return self.failure is None and not self.prose


def combine(matches: Iterable[Match]) -> Match:
    """The match of a whole, from those of its parts. It gives the first failure."""
    parts = list(matches)
    if failed := [part for part in parts if part.failure]:
        return Match(failed[0].failure, misses=frozenset(miss for part in failed for miss in part.misses))
    return Match(prose=tuple(prose for part in parts for prose in part.prose))


def in_any_order(right: Sequence[T], given: Sequence[T], compare: Callable[[T, T], Match]) -> list[Match]:
    """Pairs the items of two lists of one length, the closest first. There is a match for each right item."""
    pairings = [(compare(wanted, made), i, j) for i, wanted in enumerate(right) for j, made in enumerate(given)]
    paired: dict[int, Match] = {}
    taken: set[int] = set()
    for match, i, j in sorted(pairings, key=lambda pairing: _distance(pairing[0])):
        if i not in paired and j not in taken:
            paired[i] = match
            taken.add(j)
    return [paired[i] for i in range(len(right))]


def _distance(match: Match) -> tuple[bool, bool, int]:
    unshared = sum(len(set(terms(prose.right)) ^ set(terms(prose.given))) for prose in match.prose)
    is_unrelated = bool(match.failure) and not match.misses
    return is_unrelated, bool(match.failure), unshared + len(match.prose) + len(match.misses)


@dataclass(frozen=True)
class Comparer:
    """Compares the values in answers to one prompt."""

    prompt: Prompt
    criteria: Criteria
    allow_prose: bool  # Otherwise free text must match exactly too.

    def match(self, right: Any, given: Any, field: FieldRef) -> Match:
        if _are_objects(right, given):
            right, given = right or {}, given or {}
            return combine(self.match(right.get(key), given.get(key), _child(field, key)) for key in right | given)
        if self._rule(field) == "ignore" or self._canonical(right, field) == self._canonical(given, field):
            return Match()
        if isinstance(right, list) and isinstance(given, list) and len(right) == len(given):
            return self._match_lists(right, given, field)
        if isinstance(right, str) and isinstance(given, str) and given.strip() and self.is_prose(right, field):
            return Match(prose=(Prose(right, given, field),))
        if right is None or given is None:
            failure = f"The field {field} {'is missing' if given is None else 'should not be there'}."
        else:
            failure = f"The value of {str(field) or 'the JSON'} differs."
        return Match(failure, misses=frozenset([WrongField(field)]))

    def _match_lists(self, right: list[Any], given: list[Any], field: FieldRef) -> Match:
        compare = partial(self.match, field=field)
        wanted, made = list(self._without(right, given, field)), list(self._without(given, right, field))
        if self._takes_any_order(right, field):
            few = len(wanted) <= _MAX_PAIRED
            return combine(in_any_order(wanted, made, compare) if few else map(compare, wanted, made))
        if not wanted:
            failure = f"The items of {str(field) or 'the JSON'} are in another order."
            return Match(failure, misses=frozenset([WrongField(field, only_order=True)]))
        return combine(map(compare, right, given))

    def _without(self, items: list[Any], others: list[Any], field: FieldRef) -> Iterator[Any]:
        """The items that have no equal among the others."""
        spare = Counter(self._canonical(other, field) for other in others)
        for item in items:
            spare[canonical := self._canonical(item, field)] -= 1
            if spare[canonical] < 0:
                yield item

    def _canonical(self, value: Any, field: FieldRef) -> Hashable:
        """A canonical form: equal for values that match exactly, and None for one that counts as left out."""
        if isinstance(value, dict):
            inner = ((key, self._canonical(item, _child(field, key))) for key, item in value.items())
            return frozenset(pair for pair in inner if pair[1] is not None) or None
        if value is None or self._rule(field) == "ignore":
            return None
        if isinstance(value, list):
            return "list", tuple(self._canonical(item, field) for item in value)
        # In Python, True == 1.
        return isinstance(value, bool), normalised(value) if isinstance(value, str) else value

    def _takes_any_order(self, items: list[Any], field: FieldRef) -> bool:
        if (rule := self._rule(field)) in ("any_order", "in_order", "exact"):
            return rule == "any_order"
        if kind := self.criteria.kind_of(field.tool, field.path):
            return kind == "span"
        return bool(field.path) and all(isinstance(item, str) and self._is_in_prompt(item) for item in items)

    def is_prose(self, text: str, field: FieldRef) -> bool:
        """Whether a field's value is compared by its meaning."""
        if not self.allow_prose or not text.strip():
            return False
        if (rule := self._rule(field)) in ("exact", "meaning"):
            return rule == "meaning"
        kind, key = self.criteria.kind_of(field.tool, field.path), "".join(field.path[-1:])
        is_free = kind == "text" if kind else looks_like_prose(text, key) and not self._is_in_prompt(text)
        return is_free and not is_literal(text, key)

    def _rule(self, field: FieldRef) -> FieldRule | None:
        return rule_for(self.criteria.rules, field.tool, field.path) if self.criteria.rules else None

    def _is_in_prompt(self, text: str) -> bool:
        return normalised(text) in self._prompt_text

    @cached_property
    def _prompt_text(self) -> str:
        """Without the system message, which lists the choices: those are not spans of the input."""
        return "\n".join(normalised(turn["content"]) for turn in self.prompt.messages if turn["role"] != "system")


def without_ignored(value: Any, rules: Mapping[str, FieldRule], tool: str | None, path: Path = ()) -> Any:
    """A copy of some JSON without the fields that do not count."""
    if isinstance(value, list):
        return [without_ignored(item, rules, tool, path) for item in value]
    if not isinstance(value, dict):
        return value
    return {
        key: without_ignored(inner, rules, tool, (*path, key))
        for key, inner in value.items()
        if isinstance(inner, dict) or rule_for(rules, tool, (*path, key)) != "ignore"
    }


def _are_objects(right: Any, given: Any) -> bool:
    """Whether both are, or one is and the other is left out."""
    return isinstance(right, dict | None) and isinstance(given, dict | None) and (right, given) != (None, None)


def _child(field: FieldRef, key: str) -> FieldRef:
    return replace(field, path=(*field.path, key))


def match_case(case: Case, answer: Answer, criteria: Criteria, *, allow_prose: bool) -> list[Match]:
    """Returns one exact match if there is one, else every match that prose may decide, else the first failure.

    The list is empty only if there is no right answer.
    """
    comparer = Comparer(case.prompt, criteria, allow_prose and not criteria.wants_labels)
    matches = [_match(comparer, right, answer) for right in case.right_answers if right]
    exact = sorted((match for match in matches if match.is_exact), key=lambda match: match.wordy)
    return exact[:1] or [match for match in matches if match.prose] or matches[:1]


def _match(comparer: Comparer, right: Answer, given: Answer) -> Match:
    if not given:
        return Match("The answer is empty.")
    if right.tool_calls:
        return _match_calls(comparer, right.tool_calls, given.tool_calls)
    if given.tool_calls:
        return Match("It calls a tool, and the right answer calls none.")
    if (right_json := read_json(right.text)) is not None:
        if (given_json := read_json(given.text)) is None:
            return Match("The right answer is JSON, and this is not.")
        return comparer.match(right_json, given_json, FieldRef())
    return _match_text(comparer, right.text, given.text)


def _match_text(comparer: Comparer, right: str, given: str) -> Match:
    is_label = comparer.criteria.is_label(right)
    if normalised(right) == normalised(given) or (is_label and labels.key(right) == labels.key(given)):
        return Match()
    may_reword = comparer.allow_prose and not is_label
    # In a closed set a number is a name: section 1.1 is not section 1.10.
    if not comparer.criteria.wants_labels and (number := read_quantity(right)):
        if given_number := read_quantity(given):
            return Match(None if number.matches(given_number) else "The number or its unit differs.")
        if number.is_plain and may_reword:
            return _match_stated(comparer.prompt.question, number, right, given)
        if number.is_plain:
            return Match("The right answer is a number, and this is not.")
    if is_label:
        return Match("It is not the right label.")
    # NO_ANSWER shares a word with "No one", and means nothing like it.
    if not may_reword or (comparer.criteria.is_label(given) and labels.key(given) != labels.key(right)):
        return Match("The text differs.")
    return Match(prose=(Prose(right, given),))


def _match_stated(question: str, number: Quantity, right: str, given: str) -> Match:
    stated = stated_quantity(given, question)
    is_right = stated and number.matches(stated)
    if not is_right or evasions.denies(question, right, given) or evasions.hedges(right, given):
        return Match("It does not give the right number.")
    return Match(wordy=True)


def _match_calls(comparer: Comparer, right: list[ToolCall], given: list[ToolCall]) -> Match:
    if not given:
        return Match(f"It calls no tool, and the right answer calls {right[0]['function']['name']}.")
    if len(right) != len(given):
        return Match(f"The number of tool calls is {len(given)}, not {len(right)}.")
    wanted, made = [_read_call(call) for call in right], [_read_call(call) for call in given]
    return combine(in_any_order(wanted, made, partial(_match_call, comparer)))


def _match_call(comparer: Comparer, right: tuple[str, Any], given: tuple[str, Any]) -> Match:
    if right[0] != given[0]:
        return Match(f"A call of {right[0]} is missing.")
    return comparer.match(right[1], given[1], FieldRef(right[0]))


def _read_call(call: ToolCall) -> tuple[str, Any]:
    function = call["function"]
    arguments = read_json(function["arguments"])
    return function["name"], function["arguments"] if arguments is None else arguments
