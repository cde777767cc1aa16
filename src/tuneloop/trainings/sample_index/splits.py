"""Keeps each sample's side. `held_back.divide` decides, over just the conversations that a change has touched."""

from collections.abc import Iterable, Iterator, Mapping
from itertools import chain

from tuneloop.pipelines import held_back
from tuneloop.pipelines.held_back import MAX_BRANCHES, Links, Placed
from tuneloop.trainings.sample_index import trained_samples
from tuneloop.trainings.sample_index.index import AMONG, LINKS, SampleIndex, links_of, links_row

_AT_A_TIME = 2000
_OWNERS = f"SELECT member FROM knots WHERE following = '' AND key IN {AMONG}"
_FOLLOWERS = f"SELECT member FROM knots WHERE following > '' AND key IN {AMONG}"
_JUNCTIONS = f"""
SELECT value, (
    SELECT count(*)
    FROM (SELECT DISTINCT following FROM knots WHERE key = value AND following > '' LIMIT {MAX_BRANCHES + 1})
)
FROM json_each(?)
WHERE EXISTS (SELECT 1 FROM knots WHERE key = value AND following > '')
    AND EXISTS (SELECT 1 FROM knots WHERE key = value AND following = '')
"""
_PUT = f"""
UPDATE candidates SET side = ?, conversation = ?, draw = ?, together = ?, held_before = ?,
    unseen = {trained_samples.UNSEEN}, unlearned = {trained_samples.UNLEARNED}
WHERE seq = ?
"""


def place(register: SampleIndex, placed: Iterable[Placed]) -> None:
    """In the order in which they were placed."""
    ranked = dict(enumerate(placed, register.value("SELECT coalesce(max(rank), 0) + 1 FROM placed")))
    rows = ((rank, *links_row(one.links), one.held_back, one.training_number) for rank, one in ranked.items())
    register.run_each("INSERT INTO placed VALUES (?, ?, ?, ?, ?, ?, ?, ?)", rows)
    relink(register, {}, {-rank: one.links for rank, one in ranked.items()})


def relink(register: SampleIndex, leaving: Mapping[int, Links], entering: Mapping[int, Links]) -> None:
    """Notes as unsettled a member, at least, of every conversation that this changes."""
    keys = _keys([*leaving.values(), *entering.values()])
    bound_before = _binding(register, keys)
    register.run_each("DELETE FROM knots WHERE key = ? AND following = ? AND member = ?", _knots(leaving))
    register.run_each("INSERT INTO knots VALUES (?, ?, ?)", sorted(_knots(entering)))
    register.run(f"INSERT OR IGNORE INTO unsettled {_OWNERS}", keys)
    # Where a key binds, its owner leads to its followers.
    register.run(f"INSERT OR IGNORE INTO unsettled {_FOLLOWERS}", bound_before - _binding(register, keys))
    register.run(f"DELETE FROM unsettled WHERE member IN {AMONG}", leaving.keys() - entering.keys())


def settle(register: SampleIndex) -> None:
    while members := register.column("SELECT member FROM unsettled LIMIT ?", _AT_A_TIME):
        sound, placed, openings = _conversations_of(register, set(members))
        _put(register, sound, [one for _, one in sorted(placed.items(), reverse=True)], openings)
        register.run(f"DELETE FROM unsettled WHERE member IN {AMONG}", [*sound, *placed])


def _conversations_of(register: SampleIndex, members: set[int]) -> tuple[dict[int, Links], dict[int, Placed], set[str]]:
    """These members and all that are linked to them, and the openings among their keys."""
    sound: dict[int, Links] = {}
    placed: dict[int, Placed] = {}
    openings: set[str] = set()
    tried: set[str] = set()
    while members:
        found = []
        for seq, *row in register.run(f"SELECT seq, {LINKS} FROM candidates WHERE seq IN {AMONG}", members):
            found.append(sound.setdefault(seq, links_of(row)))
        ranks = [-member for member in members if member < 0]
        for rank, *row in register.run(f"SELECT * FROM placed WHERE rank IN {AMONG}", ranks):
            found.append(placed.setdefault(-rank, Placed(links_of(row), bool(row[-2]), row[-1])).links)
        branches = _branches(register, _keys(found) - tried)
        openings |= {key for key, count in branches.items() if count > MAX_BRANCHES}
        binding = branches.keys() - openings
        owned = {key for links in found for key in _owned(links)} - tried | binding
        tried |= owned
        linked = {*register.column(_OWNERS, owned), *register.column(_FOLLOWERS, binding)}
        members = {member for member in linked if member not in sound and member not in placed}
    return sound, placed, openings


def _put(register: SampleIndex, sound: Mapping[int, Links], placed: list[Placed], openings: set[str]) -> None:
    division = held_back.divide([links for _, links in sorted(sound.items())], placed, openings)
    held_turns = {one.links.turn for one in placed if one.held_back}
    where = dict.fromkeys(division.bridges, ("bridge", 0))
    where |= dict.fromkeys(division.held_back, ("held_back", 0))
    where |= dict.fromkeys(division.trainable, ("trainable", 0))
    where |= {sample_id: ("free", len(members)) for members in division.free for sample_id in members}
    rows = []
    for seq, links in sorted(sound.items()):
        (side, together), conversation = where[links.sample_id], division.conversation_of.get(links.sample_id)
        draw = held_back.draw_of(conversation) if conversation and together else None
        rows.append((side, conversation, draw, together, side == "held_back" and links.turn in held_turns, seq))
    register.run_each(_PUT, rows)


def _branches(register: SampleIndex, keys: set[str]) -> dict[str, int]:
    """In how many ways each key goes on, if it has both an owner and a follower."""
    return dict(register.run(_JUNCTIONS, keys))


def _binding(register: SampleIndex, keys: set[str]) -> set[str]:
    return {key for key, count in _branches(register, keys).items() if count <= MAX_BRANCHES}


def _owned(links: Links) -> list[str]:
    return [links.turn, f"id:{links.conversation_id}"] if links.conversation_id else [links.turn]


def _keys(everyone: Iterable[Links]) -> set[str]:
    return {key for links in everyone for key in chain(_owned(links), links.earlier)}


def _knots(members: Mapping[int, Links]) -> Iterator[tuple[str, str, int]]:
    for member, links in members.items():
        yield from ((key, "", member) for key in _owned(links))
        yield from ((turn, following, member) for turn, following in links.steps)
