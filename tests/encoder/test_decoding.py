"""From right answers to targets, and from scores back to answers."""

import json
import math
from dataclasses import asdict

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from tests.support.lessons import user
from tests.support.tiny_encoder import word_pieces
from tuneloop.base.errors import Unprocessable
from tuneloop.engine.encoder import rows, targets
from tuneloop.models.encoder.runtime import reading
from tuneloop.models.encoder.runtime.chunks import Chunker
from tuneloop.models.encoder.runtime.decoding import Scores, decode, log_softmax, read_number, whole_number
from tuneloop.models.encoder.runtime.forms import Forms
from tuneloop.models.interface import Example
from tuneloop.prompts import spans
from tuneloop.prompts.conversation import Answer, Prompt, tool_call
from tuneloop.prompts.tasks import Field, Task

CUTTER = Chunker(word_pieces())
TEXT = "Book New York or Rome, the 2nd, for 1,200.50 at -3"
SURE = 30.0


def field(name, kind, tool=None, **rest):
    return Field(tool, tuple(name.split(".")), kind, **rest)


def example(answer, tool=None):
    said = Answer("", [tool_call(tool, answer, "a")]) if tool else Answer(json.dumps(answer))
    return Example(Prompt(user(TEXT)), Answer(answer) if isinstance(answer, str) else said)


def taught(fields, answers):
    return targets.of(Task("fields", fields=tuple(fields)), [example(answer) for answer in answers])


def decoded(forms, choices, copies=(), tools=None):
    """What a model says that is sure of these targets, once its forms have been stored."""
    forms, turns = Forms.from_json(json.loads(json.dumps(asdict(forms)))), reading.turns(user(TEXT))
    chunks = CUTTER.cut(turns)
    heads = [SURE * (np.arange(size) == choices.get(head)) for head, size in enumerate(forms.head_sizes)]
    tags = SURE * (rows.marked(turns, np.zeros(1), copies).tags(chunks)[:, None] == np.arange(forms.tags))
    return decode(forms, Scores(np.concatenate(heads), tags if forms.tags else None), turns, chunks, tools)


def echoed(found):
    return [decoded(found.forms, row.choices, row.copies) for row in found.rows]


ROUND_TRIPS = {
    "choices": ([field("a", "choice")], [{"a": one} for one in ("x", "é", True, False, 0, 1, 2.5, None)]),
    "a choice left out": ([field("a", "choice"), field("b", "choice")], [{"a": "x", "b": 0}, {"b": 1}, {}]),
    "a list of choices": ([field("a", "choice", is_list=True)], [{"a": one} for one in (["z", "b"], ["b"], [])]),
    "a null span": ([field("a", "span")], [{"a": "New York"}, {"a": None}]),
    "an empty span": ([field("a", "span")], [{"a": "Rome"}, {"a": ""}]),
    "a span left out": ([field("a", "span"), field("b", "span")], [{"a": "Rome", "b": "York"}, {"b": "Rome"}]),
    "a list of spans": ([field("a", "span", is_list=True)], [{"a": one} for one in (["New York", "Rome"], [])]),
    "spans side by side": ([field("a", "span", is_list=True)], [{"a": ["New", "York"]}]),
    "numbers": ([field("a", "span")], [{"a": one} for one in (2, 1200.5, -3, None)]),
    "always null": ([field("a", "choice"), field("b", "span")], [{"a": "x", "b": None}]),
    "nested": ([field("a.b.c", "span"), field("d", "choice")], [{"a": {"b": {"c": "Rome"}}, "d": 1}]),
    "a null object": (
        [field("a.city", "span"), field("a.paid", "choice"), field("a.size", "span"), field("b", "choice")],
        [{"a": {"city": "Rome", "paid": paid, "size": 2}, "b": 0} for paid in (True, False)] + [{"a": None, "b": 0}],
    ),
    "null objects in each other": (
        [field("a.b.c", "choice"), field("a.d", "choice")],
        [{"a": {"b": {"c": 0}, "d": False}}, {"a": {"b": None, "d": True}}, {"a": None}],
    ),
    "an object left out": ([field("a.b", "choice")], [{"a": {"b": False}}, {}]),
    "an object of nulls": ([field("a.b", "span")], [{"a": {"b": "Rome"}}, {"a": {"b": None}}]),
    "an empty object": ([field("a.b", "span")], [{"a": {"b": "Rome"}}, {"a": {}}]),
    "an object that is always empty": ([field("a", "choice")], [{"a": 1, "options": {}}]),
}


@pytest.mark.parametrize("name", ROUND_TRIPS)
def test_a_model_that_has_learned_its_targets_gives_the_right_answers(name):
    fields, answers = ROUND_TRIPS[name]
    said = echoed(taught(fields, answers))
    assert [one.text for one in said] == [json.dumps(answer, ensure_ascii=False) for answer in answers]
    assert all(-1e-9 < one.logprob <= 0 for one in said)


def test_an_object_that_holds_anything_holds_all_that_it_requires():
    found = taught(*ROUND_TRIPS["a null object"])
    said = decoded(found.forms, found.rows[-1].choices, found.rows[0].copies)
    assert json.loads(said.text)["a"] == {"city": "Rome", "paid": True, "size": 2} and said.logprob < -SURE + 1


@pytest.mark.parametrize("slot", [field("a", "span"), field("a", "choice", is_list=True)], ids=["span", "choices"])
def test_a_field_that_was_never_empty_is_filled_with_doubt(slot):
    said = decoded(taught([slot], [{"a": ["Rome"] if slot.is_list else "Rome"}]).forms, {0: 0, 1: 0})
    assert json.loads(said.text)["a"] and said.logprob < -SURE + 1


@pytest.mark.parametrize(("value", "empty"), [("Because.", ""), (["One.", "Two."], []), ({"Ann": "x"}, {})])
def test_ignored_free_text_is_left_empty(value, empty):
    (said,) = echoed(taught([field("why", "text", rule="ignore"), field("a", "choice")], [{"why": value, "a": 1}]))
    assert (json.loads(said.text), said.logprob) == ({"why": empty, "a": 1}, 0)


def test_an_ignored_number_is_the_lowest_that_was_seen():
    said = echoed(taught([field("stars", "text", rule="ignore")], [{"stars": 4.5}, {"stars": 1.5}]))
    assert {one.text for one in said} == {'{"stars": 1.5}'}


def test_an_ignored_choice_is_made_but_adds_no_doubt():
    said = decoded(taught([field("a", "choice", rule="ignore")], [{"a": "x"}, {"a": "y"}]).forms, {})
    assert (said.text, said.logprob) == ('{"a": "x"}', 0)


def test_tools():
    fields = (field("city", "span", "book"), field("body", "text", "mail", rare=True))
    calls = [("book", {"city": "Rome"}), ("stop", {}), ("mail", {"body": "Dear Ann"}), ("unknown", {})]
    examples = [example(arguments, tool) for tool, arguments in calls] + [example("Sorry.")]
    found = targets.of(Task("fields", tools=("book", "mail", "stop"), fields=fields), examples)
    book, stop, mail = echoed(found)
    assert [(one.tool, json.loads(one.text)) for one in (book, stop, mail)] == [*calls[:2], ("mail", {"body": ""})]
    assert mail.logprob < -SURE < -1e-9 < min(book.logprob, stop.logprob)  # It knows that it cannot write the mail.
    forced = decoded(found.forms, found.rows[0].choices, tools=["stop"])
    assert (forced.tool, forced.logprob) == ("stop", pytest.approx(-SURE))


def test_labels_take_their_commonest_spelling_and_strays_are_not_learned():
    stray = "I am sorry, but I cannot tell which queue this message belongs in."
    answers = ["lost_card", "Lost card.", "lost_card", "refund", stray, "refund"]
    found = targets.of(Task("label"), [*map(example, answers), example({}, "stop"), example("")])
    assert [one.text for one in echoed(found)] == ["lost_card"] * 3 + ["refund"] * 2


@pytest.mark.parametrize(
    ("task", "code"),
    [
        (Task("text"), "NEEDS_DECODER"),
        (Task("fields", fields=(field("why", "text"),)), "NEEDS_DECODER"),
        (Task("fields", fields=(field("a", "choice"),)), "NOTHING_TO_TRAIN"),
    ],
)
def test_what_cannot_be_learned_is_refused(task, code):
    with pytest.raises(Unprocessable) as caught:
        targets.of(task, [example("Plain words.")])
    assert caught.value.code == code


@given(st.integers(0, 10**6))
def test_the_probabilities_of_different_answers_sum_to_at_most_one(seed):
    fields = [field("a", "choice", "x"), field("b", "choice", "y", is_list=True), field("c.d", "span", "y")]
    calls = [("x", {"a": 1}), ("x", {}), ("y", {"b": ["p", "q"], "c": None}), ("y", {"b": ["p"], "c": {"d": "Rome"}})]
    task = Task("fields", tools=("x", "y", "z"), fields=tuple(fields))
    forms, turns = targets.of(task, [example(one, tool) for tool, one in calls]).forms, reading.turns(user("Rome"))
    rng = np.random.default_rng(seed)
    scores = Scores(rng.normal(0, 8, sum(forms.head_sizes)), rng.normal(0, 8, (1, forms.tags)))
    said = [decode(forms, scores, turns, CUTTER.cut(turns), [tool]) for tool in task.tools]
    assert tuple(one.tool for one in said) == task.tools
    assert sum(math.exp(one.logprob) for one in said) <= 1 + 1e-12


@given(st.lists(st.floats(-1e4, 1e4, width=32), min_size=1, max_size=8))
def test_a_heads_probabilities_sum_to_one(scores):
    assert np.exp(log_softmax(np.array(scores, np.float32))).sum() == pytest.approx(1)


def test_the_surest_answers_are_still_told_apart():
    assert log_softmax(np.float32([50, 0]))[0] < log_softmax(np.float32([60, 0]))[0] < 0


@given(
    st.integers(-(10**20), 10**20) | st.integers(-(10**8), 10**8).map(lambda cents: cents / 100),
    st.sampled_from(["{}", "{:,}"]),
    st.sampled_from([{}, {",": ".", ".": ","}, {"-": "\u2212"}, dict(zip("0123", "０١２३", strict=True))]),
    st.sampled_from(["{}", "${}", "{}%", "({})", "{}nd", "{}.", "約{}個"]),
)
def test_a_number_is_read_as_it_was_found(value, form, letters, around):
    text = around.format(form.format(value).translate(str.maketrans(letters)))
    for start, end in spans.find(value, text):
        assert read_number(text[start:end]) == read_number(text) == value


@given(st.text("0129.,-", max_size=9))
def test_whatever_number_is_found_is_read_back(text):
    for value, places in spans.Text(text)._numbers.items():
        assert [read_number(text[start:end]) for start, end in places] == [value] * len(places)


@pytest.mark.parametrize(
    "text", ["", "two", "nan", "inf", "1e5", "1_000", "3 or 4", "1,2,3", "9" * 5000], ids=lambda text: text[:9]
)
def test_what_is_not_one_number_is_not_read(text):
    assert read_number(text) is None


@pytest.mark.parametrize(
    ("text", "copied", "whole"),
    [
        ("refund -12.50 today", "12", "-12.50"),
        ("pay 1,200.50.", "200", "1,200.50"),
        ("order A-17", "17", "17"),
        ("from 3-5", "5", "5"),
        ("seats 1,2,3", "2", "2"),
    ],
)
def test_a_number_is_copied_whole(text, copied, whole):
    start, end = whole_number(text, text.index(copied), text.index(copied) + len(copied))
    assert text[start:end] == whole


def test_a_value_is_marked_once_and_its_other_mentions_teach_nothing():
    turns = reading.turns([*user("rome today"), *user("new york or york , rome")])
    row = rows.marked(turns, np.zeros(1), [(1, "York"), (3, "New York"), (5, "Rome")])
    assert row.is_whole and row.tags(CUTTER.cut(turns)).tolist() == [targets.UNKNOWN, 0, 3, 4, 0, 1, 0, 5]
    assert not rows.marked(turns, np.zeros(1), [(1, "Oslo")]).is_whole
