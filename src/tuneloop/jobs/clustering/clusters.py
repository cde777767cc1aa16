"""Splits calls again and again, until each cluster shares one instruction, or has none.

Calls with no instruction in common are split by the phrases that mark one, and the others by `siblings`.
"""

import json
import re
from collections import defaultdict
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from functools import cache
from itertools import chain
from statistics import median

from tuneloop.jobs.clustering import answers, wording
from tuneloop.jobs.clustering.answers import AnswerComparer
from tuneloop.jobs.clustering.rows import Row
from tuneloop.jobs.clustering.shared_text import ANYTHING, PhraseIndex, pattern_of
from tuneloop.jobs.clustering.siblings import COVERED_SHARE, Groups, SiblingFinder, by_key, without
from tuneloop.jobs.clustering.wording import Strength
from tuneloop.prompts import dates, fields, templates
from tuneloop.prompts.template_inference import MANY, MAX_VARIANTS
from tuneloop.prompts.templates import Part, Pattern, Slot, Template

# Not the tool choice: an agent requires a tool at one step, and forbids it at another.
DECLARED: tuple[Part, ...] = ("tools", "schema")

_MIN_WORDS, _MIN_WORDS_OF_MOST = 3, 4
_MIN_LABELLED_ROWS = _MIN_PRIMED = 20
_STANDS_OUT = 5  # Times the usual size.
_MIN_REPEATED_SHARE = 0.01
_STOCK_CHARS = 300
_END_OF_QUESTION = re.compile(r'\A ?[.?!。？！]+(?=[\n<"]|\Z)')
_KEY = re.compile(r'"(?:[^"\\]|\\.)*"(:?)')


@dataclass(frozen=True, eq=False)
class Cluster:
    """The sampled calls of one job."""

    template: Template
    rows: list[Row]


def find(rows: list[Row], sampled: float) -> Iterator[Cluster]:
    """`sampled` is the size of the whole log, on the scale of these rows.

    Calls that have tools or a schema are never with calls that have none.
    """
    comparer = AnswerComparer()
    waiting = list(by_key(rows, (tuple(bool(row.texts[part]) for part in DECLARED) for row in rows)).values())
    while waiting:
        if len(own := waiting.pop()) < MANY:
            continue
        candidate = _Candidate(own, comparer, sampled)
        groups = [group for group in candidate.split() if len(group) < len(own)]
        if groups:
            waiting += [*groups, without(own, groups)]
        elif candidate.is_job():
            yield Cluster(candidate.template(), own)
        else:
            yield from _primed([row for row in own if row.opening is not None])


def _primed(rows: list[Row]) -> Iterator[Cluster]:
    """Conversations whose instruction is in their first message, which the app answers itself."""
    by_opening = by_key(rows, (row.opening or "" for row in rows))
    if len(by_opening) < _MIN_PRIMED:
        return
    rows_of, taken = list(by_opening.values()), set[int]()
    index = PhraseIndex(list(by_opening), [1] * len(rows_of), edges_only=True)
    every = (tuple(range(len(rows_of))), pattern_of(by_opening))  # The index leaves out what all of them have.
    for places, pattern in chain([every], index.groups(taken)):
        if len(places) >= _MIN_PRIMED and wording.strength(pattern) is Strength.STRONG:
            taken.update(places)
            own = [row for place in places for row in rows_of[place]]
            system, turns = (_loosened(pattern_of(row.texts[part] for row in own)) for part in ("system", "turns"))
            if wording.strength(turns) is Strength.STRONG:
                yield Cluster(Template({"system": system, "turns": turns, "user": ANYTHING}), own)


class _Candidate:
    """Some rows that may be one job."""

    def __init__(self, rows: list[Row], comparer: AnswerComparer, sampled: float) -> None:
        self._rows, self._comparer, self._sampled = rows, comparer, sampled
        self._system, self._user = (pattern_of(row.texts[part] for row in rows) for part in ("system", "user"))
        self._has_system = _is_system_prompt(self._system, rows)
        self._strength = wording.strength(self._user)
        self._is_declared = any(rows[0].texts[part] for part in DECLARED)
        self._by_turns = by_key(rows, (row.texts["turns"] for row in rows))
        self._has_examples = len(self._by_turns) == 1 and _are_examples(rows)
        self._is_closed = cache(lambda: answers.are_labels_or_fields(rows))

    def split(self) -> Groups:
        if not self._has_system and (found := self._by_system()):
            return found
        if found := _by_declarations(self._rows) or self._by_examples() or self._by_keys():
            return found
        is_settled = self._has_system or self._is_declared or self._has_examples or self._strength is Strength.STRONG
        if not (is_settled or self._strength) and (found := self._by_instruction() or self._repeats()):
            return found
        if not (is_settled or self.is_job()):
            return []
        patterns: Mapping[Part, Pattern] = {"system": self._system, "user": self._user}
        return SiblingFinder(self._rows, patterns, self._comparer, is_settled=is_settled or not self._strength).groups()

    def is_job(self) -> bool:
        if self._has_system or self._is_declared or self._has_examples or self._strength:
            return True
        is_repeat = not self._user.slots and len(self._rows) >= _MIN_REPEATED_SHARE * self._sampled
        return is_repeat or wording.end_words(self._user) >= _MIN_WORDS_OF_MOST or self._is_closed()

    def template(self) -> Template:
        """It has earlier turns only where they are the same examples in every call."""
        is_bare = not (self._strength or wording.word_count(self._user) >= _MIN_WORDS) and self._user.slots
        parts: dict[Part, Pattern] = {
            "system": _loosened(self._system),
            "user": ANYTHING if is_bare else _loosened(self._user),
        }
        if self._has_examples:
            parts["turns"] = pattern_of(self._by_turns)
        for part in DECLARED:
            if known := [row.texts[part] for row in self._rows if row.texts.has(part)]:
                parts[part] = pattern_of(known)
        return Template(parts)

    def _by_system(self) -> Groups:
        by_text = by_key(self._rows, (row.texts["system"] for row in self._rows))
        if len(by_text) == 1:
            return []
        rows_of, found, taken = list(by_text.values()), Groups(), set[int]()
        for places, pattern in PhraseIndex(list(by_text), list(map(len, rows_of)), edges_only=False).groups(taken):
            if _is_system_prompt(pattern, rows := [row for place in places for row in rows_of[place]]):
                found.append(rows)
                taken.update(places)
        if found:
            return found
        undated = {text: " ".join(dates.other_words(text[:_STOCK_CHARS])) for text in by_text}
        alike = by_key(self._rows, (undated[row.texts["system"]] for row in self._rows))
        return [rows for rows in alike.values() if MANY <= len(rows) < len(self._rows)]

    def _by_examples(self) -> Groups:
        """A chat's or an agent's turns differ from call to call, and say nothing of its job."""
        usual = [rows for rows in self._by_turns.values() if _are_examples(rows) and len(rows) < len(self._rows)]
        if not (self._has_system or self._is_declared or self._strength):
            return usual
        if sum(map(len, usual)) < COVERED_SHARE * len(self._rows):
            return []
        return [rows for rows in usual if self._comparer.differ(rows, without(self._rows, [rows]))]

    def _by_keys(self) -> Groups:
        """Messages that are JSON objects with other keys are other jobs, if their answers differ too."""
        exact = by_key(self._rows, (_keys(row.texts["user"]) for row in self._rows))
        usual = sorted((keys for keys, rows in exact.items() if keys and len(rows) >= MANY), key=len)[:MAX_VARIANTS]
        by_base = defaultdict[frozenset[str], list[Row]](list)
        for keys, rows in exact.items():  # A job may have optional keys.
            if base := next((one for one in usual if one <= keys), None):
                by_base[base] += rows
        for groups in (list(by_base.values()), [exact[keys] for keys in usual]):
            pairs = ((rows, [other for other in groups if other is not rows]) for rows in groups)
            differ = self._comparer.differ
            if found := [rows for rows, others in pairs if others and all(differ(rows, other) for other in others)]:
                return found
        return []

    def _by_instruction(self) -> Groups:
        """Clear instructions take their calls first, since a phrase of the questions can be in several jobs' calls."""
        by_text = by_key(self._rows, (row.texts["user"] for row in self._rows))
        rows_of, taken = list(by_text.values()), set[int]()
        index = PhraseIndex(list(by_text), [1] * len(by_text), edges_only=False)
        sure, unsure = Groups(), Groups()
        for is_job in (self._has_instruction, self._shows_task):
            for places, pattern in index.groups(taken):
                if is_job(rows := [row for place in places for row in rows_of[place]], pattern):
                    (sure if wording.has_break(pattern) or wording.has_label(pattern) else unsure).append(rows)
                    taken.update(places)
        # A sentence that many messages have, among many such sentences, is from a stock of questions.
        if len(unsure) >= 2 * MANY:
            least = _STANDS_OUT * median(map(len, unsure))
            unsure = [rows for rows in unsure if len(rows) >= least or answers.are_few_labels(rows)]
        return sure + [rows for rows in unsure if len(rows) >= min(2 * MANY, len(self._rows) / (2 * MANY))]

    def _has_instruction(self, rows: list[Row], pattern: Pattern) -> bool:
        strength = wording.strength(pattern)
        if strength is Strength.STRONG and wording.has_break(pattern):
            return True
        return bool(strength) and not (answers.are_constant(rows) and self._is_closed())

    def _shows_task(self, rows: list[Row], pattern: Pattern) -> bool:
        """Whether a few words are an instruction all the same, going by the answers or by how many calls have them."""
        words, share = wording.end_words(pattern), len(rows) / len(self._rows)
        if words >= _MIN_WORDS and len(rows) >= _MIN_LABELLED_ROWS and answers.are_few_labels(rows):
            return not self._is_closed() or (words >= _MIN_WORDS_OF_MOST and share >= 1 / MANY)
        return words >= _MIN_WORDS_OF_MOST and share > 0.5 and not self._is_closed()

    def _repeats(self) -> Groups:
        """One call that is made over and over, such as a health check."""
        copies = by_key(self._rows, (row.texts["user"] for row in self._rows)).values()
        least = max(MANY, _MIN_REPEATED_SHARE * self._sampled, _STANDS_OUT * median(map(len, copies)))
        found = [rows for rows in copies if len(rows) >= least]
        return found if 0 < len(found) < MANY and not answers.are_labels_or_fields(without(self._rows, found)) else []


def _is_system_prompt(pattern: Pattern, rows: list[Row]) -> bool:
    if wording.is_stock(pattern):
        return False
    usual_chars = median(len(row.texts["system"]) for row in rows)
    is_most = 2 * sum(map(len, pattern.constants)) >= usual_chars or ANYTHING.slots[0] not in pattern.slots
    return is_most or bool(wording.strength(pattern)) or wording.has_sentence(pattern)


def _are_examples(rows: list[Row]) -> bool:
    """Whether the turns that these rows share are the app's, and not one conversation's."""
    turns = rows[0].texts["turns"]
    if rows[0].opening is None or len({row.texts["user"] for row in rows}) < MANY:
        return False
    return not wording.is_stock(Pattern((turns,)))


def _by_declarations(rows: list[Row]) -> Groups:
    """A few sets of tools, or schemas, are as many jobs. Many are one job's, unless they have nothing in common."""
    schemas = {text: _outline(text) for text in {row.texts["schema"] for row in rows}}
    exact = by_key(rows, ((row.texts["tools"], row.texts["schema"]) for row in rows))
    if len(exact) < MANY:
        return list(exact.values()) if len(exact) > 1 else []
    families = _families({row.tool_names for row in rows})
    alike = by_key(rows, ((families[row.tool_names], schemas[row.texts["schema"]]) for row in rows))
    usual = [group for group in alike.values() if len(group) >= MANY]
    return usual if len(alike) > 1 and sum(map(len, usual)) >= COVERED_SHARE * len(rows) else []


def _keys(message: str) -> frozenset[str]:
    value = fields.read_json(message) if message.startswith("{") else None
    return frozenset(value if isinstance(value, dict) else ())


def _outline(schema: str) -> str:
    """Its keys, without the values, such as an enum, that an app may fill in for each call."""
    return json.dumps(sorted({found[0] for found in _KEY.finditer(schema) if found[1]}))


def _families(name_sets: set[frozenset[str]]) -> dict[frozenset[str], frozenset[str]]:
    """For each set, all the names of the sets that overlap with it, directly or through others."""
    families: list[frozenset[str]] = []
    for names in name_sets:
        related = [family for family in families if family & names]
        families = [*(family for family in families if not family & names), names.union(*related)]
    family_of = {name: family for family in families for name in family}
    return {names: family_of[min(names)] if names else names for names in name_sets}


def _loosened(pattern: Pattern) -> Pattern:
    """Without the punctuation that the sampled values of a slot share by chance, and that the next may lack."""
    constants, slots = [pattern.constants[0]], list[Slot]()
    for slot, before, after in zip(pattern.slots, pattern.constants, pattern.constants[1:], strict=False):
        if slot.kind == "text" and not before.rstrip(" ")[-1:].isalnum():
            after = _END_OF_QUESTION.sub("", after)
        if slots and slot.kind == slots[-1].kind == "text" and not templates.words(before):
            constants[-1] = after
        else:
            slots.append(slot)
            constants.append(after)
    return Pattern(tuple(constants), tuple(slots))
