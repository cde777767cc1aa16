"""Splits calls that share an instruction, where one of its slots really holds more instruction."""

from collections import defaultdict
from collections.abc import Hashable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from statistics import median
from typing import TypeVar

from tuneloop.jobs.clustering import answers, shared_text, wording
from tuneloop.jobs.clustering.answers import AnswerComparer
from tuneloop.jobs.clustering.rows import Row
from tuneloop.jobs.clustering.shared_text import PhraseIndex
from tuneloop.jobs.clustering.wording import Strength
from tuneloop.prompts import dates, templates
from tuneloop.prompts.template_inference import MANY, MAX_VARIANTS
from tuneloop.prompts.templates import MARK, Part, Pattern

K = TypeVar("K", bound=Hashable)
Groups = list[list[Row]]

COVERED_SHARE = 0.9
_VALUE_WORDS, _PASSAGE_WORDS = 3, 20


@dataclass(frozen=True)
class _Place:
    """A slot, with what each row has in it."""

    part: Part
    before: str
    after: str
    values: list[str]

    @property
    def is_field(self) -> bool:
        return wording.opens_field(self.before)


def by_key(rows: Iterable[Row], keys: Iterable[K]) -> dict[K, list[Row]]:
    found: dict[K, list[Row]] = defaultdict(list)
    for row, key in zip(rows, keys, strict=True):
        found[key].append(row)
    return found


def without(rows: Sequence[Row], groups: Groups) -> list[Row]:
    grouped = {row for group in groups for row in group}
    return [row for row in rows if row not in grouped]


class SiblingFinder:
    """Looks at the slots of some rows' patterns. `is_settled` says that they already share a sure instruction."""

    def __init__(
        self, rows: list[Row], patterns: Mapping[Part, Pattern], comparer: AnswerComparer, *, is_settled: bool
    ) -> None:
        self._rows, self._comparer, self._is_settled = rows, comparer, is_settled
        self._places = [place for part, pattern in patterns.items() for place in _places(rows, part, pattern)]
        constants = (constant.strip() for pattern in patterns.values() for constant in pattern.constants)
        self._shared = [constant for constant in constants if len(templates.words(constant)) >= _VALUE_WORDS]
        self._has_system = not wording.is_stock(patterns["system"])
        # Beside a system prompt, a message that is all running text is the question, however alike the questions are.
        self._is_question = self._has_system and not wording.has_break(patterns["user"])
        self._is_question &= not wording.gives_order(patterns["user"])
        few = [place.values for place in self._places if len(set(place.values)) < MANY]
        self._has_attributes = len(set(zip(*few, strict=True))) >= MANY

    def groups(self) -> Groups:
        """The rows of each job that the first telling slot shows. Empty if they are one job."""
        for place in self._places:
            for values in _readings(place):
                if found := self._by_value(place, values):
                    return found
        return next(filter(None, map(self._by_phrase, self._places)), [])

    def _by_value(self, place: _Place, values: list[str]) -> Groups:
        every = by_key(self._rows, values)
        usual = {value: rows for value, rows in every.items() if len(rows) >= MANY}
        covered = sum(map(len, usual.values()))
        if len(every) == 1 or len(usual) > MAX_VARIANTS or covered < COVERED_SHARE * len(values):
            return []
        questions = median(len({row.texts["user"] for row in rows}) for rows in usual.values())
        if place.part == "user" and (questions < MANY or self._is_question):
            return []
        words = median(len(templates.words(value)) for value in usual)
        if len(every) < MANY and self._is_worded(place, list(usual), words):
            return list(usual.values())
        if words > _VALUE_WORDS and len(usual) > 1 and _are_orders(Pattern((value,)) for value in usual):
            return list(usual.values())
        return self._by_answers(place, list(usual.values()))

    def _is_worded(self, place: _Place, values: list[str], words: float) -> bool:
        """Whether a place with few values is the instruction's wording, and not data such as a plan or a greeting."""
        is_short = words <= _VALUE_WORDS
        if (place.is_field and (is_short or words >= _PASSAGE_WORDS)) or (is_short and self._has_attributes):
            return False
        if place.part == "system":
            is_key = is_short and place.after.startswith(("[", "=", '":'))
            # An agent is known by its tools, and its prompt has sections that only some users get.
            is_optional = len(self._rows[0].tool_names) > 1 and not all(map(templates.words, values))
            return not (is_key or is_optional)
        is_inside = place.before.rstrip(" \"'“(*$")[-1:].isalnum() or place.after.lstrip(" ")[:1].isalnum()
        leads_in = is_inside or place.after.startswith((":", "：")) or _are_orders(Pattern((one,)) for one in values)
        is_prose = all(wording.is_in_prose(place.before, value) for value in values)
        return is_prose and (leads_in or not (self._has_system or self._has_attributes))

    def _by_phrase(self, place: _Place) -> Groups:
        by_value = by_key(self._rows, place.values)
        rows_of = list(by_value.values())
        # A question that is asked again and again is no instruction.
        weights = [len({row.texts["user"] for row in rows}) for rows in rows_of]
        found, taken = list[tuple[list[Row], Pattern]](), set[int]()
        for places, pattern in PhraseIndex(list(by_value), weights, edges_only=True).groups(taken):
            if (wording.strength(pattern) or wording.has_sentence(pattern)) and not self._is_entry(pattern):
                found.append(([row for one in places for row in rows_of[one]], pattern))
                taken.update(places)
                if len(found) > MAX_VARIANTS:
                    break
        groups = [rows for rows, _ in found]
        covers, in_system = self._covers(groups), place.part == "system"
        has_orders = len(found) < MANY or _are_orders(pattern for _, pattern in found)
        may_be_worded = (
            len(found) < MANY and not place.is_field and (not self._is_settled or (covers and len(found) > 1))
        )

        def is_instruction(pattern: Pattern) -> bool:
            if has_orders and wording.gives_order(pattern) and wording.strength(pattern) is Strength.STRONG:
                return covers or in_system or wording.has_break(pattern)
            return may_be_worded and (wording.is_set_off(pattern) or (in_system and wording.has_sentence(pattern)))

        plain, rest = [rows for rows, pattern in found if is_instruction(pattern)], without(self._rows, groups)
        if not in_system and len(rest) >= MANY:
            # People give orders too: "Please reply soon."
            plain = [rows for rows in plain if not self._comparer.share_labels(rows, rest)]
        # Otherwise a whole value that recurs is a popular question or passage.
        compared = [rows for rows, pattern in found if pattern.slots or (covers and len(found) <= MAX_VARIANTS)]
        return plain or self._by_answers(place, compared)

    def _is_entry(self, pattern: Pattern) -> bool:
        """Whether it repeats text that all the calls have, as one more entry of a list does."""
        return any(shared in constant for constant in pattern.constants for shared in self._shared)

    def _by_answers(self, place: _Place, groups: Groups) -> Groups:
        found = [rows for rows in groups if self._comparer.differ(rows, without(self._rows, [rows]))]
        # A field of the question, such as its subject, bears on the answer too.
        if found or (place.part == "user" and (place.is_field or not self._covers(groups))):
            return found
        return groups if answers.depend_on_group(groups) else []

    def _covers(self, groups: Groups) -> bool:
        return sum(map(len, groups)) >= COVERED_SHARE * len(self._rows)


def _places(rows: Sequence[Row], part: Part, pattern: Pattern) -> Iterator[_Place]:
    filled = {text: pattern.values(text) or [] for text in {row.texts[part] for row in rows}}
    for index, slot in enumerate(pattern.slots):
        if slot.kind == "text":
            values = [filled[row.texts[part]][index] for row in rows]
            if not all(dates.is_date(value) or MARK.fullmatch(value) for value in set(values)):
                yield _Place(part, pattern.constants[index], pattern.constants[index + 1], values)


def _readings(place: _Place) -> Iterator[list[str]]:
    """Its values, and then the ends of them that finish or begin a sentence of the constant text."""
    yield place.values
    if place.before.rstrip(" ")[-1:].isalnum():
        yield ["".join(shared_text.clauses(value)[:1]) for value in place.values]
    if place.after.lstrip(" ")[:1].isalnum():
        yield ["".join(shared_text.clauses(value)[-1:]) for value in place.values]


def _are_orders(patterns: Iterable[Pattern]) -> bool:
    verdicts = list(map(wording.gives_order, patterns))
    return 2 * sum(verdicts) > len(verdicts)
