"""Finds what some texts have in common, and which of many texts have something in common. Few of them are aligned."""

import heapq
import re
from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence, Set
from functools import lru_cache
from itertools import chain

from tuneloop.jobs.clustering import wording
from tuneloop.prompts import templates
from tuneloop.prompts.template_inference import MANY, common_pattern
from tuneloop.prompts.templates import Pattern, Slot
from tuneloop.prompts.values import spaced_sample

ANYTHING = Pattern(("", ""), (Slot("text"),))

_ALIGNED_TEXTS, _ALIGNED_CHARS, _REALIGNMENTS = 60, 100_000, 6
_PROBED_TEXTS, _PROBED_CHARS = 12, 10_000
_MAX_SEARCH_CHARS = 1_500_000  # What one search may align.
_EDGE_CLAUSES, _PHRASE_WORDS, _END_CHARS = 3, 3, 40
_SAME_END_CHARS, _CHECKED_WORDS = 3, 30
_CACHED_CLAUSES, _MAX_CLAUSES = 10_000, 200_000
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

    def __init__(self, texts: Sequence[str], weights: Sequence[int], *, edges_only: bool) -> None:
        """Each text counts as many times as its weight."""
        self._texts, self._weights = texts, weights
        holders: dict[int, list[int]] = defaultdict(list)
        edge = _EDGE_CLAUSES if edges_only else max(_EDGE_CLAUSES, _MAX_CLAUSES // (2 * len(texts)))
        phrases_of = lru_cache(_CACHED_CLAUSES)(_phrases)
        for place, text in enumerate(texts):
            own = clauses(_DIGITS.sub("0", text))
            own = own[:edge] + own[-edge:] if len(own) > 2 * edge else own
            first, last = templates.words(text[:_END_CHARS])[:2], templates.words(text[-_END_CHARS:])[-2:]
            for phrase in dict.fromkeys(chain(*map(phrases_of, own), [("first", *first), ("last", *last)])):
                holders[hash(phrase)].append(place)  # Most phrases occur once, and are not worth their memory.
        heavy = (tuple(places) for places in holders.values() if self._weight(places) >= MANY)
        self._holders = sorted(dict.fromkeys(heavy), key=self._weight, reverse=True)
        self._patterns: dict[tuple[int, ...], Pattern] = {}
        self._chars_left = _MAX_SEARCH_CHARS

    def groups(self, taken: Set[int]) -> Iterator[tuple[tuple[int, ...], Pattern]]:
        """The places of the texts that have a phrase, and what else they share. The commonest phrase comes first.

        Those in `taken`, which may grow meanwhile, are left out.
        """
        waiting = [(-self._weight(places), rank, places) for rank, places in enumerate(self._holders)]
        while waiting:
            _, rank, holders = heapq.heappop(waiting)
            places = tuple(place for place in holders if place not in taken)
            if len(places) == len(self._texts) or (weight := self._weight(places)) < MANY:
                continue
            if len(places) < len(holders):
                # What is left of another job's phrase must not carve a piece out of a job that is still whole.
                heapq.heappush(waiting, (-weight, rank, places))
                continue
            if places not in self._patterns and self._chars_left > 0:
                probed = _some([self._texts[place] for place in places], _PROBED_TEXTS, _PROBED_CHARS)
                self._patterns[places] = self._aligned(probed) if _may_share_instruction(probed) else ANYTHING
            pattern = self._patterns.get(places, ANYTHING)
            yield self._without_strays(places, pattern), pattern

    def _without_strays(self, places: tuple[int, ...], pattern: Pattern) -> tuple[int, ...]:
        """Only a few were aligned, and another job's texts may have the phrase by chance."""
        words = templates.words(" ".join(pattern.constants))[:_CHECKED_WORDS]
        return tuple(place for place in places if 2 * sum(word in self._texts[place] for word in words) >= len(words))

    def _aligned(self, texts: list[str]) -> Pattern:
        pattern = common_pattern(texts)
        # A group that has much in common is soon taken, so it is the others that could go on and on.
        self._chars_left -= sum(map(len, texts)) - len(texts) * sum(map(len, pattern.constants))
        return pattern

    def _weight(self, places: Iterable[int]) -> int:
        return sum(map(self._weights.__getitem__, places))


def _may_share_instruction(texts: list[str]) -> bool:
    """Whether they begin or end alike, or all have an order or a label. It is much quicker than aligning them."""
    if any(len({text[end] for text in texts}) == 1 for end in (slice(_SAME_END_CHARS), slice(-_SAME_END_CHARS, None))):
        return True
    shared = set.intersection(*(set(clauses(text)) for text in texts))
    return any(clause.endswith((":", "：", ">")) or wording.gives_order(Pattern((clause,))) for clause in shared)


def _phrases(clause: str) -> list[object]:
    words = templates.words(clause)
    ends = [("first", *words[:_PHRASE_WORDS]), ("last", *words[-_PHRASE_WORDS:])]
    return [clause, *ends] if len(words) > _PHRASE_WORDS else [clause]


def _some(texts: Sequence[str], max_texts: int, max_chars: int) -> list[str]:
    affordable = max_chars * len(texts) // (1 + sum(map(len, texts)))
    return list(dict.fromkeys(spaced_sample(texts, min(max_texts, max(MANY, affordable)))))
