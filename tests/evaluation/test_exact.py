"""What the judges decide without a model."""

import json

import pytest
from hypothesis import given
from hypothesis import strategies as st

from tests.support.judging import answer, calls, case, score
from tuneloop.evaluation.judges.builtin import BuiltInJudge
from tuneloop.evaluation.judges.exact import ExactJudge
from tuneloop.evaluation.judges.interface import Criteria
from tuneloop.evaluation.judges.llm import LlmJudge
from tuneloop.prompts.tasks import Task


def never(_):
    raise AssertionError("Exact comparison should have decided.")


LABELS = Criteria(stock=frozenset({"lost card", "3"}))
JUDGES = [ExactJudge(), BuiltInJudge(never, LABELS), LlmJudge("big", never, LABELS)]
SONG = "i heard it through the grapevine"
PARIS, ROME = ("weather", {"city": "Paris"}), ("weather", {"city": "Rome"})


@pytest.mark.parametrize("judge", JUDGES, ids=lambda judge: judge.spec.name)
@pytest.mark.parametrize(
    ("right", "matching", "differing"),
    [
        ("lost card", ["  LOST\n card "], ["lost cards", "It is: lost card", " "]),
        (
            "card_arrival",
            ["Card_Arrival", "card arrival", '"card_arrival."'],
            ["card_arrival or card_linking", calls(PARIS)],
        ),
        ("Straße é", ["STRASSE e\u0301"], [""]),
        ("3", ["3.0"], ["It is 3."]),
        ("€5", ["5", "5.00 €", "EUR 5", "5 euros"], ["$5", "5 kg", "€50", "-€5", "5k", "five or so"]),
        ("1,200.50", ["1200.5", "1.2005e3", "1200.5 km"], ["1,200", "120050", "1200.5 million"]),
        ("2 kg", ["2kg", "2 kilograms"], ["2 lb", "2000 g"]),
        ("5 apples", ["5", "5.0 apples"], ["5 pears"]),
        ("1.5 million", ["1,500,000"], ["1.5"]),
        ("-0.5", ["−.5"], ["0.5"]),
        ("007", [], ["7"]),
        ("1" * 40, [], ["1" * 39 + "2"]),
        ('{"a": 1, "b": [true, "X"]}', ['{"b":[true,"x"],"a":1.0}', '```json\n{"a":1,"b":[true,"X"]}\n```'], ["{"]),
        ('{"a": 1}', [], ['{"a": true}', '{"a": "1"}', '{"a": 1, "b": 0}', "{}", "[" * 9999, '{"a": NaN}']),
        ("[1, 2]", ["[1,2]"], ["[2, 1]", "[1, 2, 3]"]),
        ('{"sql": "select id from users where age > 5"}', [], ['{"sql": "select id from users where age > 6"}']),
        (calls(PARIS, ROME), [calls(ROME, PARIS)], [calls(PARIS), calls(PARIS, PARIS), calls(PARIS, ROME, ROME)]),
        (calls(PARIS), [calls(("weather", '{ "city":"paris" }'))], [calls(("Weather", PARIS[1])), "Paris"]),
        (calls(PARIS), [], [calls(("weather", '{"city": "Par')), calls(("weather", {"city": "Paris, France"}))]),
        (calls(("play", {"song": SONG})), [], [calls(("play", {"song": "heard it through the grapevine"}))]),
        (calls(("play", {"song": "Let It Be Me Again"})), [], [calls(("play", {"song": "Let It Be"}))]),
    ],
)
def test_labels_numbers_json_and_tool_calls(judge, right, matching, differing):
    answers = [answer(one) for one in [right, *matching, *differing]]
    scores = judge.score([case(right, question=f"Play {SONG}")] * len(answers), answers)
    assert [one.value for one in scores] == [1] * (1 + len(matching)) + [0] * len(differing)


@pytest.mark.parametrize(
    ("right", "given", "value"),
    [
        ("42", "6 times 7 is 42.", 0.9),
        ("1960", "On July 4, 1960", 0.9),
        ("€5", "It costs 5 euros in all.", 0.9),
        ("€5", "It costs $5.", 0),
        *[("42", wrong, 0) for wrong in ["It is not 42", "41, 42", "5000 or 42", "It is 42.5", "It is -42", "A42"]],
    ],
)
def test_a_number_may_be_given_in_a_sentence(right, given, value):
    assert score(BuiltInJudge(never), right, given, "What is 6 times 7?").value == value
    assert score(ExactJudge(), right, given).value == 0


@pytest.mark.parametrize(("right", "wrong"), [("1.10", "1.1"), ("250.0", "250.00"), ("5%", "5"), ("3 days", "3")])
def test_labels_that_are_equal_as_numbers_are_still_two_labels(right, wrong):
    judge = BuiltInJudge(never, Criteria(Task("label", labels=2)))
    assert [score(judge, right, given).value for given in (f"{right}.", wrong)] == [1, 0]


def test_any_right_answer_will_do_and_none_leaves_the_row_unscored():
    scores = ExactJudge().score([case("a", "b"), case(), case(" ")], [answer("B")] * 3)
    assert [one and one.value for one in scores] == [1, None, None]


def test_a_fault_names_its_field():
    assert "weather.city" in score(ExactJudge(), calls(PARIS), calls(ROME)).reason


def test_the_higher_score_wins():
    compared = ExactJudge().compare([case("a")] * 3 + [case()], [*map(answer, "aaba")], [*map(answer, "baaa")])
    assert [one.winner for one in compared] == ["candidate", "tie", "opponent", None]


def test_rubrics_differ_where_scores_would():
    judges = [*JUDGES, LlmJudge("other", never)]
    for criteria in (Criteria(rules={"a": "ignore"}), Criteria(rules={"a": "exact"})):
        judges += [BuiltInJudge(never, criteria), LlmJudge("big", never, criteria)]
    assert len({repr(judge.spec) for judge in judges}) == len(judges)


values = st.recursive(
    st.none() | st.booleans() | st.integers() | st.text(max_size=8),
    lambda inner: st.lists(inner, max_size=3) | st.dictionaries(st.text(max_size=4), inner, max_size=3),
    max_leaves=8,
)


@given(values)
def test_json_matches_however_it_is_written(value):
    written = json.dumps([value], indent=2, sort_keys=True, ensure_ascii=False)
    assert score(ExactJudge(), json.dumps([value]), written).passed
