from hypothesis import given
from hypothesis import strategies as st

from tests.support.judging import rows
from tuneloop.console import charts, highlights
from tuneloop.evaluation import verdict
from tuneloop.prompts.conversation import Answer

numbers = st.integers(-(10**9), 10**9).map(lambda number: number / 10**4)


@given(st.text("ab .\n<é", max_size=30), st.text("ab .\n<é", max_size=30))
def test_marking_differences_loses_no_text_and_leaves_what_is_shared(left, right):
    sides = highlights.differences(Answer(left), Answer(right))
    assert ["".join(piece for piece, _ in side) for side in sides] == [left, right]
    shared = ["".join("".join(piece.split()) for piece, marked in side if not marked) for side in sides]
    assert shared[0] == shared[1] or not (left and right)


def test_only_the_words_that_differ_are_marked():
    _, right = highlights.differences(Answer("It ships on Monday."), Answer("It ships on Friday."))
    assert right == [("It ships on ", False), ("Friday", True), (".", False)]


@given(st.lists(st.none() | numbers | st.just(float("nan")), max_size=30), st.sampled_from(["line", "columns"]))
def test_every_mark_is_inside_its_chart(values, kind):
    drawn = charts.chart("", [""] * len(values), [charts.Series("", kind, "main", values)], str)
    assert all(0 <= mark.x <= 100 and 0 <= mark.y <= 100 for mark in drawn.series[0][1])
    assert 2 <= len(drawn.y_ticks) <= 7


@given(*[st.integers(0, 60)] * 4)
def test_a_dot_is_in_the_green_exactly_when_its_bar_is_met(wins, losses, ties, failed):
    for gauge in map(charts.gauge, verdict.decide(rows(wins, losses, ties, failed=failed)).bars):
        if gauge.at is not None:
            assert 0 <= gauge.at <= 100
            assert (gauge.at <= gauge.mark if gauge.passes_below else gauge.at >= gauge.mark) == gauge.bar.met
