"""Finds what some texts have in common, and which of many texts have something in common. Few of them are aligned."""

import re
from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence, Set
from itertools import chain

from tuneloop.prompts import templates
from tuneloop.prompts.template_inference import MANY, common_pattern
from tuneloop.prompts.templates import Pattern, Slot
from tuneloop.prompts.values import spaced_sample

ANYTHING = Pattern(("", ""), (Slot("text"),))

_ALIGNED_TEXTS, _ALIGNED_CHARS, _REALIGNMENTS = 60, 100_000, 6
_PROBED_TEXTS, _PROBED_CHARS = 12, 10_000
_MAX_SEARCH_CHARS = 1_500_000  # What one search may align.
_EDGE_CLAUSES, _PHRASE_WORDS, _END_CHARS = 3, 3, 40
_CLAUSE = re.compile(r"[^\n:：>.!?。！？]+[:：>.!?。！？]?")
_DIGITS = re.compile(r"\d+")


def pattern_of(texts: Iterable[str]) -> Pattern:
    """A pattern that all of them fit."""
    distinct = list(dict.fromkeys(texts))
    aligned = _some(distinct, _ALIGNED_TEXTS, _ALIGNED_CHARS)
    for _ in range(_REALIGNMENTS):
        pattern = common_pattern(aligned)
        if any(pattern.values(text) is None for text in aligned):
            pattern = Pattern(pattern.constants, ANYTHING.slots * len(pattern.slots))
        if not (misfits := [text for text in distinct if pattern.values(text) is None]):
            return pattern
        aligned += spaced_sample(misfits, MANY)
    return ANYTHING


def clauses(text: str) -> list[str]:
    return _CLAUSE.findall(text)


class PhraseIndex:
    """Which texts have each phrase: a clause, a clause's first or last three words, or a text's first or last two."""

    def __init__(self, texts: Sequence[str], *, edges_only: bool) -> None:
        self._texts = texts
        by_clause: dict[str, list[int]] = defaultdict(list)
        ends: dict[object, list[int]] = defaultdict(list)
        for place, text in enumerate(texts):
            own = clauses(_DIGITS.sub("0", text))
            if edges_only:
                own = own[:_EDGE_CLAUSES] + own[-_EDGE_CLAUSES:]
            for clause in dict.fromkeys(own):
                by_clause[clause].append(place)
            ends["first", *templates.words(text[:_END_CHARS])[:2]].append(place)
            ends["last", *templates.words(text[-_END_CHARS:])[-2:]].append(place)
        phrases: dict[object, list[list[int]]] = defaultdict(list)
        for clause, places in by_clause.items():
            words = templates.words(clause)
            phrases[clause].append(places)
            if len(words) > _PHRASE_WORDS:
                phrases["first", *words[:_PHRASE_WORDS]].append(places)
                phrases["last", *words[-_PHRASE_WORDS:]].append(places)
        self._holders = [*phrases.values(), *([places] for places in ends.values())]
        self._patterns: dict[tuple[int, ...], Pattern] = {}
        self._chars_left = _MAX_SEARCH_CHARS

    def groups(self, weights: Sequence[int], taken: Set[int]) -> Iterator[tuple[tuple[int, ...], Pattern]]:
        """The places of the texts that have a phrase, and what else they share. The commonest phrase comes first.

        Each text counts for its weight. Those in `taken`, which may grow meanwhile, are left out.
        """
        sized = ((sum(weights[place] for places in one for place in places), one) for one in self._holders)
        for _, lists in sorted((one for one in sized if one[0] >= MANY), key=lambda one: -one[0]):
            places = tuple(sorted(set(chain.from_iterable(lists)) - taken))
            if len(places) == len(self._texts) or sum(weights[place] for place in places) < MANY:
                continue
            if places not in self._patterns and self._chars_left > 0:
                probed = _some([self._texts[place] for place in places], _PROBED_TEXTS, _PROBED_CHARS)
                self._patterns[places] = pattern = common_pattern(probed)
                # A group that has much in common is soon taken, so it is the others that could go on and on.
                self._chars_left -= sum(map(len, probed)) - len(probed) * sum(map(len, pattern.constants))
            if places in self._patterns:
                yield places, self._patterns[places]


def _some(texts: Sequence[str], max_texts: int, max_chars: int) -> list[str]:
    affordable = max_chars * len(texts) // (1 + sum(map(len, texts)))
    return list(dict.fromkeys(spaced_sample(texts, min(max_texts, max(MANY, affordable)))))
