"""Comparing the JSON of two answers, or the arguments of two tool calls, field by field."""

from collections import Counter
from collections.abc import Hashable, Iterator, Mapping
from dataclasses import dataclass, replace
from functools import cached_property, partial
from typing import Any

from tuneloop.evaluation.judges import literals
from tuneloop.evaluation.judges.criteria import Criteria
from tuneloop.evaluation.judges.matches import Match, Miss, Place, Prose, in_any_order, joined
from tuneloop.evaluation.judges.text import normalised
from tuneloop.prompts.conversation import Prompt
from tuneloop.prompts.fields import Path
from tuneloop.prompts.tasks import FieldRule, rule_for

# Pairing reworded items takes quadratic time, so beyond this many they are compared in order.
_MOST_PAIRED = 50


@dataclass(frozen=True)
class Comparer:
    """Compares the values in answers to one prompt."""

    prompt: Prompt
    criteria: Criteria
    leaves_prose: bool  # Otherwise free text must match exactly too.

    def match(self, right: Any, given: Any, place: Place) -> Match:
        if _are_objects(right, given):
            right, given = right or {}, given or {}
            return joined(self.match(right.get(key), given.get(key), _inside(place, key)) for key in right | given)
        if self._rule(place) == "ignore" or self._counted(right, place) == self._counted(given, place):
            return Match()
        if isinstance(right, list) and isinstance(given, list) and len(right) == len(given):
            return self._match_lists(right, given, place)
        if isinstance(right, str) and isinstance(given, str) and given.strip() and self._is_prose(right, place):
            return Match(prose=(Prose(right, given, place),))
        if right is None or given is None:
            fault = f"The field {place} {'is missing' if given is None else 'should not be there'}."
        else:
            fault = f"The value of {str(place) or 'the JSON'} differs."
        return Match(fault, misses=frozenset([Miss(place)]))

    def _match_lists(self, right: list[Any], given: list[Any], place: Place) -> Match:
        compare = partial(self.match, place=place)
        wanted, made = list(self._without(right, given, place)), list(self._without(given, right, place))
        if self._takes_any_order(right, place):
            few = len(wanted) <= _MOST_PAIRED
            return joined(in_any_order(wanted, made, compare) if few else map(compare, wanted, made))
        if not wanted:
            fault = f"The items of {str(place) or 'the JSON'} are in another order."
            return Match(fault, misses=frozenset([Miss(place, only_order=True)]))
        return joined(map(compare, right, given))

    def _without(self, items: list[Any], others: list[Any], place: Place) -> Iterator[Any]:
        """The items that have no equal among the others."""
        spare = Counter(self._counted(other, place) for other in others)
        for item in items:
            spare[counted := self._counted(item, place)] -= 1
            if spare[counted] < 0:
                yield item

    def _counted(self, value: Any, place: Place) -> Hashable:
        """What counts of a value: equal for two that match exactly, and None for one that is as good as left out."""
        if isinstance(value, dict):
            inner = ((key, self._counted(item, _inside(place, key))) for key, item in value.items())
            return frozenset(pair for pair in inner if pair[1] is not None) or None
        if value is None or self._rule(place) == "ignore":
            return None
        if isinstance(value, list):
            return "list", tuple(self._counted(item, place) for item in value)
        # In Python, True == 1.
        return isinstance(value, bool), normalised(value) if isinstance(value, str) else value

    def _takes_any_order(self, items: list[Any], place: Place) -> bool:
        if (rule := self._rule(place)) in ("any_order", "in_order", "exact"):
            return rule == "any_order"
        if kind := self.criteria.kind_of(place.tool, place.path):
            return kind == "span"
        return bool(place.path) and all(isinstance(item, str) and self._is_quoted(item) for item in items)

    def _is_prose(self, text: str, place: Place) -> bool:
        if not self.leaves_prose or not text.strip():
            return False
        if (rule := self._rule(place)) in ("exact", "meaning"):
            return rule == "meaning"
        kind, key = self.criteria.kind_of(place.tool, place.path), "".join(place.path[-1:])
        is_free = kind == "text" if kind else literals.looks_written(text, key) and not self._is_quoted(text)
        return is_free and not literals.is_literal(text, key)

    def _rule(self, place: Place) -> FieldRule | None:
        return rule_for(self.criteria.rules, place.tool, place.path) if self.criteria.rules else None

    def _is_quoted(self, text: str) -> bool:
        return normalised(text) in self._asked

    @cached_property
    def _asked(self) -> str:
        """A system message is left out: it lists the choices, and they are no spans."""
        return "\n".join(normalised(one["content"]) for one in self.prompt.messages if one["role"] != "system")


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
    return any(
        isinstance(one, dict) and isinstance(other, dict | None) for one, other in ((right, given), (given, right))
    )


def _inside(place: Place, key: str) -> Place:
    return replace(place, path=(*place.path, key))
