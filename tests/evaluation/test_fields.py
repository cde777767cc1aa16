"""How the judges follow a task and the rules of `test.fields`."""

import json

import pytest
from hypothesis import given
from hypothesis import strategies as st

from tests.support.judging import answer, calls, case, score
from tuneloop.evaluation import field_errors
from tuneloop.evaluation.grader_rules import MatchRule
from tuneloop.evaluation.grading import Grader
from tuneloop.evaluation.judges.builtin import BuiltInJudge
from tuneloop.evaluation.judges.exact import ExactJudge
from tuneloop.evaluation.judges.interface import NO_TASK, Criteria
from tuneloop.evaluation.judges.llm import LlmJudge
from tuneloop.evaluation.judges.with_graders import JudgeWithGraders
from tuneloop.models.interface import Entailment
from tuneloop.prompts.conversation import Answer
from tuneloop.prompts.tasks import Field, Task

TASK = Task(
    "fields",
    fields=(
        Field(None, ("category",), "choice"),
        Field(None, ("tags",), "choice", is_list=True),
        Field(None, ("place",), "span"),
        Field(None, ("places",), "span", is_list=True),
        Field(None, ("reason",), "text"),
        Field(None, ("value",), "text"),
        Field(None, ("items",), "text", is_list=True),
    ),
)


def credulous(pairs):
    """It finds that anything means anything else, so whatever fails was compared exactly."""
    return [Entailment(1.0, 0.0)] * len(pairs)


def passes(right, said, rules=None, task=TASK, question="What is it?"):
    judge = BuiltInJudge(credulous, Criteria(task, rules or {}))
    return score(judge, json.dumps(right), json.dumps(said), question).passed


def test_a_label_matches_in_any_spelling_and_never_by_meaning():
    criteria = Criteria(Task("label", labels=2))
    for judge in (ExactJudge(criteria), BuiltInJudge(credulous, criteria)):
        said = ["lost_card", '"Lost  Card."', "missing card", "It is a lost card"]
        assert [score(judge, "Lost card", one).passed for one in said] == [True, True, False, False]


def test_a_stock_answer_of_a_text_task_is_right_only_as_itself():
    answers = [f"Person number {n}" for n in range(90)] + ["Not found"] * 10
    criteria = Criteria.of([(case(question=f"Who is {n}?").prompt, answer(one)) for n, one in enumerate(answers)])
    judge = BuiltInJudge(credulous, criteria)
    assert (criteria.task.kind, score(judge, "Not found", "not found.").passed) == ("text", True)
    assert score(judge, "Person number 1", "It is person number 1").passed
    for pair in [("Not found", "It was not found in Rome"), ("NO_ANSWER", "No one")]:
        assert not score(judge, *pair).passed and not score(judge, *pair[::-1]).passed


@pytest.mark.parametrize(
    ("field", "right", "said", "passed"),
    [
        ("category", "Lost card", "lost  CARD", True),
        ("category", "Lost card", "Missing card", False),
        ("place", "the old town of Oslo by the sea", "old town of Oslo by the sea", False),
        ("reason", "Charged twice", "Duplicate charge", True),
        ("reason", "Fraud", "Scam", True),
        ("reason", "Late Delivery", "Package Delayed", True),
        ("reason", "Charged twice", "", False),
        ("reason", "", "Charged twice", False),
        ("reason", "Charged twice for order 4821", "Duplicate charge on order 4821", True),
        ("reason", "Charged twice for order 4821", "Charged twice for order 4812", False),
        ("reason", "Due on 2024-03-05", "Due on 2024-05-03", False),
        ("reason", "due next monday", "due next friday", False),
        ("reason", "Asks for Maria", "Asks for Marie", False),
        ("reason", "Maria was charged twice", "Marie was charged twice", False),
        ("value", "charged twice", "duplicate charge", True),
        ("value", "Ada Lovelace", "Ada Byron", False),
        ("value", "France", "Paris", False),
        ("value", "AB12-X", "AB12", False),
        ("value", "3 March 2024", "March 2024", False),
        ("value", "12 kg", "12 kg or so", False),
        ("value", "select name from users order by age", "select name from users", False),
        ("value", "total(price) + tax", "total(price)", False),
        ("places", ["Oslo", "Rome"], ["rome", "Oslo"], True),
        ("places", ["Oslo", "Oslo", "Rome"], ["Oslo", "Rome", "Rome"], False),
        ("tags", ["a", "b"], ["b", "a"], False),
    ],
)
def test_a_field_is_compared_as_its_kind_says(field, right, said, passed):
    assert passes({field: right}, {field: said}, question="I am Maria, of order 4821 or 4812.") == passed


def test_a_short_field_may_use_the_words_of_the_question():
    assert passes({"reason": "Duplicate charge"}, {"reason": "Charged twice"}, question="I was charged twice")


@pytest.mark.parametrize(
    ("right", "said", "passed"),
    [
        ({"reason": "Charged twice"}, {"reason": "Duplicate charge"}, True),
        ({"category": "Lost card"}, {"category": "Missing card"}, False),
        ({"customerName": "ada lovelace"}, {"customerName": "ada byron"}, False),
        ({"stops": ["Oslo", "Rome"]}, {"stops": ["Rome", "Oslo"]}, True),
        ({"steps": ["open", "close"]}, {"steps": ["close", "open"]}, False),
    ],
)
def test_without_a_task_a_field_goes_by_its_looks(right, said, passed):
    assert passes(right, said, task=None, question="From Oslo to Rome") == passed


@pytest.mark.parametrize(
    ("one", "other", "same"),
    [
        ({"a": 1}, {"a": 1, "b": None}, True),
        ({"a": {"b": None}, "c": [{"d": None, "e": 1}]}, {"c": [{"e": 1}]}, True),
        *[({"a": value}, {}, False) for value in (0, False, "", [], [None], {"b": 0})],
    ],
)
def test_a_null_equals_a_field_left_out(one, other, same):
    for right, said in ((one, other), (other, one)):
        assert score(ExactJudge(), json.dumps(right), json.dumps(said)).passed == same
        assert score(ExactJudge(), calls(("f", right)), calls(("f", said))).passed == same


@pytest.mark.parametrize(
    ("rules", "right", "said", "passed"),
    [
        ({"reason": "ignore"}, {"reason": "Charged twice"}, {"reason": ""}, True),
        ({"reason": "ignore"}, {"reason": "Charged twice"}, {}, True),
        ({"reason": "exact"}, {"reason": "Charged twice"}, {"reason": "Duplicate charge"}, False),
        ({"category": "meaning"}, {"category": "Lost card"}, {"category": "Missing card"}, True),
        ({"tags": "any_order"}, {"tags": ["a", "b"]}, {"tags": ["b", "a"]}, True),
        ({"places": "in_order"}, {"places": ["a", "b"]}, {"places": ["b", "a"]}, False),
        ({"a": "ignore"}, {"a": {"b": 1}}, {"a": ""}, True),
        ({"a": "ignore", "a.b": "exact"}, {"a": {"b": 1, "c": 1}}, {"a": {"b": 1, "c": 2}}, True),
        ({"items.note": "ignore"}, {"items": [{"id": 1, "note": "x"}]}, {"items": [{"id": 1}]}, True),
        (
            {"items": "any_order"},
            {"items": [{"id": 1, "note": "Came late"}, {"id": 2, "note": "Was torn"}]},
            {"items": [{"id": 2, "note": "Ripped open"}, {"id": 1, "note": "Delayed"}]},
            True,
        ),
    ],
)
def test_a_rule_changes_how_a_field_counts(rules, right, said, passed):
    assert (passes(right, said, rules), passes(right, said)) == (passed, not passed)


def test_a_rule_may_name_one_tool():
    judge = ExactJudge(Criteria(rules={"send.note": "ignore"}))
    found = [
        score(judge, calls((tool, {"note": "a"})), calls((tool, {"note": "b"}))).passed for tool in ("send", "log")
    ]
    assert found == [True, False]


@given(st.lists(st.integers(0, 3) | st.fixed_dictionaries({"id": st.integers(0, 3)}), max_size=80), st.randoms())
def test_any_order_passes_every_shuffle_and_no_other_list(items, draw):
    shuffled, rules = draw.sample(items, len(items)), {"items": "any_order"}
    assert passes({"items": items}, {"items": shuffled}, rules)
    assert not passes({"items": items}, {"items": [9, *shuffled[1:]]}, rules)


def test_an_llm_judge_never_sees_an_ignored_field():
    shown = []

    def ask(prompt):
        shown.append(prompt.question)
        return Answer('{"correctness": 9, "completeness": 9, "style": 9}')

    judge = LlmJudge("big", ask, Criteria(TASK, {"value": "ignore"}))
    right = json.dumps({"reason": "Charged twice", "value": "unseen"})
    assert score(judge, right, json.dumps({"reason": "Charged twice", "value": ""})).passed and not shown
    assert score(judge, right, json.dumps({"reason": "Duplicate charge", "value": "unseen too"})).value == 0.9
    assert judge.score([case()], [calls(("send", {"reason": "Duplicate charge", "value": "unseen"}))])[0].passed
    assert [("Duplicate charge" in one, "unseen" in one) for one in shown] == [(True, False)] * 2


def test_the_grader_of_the_right_answer_follows_the_rules():
    graders = [Grader("match", MatchRule(kind="right_answer"))]
    for criteria, passed in ((Criteria(TASK, {"reason": "ignore"}), True), (NO_TASK, False)):
        judge = JudgeWithGraders(ExactJudge(criteria), graders, criteria)
        assert score(judge, '{"reason": "Charged twice"}', '{"reason": ""}').passed == passed


def test_a_culprit_is_alone_at_fault_in_most_misses():
    right = {"category": "a", "tags": ["x", "y"], "reason": "Charged twice"}

    def culprit(*changes):
        failed = [(case(json.dumps(right)), answer(json.dumps(right | one))) for one in changes]
        found = field_errors.find(failed, Criteria(TASK))
        return found and (found.path, found.only_order, found.misses, found.of)

    turned, wrong = {"tags": ["y", "x"]}, {"category": "b"}
    assert culprit(*[turned] * 5, wrong) == (("tags",), True, 5, 6)
    assert culprit(*[turned] * 3, *[{"tags": []}] * 3) == (("tags",), False, 6, 6)
    assert culprit(*[{"reason": "Card lost"}] * 5) == (("reason",), False, 5, 5)
    for none in ([turned] * 4, [turned, wrong] * 5, [turned | wrong] * 9, [{"made up": 1}] * 9):
        assert culprit(*none) is None
