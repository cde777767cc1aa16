import json
import random

import pytest

from tuneloop.prompts.conversation import Answer
from tuneloop.prompts.tasks import Field, Task
from tuneloop.takeover import contradictions
from tuneloop.takeover.contradictions import Comparison

LABELS = Task("label", labels=6)
JSON = Task("fields", fields=(Field(None, ("team",), "choice"), Field(None, ("level",), "choice")))
TOOLS = Task("fields", tools=("open", "close"), fields=tuple(Field(t, ("team",), "choice") for t in ("open", "close")))


def label(kind):
    return Answer(f"label_{kind}")


def record(kind, **changes):
    return Answer(json.dumps({"team": f"team_{kind}", "level": "high" if kind % 3 == 0 else "low"} | changes))


def call(kind, tool=None):
    function = {"name": tool or ("open" if kind < 2 else "close"), "arguments": json.dumps({"team": f"team_{kind}"})}
    return Answer("", [{"id": "1", "type": "function", "function": function}])


def prose(kind):
    return Answer(f"We have looked into matter {kind}.")


def set_aside(task, before, after, seed):
    """Which of six kinds of question lose their old answers, where the version also errs on 3% of calls by itself."""
    rng, compared = random.Random(seed), []
    for _ in range(300):
        kind = rng.randrange(6)
        ours, theirs = before(rng.randrange(6) if rng.random() < 0.03 else kind), after(kind, rng)
        disputed = contradictions.disputed(task, ours, theirs) if ours != theirs else set()
        compared.append(Comparison("", True, frozenset(contradictions.claims(task, ours)), frozenset(disputed)))
    by_claim = contradictions.evidence(compared, 0.05)
    old = [frozenset(contradictions.claims(task, before(kind))) for kind in range(6)]
    found = contradictions.contradicted(old, contradictions.suspects(by_claim), by_claim)
    return {kind for kind in range(6) if found[kind]}


ALL = set(range(6))
CHANGES = {
    "none": (LABELS, label, lambda kind, _: label(kind), set()),
    "renamed": (LABELS, label, lambda kind, _: label(kind or 9), {0}),
    "merged": (LABELS, label, lambda kind, _: label(kind or 1), {0}),
    "swapped": (LABELS, label, lambda kind, _: label({0: 1, 1: 0}.get(kind, kind)), {0, 1}),
    "split": (LABELS, label, lambda kind, rng: label(kind or rng.choice([0, 9])), {0}),
    "format": (LABELS, label, lambda kind, _: record(kind), ALL),
    "value": (JSON, record, lambda kind, _: record(kind) if kind % 3 else record(kind, level="urgent"), {0, 3}),
    "new field": (JSON, record, lambda kind, _: record(kind, language="en"), ALL),
    "tool": (TOOLS, call, lambda kind, _: call(kind, "create" if kind < 2 else None), {0, 1}),
    "open text": (Task("text"), prose, lambda kind, _: prose(kind + 10 * (kind < 3)), ALL),
}


@pytest.mark.parametrize("change", CHANGES)
def test_only_the_answers_that_a_change_touches_are_contradicted(change):
    task, before, after, expected = CHANGES[change]
    assert [set_aside(task, before, after, seed) for seed in range(3)] == [expected] * 3


def test_once_most_answers_have_changed_one_that_no_call_has_borne_out_goes_too():
    old = [frozenset([claim]) for claim in ("a", "a", "a", "unseen", "borne out")]
    assert contradictions.contradicted(old, {"a"}, {"a": 9, "borne out": -1}) == [True, True, True, True, False]


def test_a_new_topic_is_told_from_a_split_or_a_renaming():
    rng = random.Random(0)

    def questions(words, count):
        filler = ["my", "please", "help", "today", "the", "again", "why", "is"]
        return [f"Ticket: {' '.join(rng.sample(words.split(), 3) + rng.sample(filler, 3))}" for _ in range(count)]

    lost, late = "card lost missing wallet gone", "card late delivery post arrive"
    old, theft = questions(lost, 30) + questions(late, 30), questions("card thief police robbed stole", 20)
    assert contradictions.is_new_topic(old, questions(lost, 10) + questions(late, 10), theft)
    assert contradictions.is_new_topic(old, [], theft)
    assert not contradictions.is_new_topic(old, questions(lost, 10), questions(late, 10))
    assert not contradictions.is_new_topic(old, [], questions(lost, 5) + questions(late, 5))
    assert not contradictions.is_new_topic(["1", "2"], [], ["3"])
