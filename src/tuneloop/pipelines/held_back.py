"""The rules that keep what is tested apart from what is trained on. They are pure.

Samples are linked when they have the same messages, the same conversation ID, or when one continues the other.
Linked samples form a conversation, and a conversation is on one side. So are the conversations that begin with one
question. Their later questions join nothing, or a "Yes" would join them all, but none is both tested and trained on.
"""

from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence, Set
from dataclasses import dataclass, field
from typing import TypeVar

from tuneloop.samples import hashes

T = TypeVar("T")

MAX_TEST_QUESTIONS = 1500
# An opening such as "Hi" that goes on in more ways than this is shared by strangers, and links nothing.
MAX_BRANCHES = 20


@dataclass(frozen=True, slots=True)
class Links:
    """The hashes that tie a sample to others: of its last turn, earlier turns, conversation ID and question."""

    sample_id: str
    conversation_id: str | None
    turn: str
    earlier: tuple[str, ...]
    order_key: str = ""
    question: str | None = None  # The same whatever the date, the instruction or the retrieved context.

    @property
    def steps(self) -> Iterator[tuple[str, str]]:
        """Each earlier turn, with the one that follows it."""
        return zip(self.earlier, (*self.earlier[1:], self.turn), strict=False)


@dataclass(frozen=True, slots=True)
class Placement:
    """A sample that a training has put on a side, for good. It may have been deleted since."""

    links: Links
    held_back: bool
    training_number: int


@dataclass
class Division:
    """The IDs of usable samples, by the side that they are on."""

    held_back: list[str] = field(default_factory=list)  # Those held longest come first.
    trainable: list[str] = field(default_factory=list)
    free: list[list[str]] = field(default_factory=list)  # Conversations that could go either way.
    bridges: list[str] = field(default_factory=list)  # Those that would join the two sides, or do.
    conversation_of: dict[str, str] = field(default_factory=dict)


def divide(usable: Sequence[Links], placed: Sequence[Placement], known_openings: Set[str] = frozenset()) -> Division:
    """Groups samples into conversations, and finds the side of each.

    It can be run on a few whole conversations, if `known_openings` has the common openings of the rest.
    """
    everyone = [*(placement.links for placement in placed), *usable]
    openings = _shared_openings(everyone) | known_openings
    turns = {links.turn for links in everyone} - openings
    groups = _DisjointSets()

    def link_keys(links: Links) -> list[str]:
        # The side of an opening that was placed before it proved common still binds its copies.
        conversation = [f"id:{links.conversation_id}"] if links.conversation_id else []
        return [links.turn, *conversation, *(turn for turn in links.earlier if turn in turns)]

    side_of = {placement.links.sample_id: placement.held_back for placement in placed}
    for placement in placed:
        groups.join(link_keys(placement.links), {placement.held_back})
    division, kept = Division(), []
    for links in usable:
        if links.sample_id in side_of:
            kept.append(links)
        elif links.turn in openings or len(groups.sides(link_keys(links))) > 1:
            division.bridges.append(links.sample_id)
        else:
            groups.join(link_keys(links), set())
            kept.append(links)

    first_question: dict[str, str | None] = {}
    for links in (*(one.links for one in placed), *kept):
        first_question.setdefault(groups.root(links.turn), links.question)
    # A question that is on both sides has been trained on.
    is_held = {one.links.question: one.held_back for one in sorted(placed, key=lambda one: not one.held_back)}
    is_held.pop(None, None)

    group_of: dict[str, str] = {}
    held: dict[str, bool | None] = {}
    for links in kept:
        root, sample_id = groups.root(links.turn), links.sample_id
        sides = {side_of[sample_id]} if sample_id in side_of else groups.sides([root])
        side = held[sample_id] = True in sides if sides else is_held.get(first_question[root])
        if is_held.get(links.question, bool(side)) != bool(side):
            division.bridges.append(sample_id)
        else:
            group_of[sample_id] = f"question:{first_question[root]}" if first_question[root] else root
    kept = [links for links in kept if links.sample_id in group_of]

    # Unlike its turns' keys, a conversation's sort name is the same in every installation, and so is the draw.
    names: dict[str, str] = {}
    for links in kept:
        root, name = group_of[links.sample_id], links.order_key or links.turn
        names[root] = min(name, names.get(root, name))
    free: dict[str, list[str]] = defaultdict(list)
    for links in kept:
        root, side = group_of[links.sample_id], held[links.sample_id]
        division.conversation_of[links.sample_id] = names[root]
        (free[root] if side is None else division.held_back if side else division.trainable).append(links.sample_id)
    division.free = list(free.values())
    # By turn, so that a newer copy of a question takes the older one's place.
    seniority = {placement.links.turn: rank for rank, placement in reversed(list(enumerate(placed)))}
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


def draw_of(conversation: str) -> str:
    """The sort key by which free conversations are held back. It hashes their content, so it is repeatable."""
    return hashes.digest(conversation)


def choose(in_order: Iterable[tuple[T, int]], count: int, min_size: int = 1) -> list[T]:
    """Picks whole conversations with `count` samples or just over. Each comes with its size, at least `min_size`."""
    chosen: list[T] = []
    smallest_passed: tuple[T, int] | None = None
    for conversation, size in in_order:
        if size <= count:
            chosen.append(conversation)
            count -= size
        elif smallest_passed is None or size < smallest_passed[1]:
            smallest_passed = conversation, size
        if count <= 0 or (smallest_passed and smallest_passed[1] <= min_size):
            break
    return [*chosen, smallest_passed[0]] if count > 0 and smallest_passed else chosen


def test_questions(held_back: Sequence[T]) -> list[T]:
    """The questions of one test. The oldest keep tests comparable, and the newest bring in new topics."""
    half = MAX_TEST_QUESTIONS // 2
    return list(held_back) if len(held_back) <= MAX_TEST_QUESTIONS else [*held_back[:half], *held_back[-half:]]


def _shared_openings(everyone: Iterable[Links]) -> set[str]:
    branches = defaultdict(set)
    for links in everyone:
        for turn, following in links.steps:
            branches[turn].add(following)
    return {turn for turn, following in branches.items() if len(following) > MAX_BRANCHES}


class _DisjointSets:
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
