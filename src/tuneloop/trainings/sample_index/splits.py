"""Keeps each sample's split up to date, by running `held_back.divide` on just the conversations that changed."""

from collections.abc import Iterable, Iterator, Mapping
from dataclasses import replace
from itertools import chain

from tuneloop.pipelines import held_back
from tuneloop.pipelines.held_back import MAX_BRANCHES, Links, Placement
from tuneloop.trainings.sample_index.index import Edge, SampleIndex

_AT_A_TIME = 2000


def place(index: SampleIndex, placed: Iterable[Placement]) -> None:
    """Adds samples that a training has put in a split, in the order in which it did."""
    relink(index, {}, index.add_placed(placed))


def relink(index: SampleIndex, leaving: Mapping[int, Links], entering: Mapping[int, Links]) -> None:
    """Removes and adds members, and marks as pending at least one member of each conversation that this changes."""
    leaving, entering = _with_questions(index, leaving), _with_questions(index, entering)
    keys = _keys([*leaving.values(), *entering.values()])
    linked_before = _linking(index, keys)
    index.clear_splits(leaving)
    index.replace_edges(_edges(leaving), _edges(entering))
    # The followers of a key that still links are reached through its owner.
    index.mark_pending(owning=keys, following=linked_before - _linking(index, keys))
    index.clear_pending(leaving.keys() - entering.keys())


def link_questions(index: SampleIndex, members: Mapping[int, str]) -> None:
    """Links members, given with their sample IDs, by their questions again after `reset_questions`."""
    asked = index.questions(members.values())
    index.replace_edges((), ((f"question:{asked[one]}", "", member) for member, one in members.items() if one in asked))
    index.mark_members_pending(members)


def assign_pending(index: SampleIndex) -> None:
    while members := index.pending(_AT_A_TIME):
        samples, placed, openings = _conversations_of(index, members)
        _assign(index, samples, [placed[member] for member in sorted(placed, reverse=True)], openings)
        index.clear_pending([*samples, *placed])


def _conversations_of(index: SampleIndex, members: set[int]) -> tuple[dict[int, Links], dict[int, Placement], set[str]]:
    """A breadth-first search for all that is linked to `members`, and the keys among them that are common openings."""
    samples: dict[int, Links] = {}
    placed: dict[int, Placement] = {}
    openings: set[str] = set()
    visited: set[str] = set()
    while members:
        more_samples, more_placed = index.members(members)
        samples |= more_samples
        placed |= more_placed
        found = [*more_samples.values(), *(placement.links for placement in more_placed.values())]
        branches = index.branch_counts(_keys(found) - visited, MAX_BRANCHES + 1)
        openings |= {key for key, count in branches.items() if count > MAX_BRANCHES}
        linking = branches.keys() - openings
        owned = {key for links in found for key in _owned(links)} - visited | linking
        visited |= owned
        linked = index.linked(owning=owned, following=linking)
        members = {member for member in linked if member not in samples and member not in placed}
    return samples, placed, openings


def _assign(index: SampleIndex, samples: Mapping[int, Links], placed: list[Placement], openings: set[str]) -> None:
    division = held_back.divide([links for _, links in sorted(samples.items())], placed, openings)
    held_turns = {placement.links.turn for placement in placed if placement.held_back}
    split_of = dict.fromkeys(division.bridges, ("bridge", 0))
    split_of |= dict.fromkeys(division.held_back, ("held_back", 0))
    split_of |= dict.fromkeys(division.trainable, ("trainable", 0))
    split_of |= {sample_id: ("free", len(members)) for members in division.free for sample_id in members}
    rows = []
    for seq, links in sorted(samples.items()):
        (split, size), conversation = split_of[links.sample_id], division.conversation_of.get(links.sample_id)
        draw = held_back.draw_of(conversation) if conversation and size else None
        rows.append((split, conversation, draw, size, split == "held_back" and links.turn in held_turns, seq))
    index.set_splits(rows)


def _linking(index: SampleIndex, keys: set[str]) -> set[str]:
    """The keys that link their owners to their followers. A common opening, such as "Hi", does not."""
    return {key for key, count in index.branch_counts(keys, MAX_BRANCHES + 1).items() if count <= MAX_BRANCHES}


def _with_questions(index: SampleIndex, members: Mapping[int, Links]) -> dict[int, Links]:
    asked = index.questions(links.sample_id for links in members.values())
    return {
        member: replace(links, question=asked[links.sample_id]) if links.sample_id in asked else links
        for member, links in members.items()
    }


def _owned(links: Links) -> list[str]:
    named = (("id", links.conversation_id), ("question", links.question))
    return [links.turn, *(f"{name}:{key}" for name, key in named if key)]


def _keys(members: Iterable[Links]) -> set[str]:
    return {key for links in members for key in chain(_owned(links), links.earlier)}


def _edges(members: Mapping[int, Links]) -> Iterator[Edge]:
    for member, links in members.items():
        yield from ((key, "", member) for key in _owned(links))
        yield from ((turn, following, member) for turn, following in links.steps)
