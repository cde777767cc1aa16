from itertools import combinations

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from tuneloop.pipelines import held_back
from tuneloop.pipelines.held_back import Links, Placement, divide, first_need, wanted


def links(sample_id, path, conversation_id=None):
    """`path` has a letter for each turn, so a sample continues those whose paths begin its own."""
    return Links(sample_id, conversation_id, path, tuple(path[:end] for end in range(1, len(path))))


def choose(division, count):
    chosen = held_back.choose([(members, len(members)) for members in division.free], count)
    return [one for members in chosen for one in members]


def related(a, b):
    same_conversation = a.conversation_id is not None and a.conversation_id == b.conversation_id
    return same_conversation or a.turn.startswith(b.turn) or b.turn.startswith(a.turn)


arrival = st.tuples(st.text("abcde", min_size=1, max_size=4), st.sampled_from([None, None, None, "x", "y", "z"]))


@pytest.mark.slow
@settings(max_examples=300)
@given(st.lists(st.tuples(st.lists(arrival, max_size=12), st.integers(0, 5), st.integers(0, 3)), max_size=5))
def test_related_samples_never_end_on_different_sides_whenever_they_arrive(rounds):
    usable, placed = [], []
    for number, (arrivals, count, deleted) in enumerate(rounds):
        usable = usable[deleted:] + [links(f"{number}-{n}", *one) for n, one in enumerate(arrivals)]
        division = divide(usable, placed)
        groups = [division.held_back, division.trainable, division.bridges, *division.free]
        assert sorted(one for group in groups for one in group) == sorted(one.sample_id for one in usable)
        held = {*division.held_back, *choose(division, count)}
        known = {one.links.sample_id: one.held_back for one in placed}
        assert all(known.get(one.sample_id, one.sample_id in held) == (one.sample_id in held) for one in usable)
        placed += [
            Placement(one, one.sample_id in held, number)
            for one in usable
            if one.sample_id not in known and one.sample_id not in division.bridges
        ]
        assert not [
            (a, b) for a, b in combinations(placed, 2) if a.held_back != b.held_back and related(a.links, b.links)
        ]


def test_a_sample_that_would_join_the_sides_is_left_out():
    placed = [Placement(links("tested", "a", "x"), True, 1), Placement(links("trained", "b"), False, 1)]
    division = divide([links("bridge", "bc", "x"), links("follows", "ac")], placed)
    assert (division.bridges, division.held_back) == (["bridge"], ["follows"])


def test_a_common_greeting_does_not_make_everyone_one_conversation():
    strangers = [Links(f"s{n}", None, f"turn{n}", ("hi",)) for n in range(100)]
    division = divide([Links("greeting", None, "hi", ()), *strangers], [])
    assert (division.bridges, len(choose(division, 10))) == (["greeting"], 10)


def test_examples_in_a_shared_prompt_link_nothing():
    assert len(divide([Links(f"s{n}", None, f"turn{n}", ("example",)) for n in range(5)], []).free) == 5


@given(st.integers(1, 3000), st.integers(5, 20), st.integers(1, 300))
def test_the_first_need_is_the_least_that_leaves_enough(first_train, percent, floor):
    need = first_need(first_train, percent, floor)
    assert need - wanted(need, percent, floor, 0) >= first_train > need - 1 - wanted(need - 1, percent, floor, 0)


def test_the_default_need():
    assert first_need(1000, 5, 100) == 1100


def test_a_test_asks_the_oldest_and_the_newest():
    assert held_back.test_questions(range(2000)) == [*range(750), *range(1250, 2000)]
    assert held_back.test_questions(range(1500)) == list(range(1500))


def asking(sample_id, question, conversation_id=None):
    return Links(sample_id, conversation_id, sample_id, (), question=question)


def test_askings_of_a_question_follow_its_side():
    placed = [Placement(asking("tested", "p"), True, 1), Placement(asking("trained", "q"), False, 1)]
    division = divide([asking("a", "p"), asking("b", "q"), asking("c", "r"), asking("d", "r")], placed)
    assert (division.held_back, division.trainable, division.free) == (["a"], ["b"], [["c", "d"]])


def test_a_question_on_both_sides_is_no_longer_tested():
    tested, trained = asking("tested", "p"), asking("trained", "p")
    division = divide([tested, trained, asking("new", "p")], [Placement(tested, True, 1), Placement(trained, False, 1)])
    assert (division.held_back, division.bridges, division.trainable) == ([], ["tested"], ["trained", "new"])


def test_a_common_reply_joins_no_conversations():
    chats = [asking(f"{said} {n}", said, f"c{n}") for n in range(30) for said in (f"question {n}", "yes")]
    assert list(map(len, divide(chats, []).free)) == [2] * 30
    held = divide(chats, [Placement(one, True, 1) for one in chats[:2]])
    assert held.bridges == [f"yes {n}" for n in range(1, 30)]
