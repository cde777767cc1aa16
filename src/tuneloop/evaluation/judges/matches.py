"""What a comparison without a model comes to.

A fault names fields and tools but quotes no value: the report has both answers beside it.
"""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from typing import TypeVar

from tuneloop.evaluation.judges.text import terms
from tuneloop.prompts.fields import Path

T = TypeVar("T")


@dataclass(frozen=True)
class Place:
    """Where a value is in an answer. The items of a list share the list's place."""

    tool: str | None = None
    path: Path = ()

    def __str__(self) -> str:
        return ".".join(filter(None, [self.tool, *self.path]))[:100]


@dataclass(frozen=True)
class Prose:
    right: str
    given: str
    field: Place | None = None  # None for the whole answer.


@dataclass(frozen=True)
class Miss:
    """A field whose value is wrong."""

    field: Place
    only_order: bool = False


@dataclass(frozen=True)
class Match:
    """With neither a fault nor prose, the answer is right."""

    fault: str | None = None
    prose: tuple[Prose, ...] = ()
    wordy: bool = False  # The right answer is a bare number, and this gives it in a sentence.
    misses: frozenset[Miss] = frozenset()

    @property
    def is_exact(self) -> bool:
        return self.fault is None and not self.prose


def joined(matches: Iterable[Match]) -> Match:
    """The match of a whole, from those of its parts. The first fault speaks for it."""
    parts = list(matches)
    if faulty := [part for part in parts if part.fault]:
        return Match(faulty[0].fault, misses=frozenset(miss for part in faulty for miss in part.misses))
    return Match(prose=tuple(prose for part in parts for prose in part.prose))


def in_any_order(right: Sequence[T], given: Sequence[T], compare: Callable[[T, T], Match]) -> list[Match]:
    """Pairs the items of two lists of one length, the closest first. There is a match for each right item."""
    pairings = [(compare(one, other), i, j) for i, one in enumerate(right) for j, other in enumerate(given)]
    paired: dict[int, Match] = {}
    taken: set[int] = set()
    for match, i, j in sorted(pairings, key=lambda pairing: _distance(pairing[0])):
        if i not in paired and j not in taken:
            paired[i] = match
            taken.add(j)
    return [paired[i] for i in range(len(right))]


def _distance(match: Match) -> tuple[bool, bool, int]:
    unshared = sum(len(set(terms(prose.right)) ^ set(terms(prose.given))) for prose in match.prose)
    is_unrelated = bool(match.fault) and not match.misses
    return is_unrelated, bool(match.fault), unshared + len(match.prose) + len(match.misses)
