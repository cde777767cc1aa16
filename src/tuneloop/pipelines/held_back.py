"""The rules that keep what is tested apart from what is trained on. They are pure.

Samples are linked when they have the same messages, the same conversation ID, or when one continues the other.
Linked samples form a conversation, and a conversation is on one side.
"""

from collections import defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field

from tuneloop.samples import keys

MAX_TEST_QUESTIONS = 1500
# An opening such as "Hi" that goes on in more ways than this is shared by strangers, and links nothing.
MAX_BRANCHES = 20


@dataclass(frozen=True, slots=True)
class Links:
    sample_id: str
    conversation_id: str | None
    turn: str
    earlier: tuple[str, ...]


@dataclass(frozen=True, slots=True)
class Placed:
    """A sample that a training has put on a side, for good. It may have been deleted since."""

    links: Links
    held_back: bool
    training_number: int


@dataclass
class Division:
    """Where usable samples stand, by ID."""

    held_back: list[str] = field(default_factory=list)  # Those held longest come first.
    trainable: list[str] = field(default_factory=list)
    free: list[list[str]] = field(default_factory=list)  # Conversations that could go either way.
    bridges: list[str] = field(default_factory=list)  # Those that would join the two sides.
    conversation_of: dict[str, str] = field(default_factory=dict)


def divide(usable: Sequence[Links], placed: Sequence[Placed]) -> Division:
    everyone = [*(one.links for one in placed), *usable]
    openings = _shared_openings(everyone)
    turns = {links.turn for links in everyone} - openings
    groups = _Groups()

    def knots(links: Links) -> list[str]:
        # The side of an opening that was placed before it proved common still binds its copies.
        conversation = [f"id:{links.conversation_id}"] if links.conversation_id else []
        return [links.turn, *conversation, *(turn for turn in links.earlier if turn in turns)]

    side_of = {one.links.sample_id: one.held_back for one in placed}
    for one in placed:
        groups.join(knots(one.links), {one.held_back})
    division, kept = Division(), []
    for links in usable:
        if links.sample_id in side_of:
            kept.append(links)
        elif links.turn in openings or len(groups.sides(knots(links))) > 1:
            division.bridges.append(links.sample_id)
        else:
            groups.join(knots(links), set())
            kept.append(links)

    free: dict[str, list[str]] = defaultdict(list)
    for links in kept:
        root = division.conversation_of[links.sample_id] = groups.root(links.turn)
        sides = {side_of[links.sample_id]} if links.sample_id in side_of else groups.sides([root])
        side = free[root] if not sides else division.held_back if True in sides else division.trainable
        side.append(links.sample_id)
    division.free = list(free.values())
    # By turn, so that a newer copy of a question takes the older one's place.
    seniority = {one.links.turn: rank for rank, one in reversed(list(enumerate(placed)))}
    turn_of = {links.sample_id: links.turn for links in kept}
    division.held_back.sort(key=lambda sample_id: seniority.get(turn_of[sample_id], len(placed)))
    return division


def wanted(new: int, percent: int, floor: int, held_before: int) -> int:
    """How many of `new` samples to hold back. Losses from the held-back set are made up to the floor."""
    return max(new * percent // 100, floor - held_before)


def first_need(first_train: int, percent: int, floor: int) -> int:
    """The fewest samples of which `first_train` remain after holding back."""
    need = max(first_train + floor, (first_train - 1) * 100 // (100 - percent))
    while need - wanted(need, percent, floor, 0) < first_train:
        need += 1
    return need


def choose(division: Division, count: int) -> list[str]:
    """Whole conversations, drawn by their content so that the draw is repeatable, with `count` samples or just over."""
    chosen: list[str] = []
    passed_over = []
    for members in sorted(division.free, key=lambda members: keys.digest(division.conversation_of[members[0]])):
        if len(chosen) + len(members) <= count:
            chosen += members
        else:
            passed_over.append(members)
    if len(chosen) < count and passed_over:
        smallest = min(passed_over, key=len)
        chosen += smallest
    return chosen


def test_questions(held_back: Sequence[str]) -> list[str]:
    """The oldest keep tests comparable, and the newest bring in new topics."""
    half = MAX_TEST_QUESTIONS // 2
    return list(held_back) if len(held_back) <= MAX_TEST_QUESTIONS else [*held_back[:half], *held_back[-half:]]


def _shared_openings(everyone: Iterable[Links]) -> set[str]:
    branches = defaultdict(set)
    for links in everyone:
        for turn, following in zip(links.earlier, (*links.earlier[1:], links.turn), strict=False):
            branches[turn].add(following)
    return {turn for turn, following in branches.items() if len(following) > MAX_BRANCHES}


class _Groups:
    """Disjoint sets of keys, each with the sides that its samples are on."""

    def __init__(self) -> None:
        self._parent: dict[str, str] = {}
        self._sides: dict[str, set[bool]] = {}

    def root(self, key: str) -> str:
        while (parent := self._parent.get(key, key)) != key:
            self._parent[key] = self._parent.get(parent, parent)
            key = parent
        return key

    def sides(self, members: Iterable[str]) -> set[bool]:
        return {side for key in members for side in self._sides.get(self.root(key), ())}

    def join(self, members: Sequence[str], sides: set[bool]) -> None:
        sides = sides | self.sides(members)
        roots = {self.root(key) for key in members}
        root = min(roots)
        self._parent.update(dict.fromkeys(roots, root))
        if sides:
            self._sides[root] = sides
