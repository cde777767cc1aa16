from dataclasses import replace

import pytest
from hypothesis import given
from hypothesis import strategies as st
from jsonschema import Draft202012Validator
from pydantic import TypeAdapter
from scipy.stats import binomtest

from tests.support.judging import answer, calls, case
from tuneloop.base import json_schemas
from tuneloop.evaluation.grader_rules import Rule
from tuneloop.evaluation.grading import Grader, grade
from tuneloop.evaluation.judge_agreement import Agreement
from tuneloop.evaluation.judges.exact import ExactJudge
from tuneloop.evaluation.judges.with_graders import JudgeWithGraders
from tuneloop.samples import pairs
from tuneloop.samples.pairs import RankedAnswer

CITY = {"type": "object", "properties": {"city": {"type": "string", "pattern": "^[A-Z]"}}, "required": ["city"]}


def by(kind, weight=1, when=None, **rule):
    return Grader(rule.get("name", kind), TypeAdapter(Rule).validate_python({"kind": kind, **rule}), weight, when)


def offering(*names):
    asked = case()
    tools = [{"type": "function", "function": {"name": name}} for name in names]
    return replace(asked, prompt=replace(asked.prompt, tools=tools))


EVERY_KIND = [
    (
        by("phrases", required=["thank you"], forbidden=["can't"]),
        case(),
        ["THANK\n you!"],
        ["Thanks", "Thank you, I can’t"],
    ),
    (by("phrases", forbidden=["Zürich"]), case(), ["Bern"], ["ZÜRICH", calls(("go", {"to": "Zürich"}))]),
    (by("pattern", pattern=r"^\d{3}$"), case(), [" 123\n"], ["1234", "12\n123"]),
    (by("pattern", pattern="sorry", must_match=False, ignore_case=True), case(), ["Done."], ["So Sorry."]),
    (by("json_schema", schema=CITY), case(), ['{"city": "Rome"}'], ['{"city": "rome"}', "{}", "Rome", "[" * 999]),
    (by("number", expected=0.3, tolerance=0.1), case(), ["0.4", "It is 0.2."], ["0.41", "0.3 or 7", "none"]),
    (by("json_schema", schema={"multipleOf": 0.01}), case(), ["19.99", "1" * 400], ["19.999"]),
    (by("number", expected=42), case(), ["First 30, then 12. " * 20 + "It is 42.", "30 + 12 = 42"], ["42? No. 41."]),
    (by("number", tolerance_percent=10), case("200 kg"), ["220", "180 kilograms"], ["221", "200 km"]),
    (
        by("tool_called", name="weather", arguments_schema=CITY),
        offering("weather", "time"),
        [calls(("time", {}), ("weather", {"city": "Rome"}))],
        ["weather", calls(("time", {})), calls(("weather", {}))],
    ),
    (by("right_answer"), case("Lost card"), ["lost  CARD"], ["lost cards"]),
]


@pytest.mark.parametrize(("grader", "asked", "passing", "failing"), EVERY_KIND)
def test_each_kind_passes_what_it_should_and_never_an_empty_answer(grader, asked, passing, failing):
    scores = [grade([grader], asked, answer(one)).value for one in (*passing, *failing, "", " \n")]
    assert scores == [1] * len(passing) + [0] * (len(failing) + 2)


def test_a_rule_that_does_not_apply_is_skipped():
    idle = [
        by("right_answer"),
        by("number"),
        by("tool_called", name="weather"),
        by("pattern", when="refund", pattern="x"),
    ]
    assert grade(idle, offering("time"), answer("No.")) is None
    assert grade([by("number")], case("Paris"), answer("5")) is None
    score = grade([*idle, by("phrases", 3, required=["no"])], case(question="A REFUND?"), answer("No."))
    assert (score.value, score.dimensions) == (0.75, {"pattern": 0, "phrases": 1})


def test_patterns_that_would_backtrack_for_ever_finish():
    evil, text = "^(a+)+$", "a" * 100_000 + "!"
    shapes = [
        {"additionalProperties": {"pattern": evil}},
        {"patternProperties": {evil: {}}, "additionalProperties": False},
    ]
    shapes.append({"propertyNames": {"$schema": "http://json-schema.org/draft-07/schema#", "pattern": evil}})
    assert grade([by("pattern", pattern=evil)], case(), answer(text)).value == 0
    assert grade([by("right_answer", when=evil)], case("x", question=text), answer("x")) is None
    assert all(json_schemas.first_error(shape, {text: text}) for shape in shapes)


values = st.recursive(
    st.none() | st.booleans() | st.integers(0, 2) | st.sampled_from([1.0, "a", "ab", "b"]),
    lambda inner: st.lists(inner, max_size=3) | st.dictionaries(st.sampled_from(["a", "ab", "b"]), inner),
    max_leaves=5,
)
shapes = st.recursive(
    st.booleans() | st.sampled_from([{"pattern": "^a"}, {"uniqueItems": True}, {"type": "integer"}]),
    lambda inner: st.fixed_dictionaries(
        {},
        optional={
            "properties": st.fixed_dictionaries({"b": inner}),
            "patternProperties": st.fixed_dictionaries({"a$": inner}),
            "additionalProperties": inner,
            "items": inner,
            "not": inner,
        },
    ),
    max_leaves=5,
)


@given(shapes, values)
def test_a_schema_means_what_it_does_to_the_stock_validator(shape, value):
    assert (json_schemas.first_error(shape, value) is None) == Draft202012Validator(shape).is_valid(value)


@pytest.mark.parametrize("items", [[1, 1.0], [1, True], [{"a": 1, "b": 2}, {"b": 2.0, "a": 1}], [[0], [False]]])
def test_items_are_alike_as_json_says(items):
    shape = {"uniqueItems": True}
    assert (json_schemas.first_error(shape, items) is None) == Draft202012Validator(shape).is_valid(items)


def test_a_person_outranks_a_grader_and_a_grader_the_judge():
    def score(asked, given):
        return (
            JudgeWithGraders(ExactJudge(), [by("phrases", required=["gladly"])])
            .score([asked], [answer(given)])[0]
            .value
        )

    assert score(replace(case("No."), reviewed=True), "No.") == 1
    assert score(case("No."), "No.") == 0
    assert (score(case(), "Gladly."), score(replace(case(), marked_bad=answer("Gladly.")), "gladly.")) == (1, 0)
    # Keeping the rules does not make a wrong answer right.
    assert score(replace(case("No."), reviewed=True), "Gladly.") == 0


def test_rewording_the_answer_that_was_marked_bad_wins_nothing():
    judge = JudgeWithGraders(ExactJudge(), [by("phrases", required=["gladly"]), by("pattern", pattern="[Nn]o|Yes")])
    sides = [("Sorry, no.", "No."), ("Yes, gladly.", "No."), ("No.", "Sorry, no."), ("No.", "Yes, gladly.")]
    cases = [replace(case(), marked_bad=answer("No."))] * 4
    found = judge.compare(cases, *([answer(one) for one in side] for side in zip(*sides, strict=True)))
    assert [(one.candidate.value, one.opponent.value) for one in found] == [(0, 0), (1, 0), (0, 0), (0, 1)]


@given(
    st.sampled_from([("unreviewed", "given"), ("bad", "given"), ("good", "given"), ("corrected", "right")]),
    st.none() | st.sampled_from([0, 0.5, 1]),
    st.dictionaries(st.sampled_from(["a", "b", "given", "right"]), st.tuples(st.floats(0, 1), st.integers(1, 3))),
)
def test_no_score_makes_a_pair_that_contradicts_a_person(said, own_grade, scores):
    status, right = said
    others = [RankedAnswer(score, rank, key) for key, (score, rank) in scores.items()]
    row = {"feedback": status, "given_key": "given", "answer_key": right, "grade": own_grade}
    pair = pairs.choose(row, others)
    assert pair == pairs.choose(row, others[::-1])
    assert pair or status != "corrected"
    if pair:
        assert pair.chosen != pair.rejected
        assert status == "unreviewed" or (pair.chosen == right) == (status != "bad")


@given(st.tuples(*[st.integers(0, 40)] * 4))
def test_agreement_has_figures_only_with_enough_of_both_verdicts(counts):
    found, (yes, no, lenient, harsh) = Agreement(*counts), counts
    if sum(counts) < 20 or min(yes + harsh, no + lenient) < 5:
        assert (found.share, found.kappa, "too few" in found.shortfall(0.5)) == (None, None, True)
    else:
        wilson = binomtest(yes + no, sum(counts)).proportion_ci(method="wilson")
        kappa = 2 * (yes * no - lenient * harsh) / ((yes + lenient) * (lenient + no) + (yes + harsh) * (harsh + no))
        assert (*found.interval, found.kappa) == pytest.approx((*wilson, kappa), abs=1e-4)
