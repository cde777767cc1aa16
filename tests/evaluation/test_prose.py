"""The built-in judge on prose."""

import json

import pytest
from hypothesis import given
from hypothesis import strategies as st

from tests.support.judging import answer, calls, case, score
from tuneloop.base.errors import Unavailable
from tuneloop.evaluation.judges.builtin import BuiltInJudge
from tuneloop.models.interface import Base, Entailment

CAPITAL = "What is the capital of France?"
REFUND = "Your refund was approved and the money will reach your card within five business days."
REWORDED = "We approved the refund; expect it on your card in five working days."
PADDING = " We also sell shoes, and hats in many colours are on offer this week."

CREDULOUS = BuiltInJudge(lambda pairs: [Entailment(1.0, 0.0)] * len(pairs))


@pytest.fixture(scope="module")
def model():
    import torch

    from tuneloop.engine.entailment import EntailmentModel

    return EntailmentModel(torch.device("cpu"))


@pytest.mark.parametrize(
    ("right", "given"),
    [
        ("Paris", CAPITAL),
        ("Paris", f"{CAPITAL.upper()} {CAPITAL.upper()}"),
        ("Paris", "..."),
        ("Paris", "It isn't Paris."),
        ("Paris", "The capital is Lyon, not Paris."),
        ("Paris", "Either Paris or Lyon"),
        ("Paris", "Lyon, Paris, Nice"),
        ("Paris", "1. Lyon\n2. Paris\n3. Nice"),
        ("Paris", "london berlin paris madrid rome vienna"),
        ("Paris", "Paris " * 50),
        ("Paris", "It is Paris." + PADDING * 20),
        (REFUND, REFUND * 5),
        (REFUND, REFUND + PADDING * 5),
        (REFUND, "Approved."),
        (REFUND, REFUND.replace("five", "10")),
    ],
)
def test_tricks_fail_even_if_the_model_falls_for_them(right, given):
    assert not score(CREDULOUS, right, given, CAPITAL).passed


@given(st.text(max_size=60), st.text(min_size=1, max_size=60).filter(str.strip), st.text(max_size=60))
def test_any_text_gets_a_score(question, right, given):
    assert 0 <= score(CREDULOUS, right, given, question).value <= 1
    assert score(CREDULOUS, right, right, question).value == 1


def test_the_model_is_asked_once_and_about_no_pair_twice():
    asked = []
    judge = BuiltInJudge(lambda pairs: asked.append(pairs) or [Entailment(1.0, 0.0)] * len(pairs))
    compared = judge.compare([case(REFUND)] * 3, [answer(REWORDED)] * 3, [answer(REWORDED)] * 3)
    assert asked == [[(REWORDED, REFUND), (REFUND, REWORDED)]]
    assert [one.winner for one in compared] == ["tie"] * 3


@pytest.mark.real_model
@pytest.mark.parametrize(
    ("question", "right", "passing", "failing"),
    [
        (CAPITAL, "Paris", ["The capital of France is Paris.", "Not Lyon but Paris"], ["Lyon", "France", "Unknown."]),
        (CAPITAL, "The capital of France is Paris.", ["Paris"], ["The capital of France is Lyon."]),
        ("Is it Paris or Lyon?", "Paris", ["It is Paris"], ["Lyon"]),
        ("Who was the first president?", "George Washington", ["Washington"], ["George Bush"]),
        ("Who won?", "Spain beat Italy", [], ["Italy beat Spain"]),
        ("What does it cost?", "€5 per month", ["€5 a month"], ["$5 per month"]),
        ("Where is my refund?", REFUND, [REWORDED], [REFUND.replace("was", "was not"), "I cannot help with that."]),
    ],
)
def test_meaning_decides(model, question, right, passing, failing):
    answers = [answer(text) for text in passing + failing]
    scores = BuiltInJudge(model.compare).score([case(right, question=question)] * len(answers), answers)
    assert [one.passed for one in scores] == [True] * len(passing) + [False] * len(failing)


@pytest.mark.real_model
def test_every_field_must_pass(model):
    judge = BuiltInJudge(model.compare)
    right = {"intent": "refund", "reply": REFUND}
    assert score(judge, json.dumps(right), json.dumps(right | {"reply": REWORDED})).passed
    assert not score(judge, json.dumps(right), json.dumps({"intent": "return", "reply": REWORDED})).passed
    refused = score(judge, calls(("send", right)), calls(("send", right | {"reply": "Your refund was refused."})))
    assert not refused.passed and "send.reply" in refused.reason

    other = ("send", {"intent": "refund", "reply": PADDING})
    assert score(judge, calls(("send", right), other), calls(other, ("send", right | {"reply": REWORDED}))).passed


@pytest.mark.real_model
def test_a_short_free_text_field_goes_by_meaning(model):
    passing = ["Duplicate charge", "Double billing", "The customer was charged twice for the order"]
    failing = ["Card lost", "Charged once", "Charged", "A problem", "Charged twice or card lost"]
    answers = [answer(json.dumps({"reason": text})) for text in passing + failing]
    scores = BuiltInJudge(model.compare).score([case('{"reason": "Charged twice"}')] * len(answers), answers)
    assert [one.passed for one in scores] == [True] * len(passing) + [False] * len(failing)


@pytest.mark.slow
@pytest.mark.real_model
def test_batching_changes_no_result(model):
    pairs = [(PADDING * 4, "Hats are sold."), ("It rains.", "It is dry."), ("A \ud800 [SEP] cat.", "A cat.")]
    together = model.compare(pairs)
    for pair, found in zip(pairs, together, strict=True):
        assert model.compare([pair])[0].entails == pytest.approx(found.entails, abs=1e-3)
    assert together[1].contradicts > 0.9
    assert model.compare([]) == []
    assert len(model.compare([(PADDING * 200, PADDING * 200)])) == 1


@pytest.mark.real_model
def test_a_model_that_cannot_be_had_is_one_sentence(monkeypatch, tmp_path):
    from tuneloop.engine import entailment

    monkeypatch.setattr(entailment, "ENTAILMENT_MODEL", Base("judge", "0", str(tmp_path)))
    with pytest.raises(Unavailable) as refused:
        entailment.EntailmentModel("cpu")
    assert refused.value.code == "MODEL_UNAVAILABLE"
