import json
from enum import Enum
from typing import Literal

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from pydantic import BaseModel

from tests.prompts.jobs import answered, asked, called, in_json, word
from tuneloop.prompts.conversation import Answer, Prompt, tool_call
from tuneloop.prompts.inference import infer
from tuneloop.prompts.tasks import Field, Task

ROWS = range(200)
TEXT = Task("text")


def kinds(examples):
    task = infer(examples)
    assert task.kind == "fields"
    return {field.name: field.kind + "s" * field.is_list for field in task.fields}


def prose(n):
    return f"Because of {word(n + 0.5)}, I think."


def test_each_kind_of_field():
    def one(n):
        return {
            "team": ["billing", "Billing.", "tech"][n % 3],
            "urgent": n % 2 == 0,
            "stars": n % 5,
            "tags": ["a", "b", "c"][: n % 4],
            "subject": [word(n).upper(), None, ""][n % 3],
            "subjects": [word(n)] * (n % 2),
            "reason": prose(n),
            "steps": [prose(n)],
            "lines": [{"kind": "a"}],
            "never": None,
            "none": [],
            "address": {"city": word(n), "verified": True} if n % 2 else None,
            "either": {"a": 1} if n % 2 else "a",
        }

    assert list(kinds(in_json(map(one, ROWS))).items()) == [
        *{"team": "choice", "urgent": "choice", "stars": "choice", "tags": "choices"}.items(),
        *{"subject": "span", "subjects": "spans", "reason": "text", "steps": "texts", "lines": "texts"}.items(),
        *{"never": "choice", "none": "choices", "address.city": "span", "address.verified": "choice"}.items(),
        ("either", "text"),
    ]


def test_spans_are_whole_words_or_numbers_in_any_message():
    def one(n):
        city = chr(0x4E00 + n) + "州"
        turns = [f"I am {word(n)}, and I owe ${1000 + n:,}.50", "Where to?", f"我想去{city}玩"]
        messages = [
            {"role": role, "content": text} for role, text in zip(["system", "assistant", "user"], turns, strict=True)
        ]
        values = {"name": word(n), "owed": 1000.5 + n, "city": city, "part": word(n)[:5]}
        return Prompt(messages), Answer(json.dumps(values))

    assert kinds(list(map(one, ROWS))) == {"name": "span", "owed": "span", "city": "span", "part": "text"}


def test_values_that_recur_are_spans_unless_they_stand_only_in_the_instruction_or_an_enum():
    def job(question, system=None, **room):
        tools = [{"type": "function", "function": {"name": "light", "parameters": {"properties": {"room": room}}}}]
        rooms = [["hall", "attic", "shed"][n % 3] for n in ROWS]
        return [
            called(f"{n}: {question.format(room)}", "light", {"room": room}, system=system, tools=tools)
            for n, room in enumerate(rooms)
        ]

    listed = "One of hall, attic or shed."
    assert kinds(job("Light the {}")) == kinds(job("Light the {}", listed)) == {"room": "span"}
    assert kinds(job("Light it", listed)) == kinds(job("Light it. " + listed)) == {"room": "choice"}
    assert kinds(job("Light the {}", enum=["hall", "attic", "shed"])) == {"room": "choice"}


def test_enums_as_pydantic_writes_them():
    Topic = Enum("Topic", {word(n): word(n) for n in ROWS})

    class Inner(BaseModel):
        topic: Topic

    class Form(BaseModel):
        plain: Topic
        optional: Topic | None
        listed: list[Topic] | None
        literal: Literal["x"] | Topic
        open: Topic | str
        inner: Inner | None
        again: "Form | None" = None

    def one(n):
        alone = dict.fromkeys(["plain", "optional", "literal", "open"], word(n))
        return alone | {"listed": [word(n)], "inner": {"topic": word(n)}}

    choices = dict.fromkeys(["plain", "optional", "literal", "inner.topic"], "choice")
    assert kinds(in_json(map(one, ROWS), Form.model_json_schema())) == choices | {"listed": "choices", "open": "span"}


def test_an_enum_that_changes_with_each_call_is_no_choice():
    rows = [in_json([{"id": prose(n)}], {"properties": {"id": {"enum": [prose(n)]}}})[0] for n in ROWS]
    assert kinds(rows) == {"id": "text"}


def test_strays_do_not_spoil_the_task():
    objects = [{"team": "ab"[n % 2], "error": None} for n in ROWS]
    objects[0] |= {"secret": "x"}
    objects[1] |= {"note": prose(1), "error": prose(1)}
    objects[2] |= {"note": prose(2), "team": {"name": "a"}}
    strays = [*answered(['{"team": "a', "Sorry, no.", "[]"]), called("?", "ask", {})]
    assert kinds(in_json(objects) + strays) == {"team": "choice", "error": "choice"}
    assert infer(in_json(objects) + answered(map(prose, range(40)))) == TEXT


def test_a_rare_tool_does_not_rule_out_an_encoder_but_a_common_one_does():
    declared = [{"name": "find"}, {"name": "escalate", "parameters": {"properties": {"why": {"type": "string"}}}}]
    tools = [{"type": "function", "function": one} for one in declared]
    finds = [called(f"Find {word(n)}", "find", {"what": word(n)}, tools=tools) for n in ROWS]
    escalations = [called(f"Help {n}", "escalate", {"why": prose(n)}, tools=tools) for n in range(30)]
    strays = [(asked("Both"), Answer(tool_calls=finds[0][1].tool_calls * 2)), called("?", "made_up", {}, tools=tools)]

    task = infer(finds + escalations[:1] + strays)
    assert task.tools == ("escalate", "find")
    assert task.fields == (Field("escalate", ("why",), "text", rare=True), Field("find", ("what",), "span"))
    assert not task.free_text
    assert infer(finds + escalations).free_text == [Field("escalate", ("why",), "text")]


def test_many_rare_free_texts_add_up():
    task = infer(in_json({"team": "a", f"note_{n % 50}": prose(n)} for n in ROWS))
    assert len(task.free_text) == 50


@pytest.mark.parametrize("products", [200, 30], ids=["all new", "recurring"])
def test_keys_that_are_data_are_not_stored(products):
    def job(wrap):
        names = [word(n % products) for n in ROWS]
        return [(asked(f"{n}: buy {name}"), Answer(json.dumps(wrap({name: 1})))) for n, name in enumerate(names)]

    assert infer(job(lambda cart: cart)) == TEXT
    assert kinds(job(lambda cart: {"cart": cart, "paid": True})) == {"cart": "text", "paid": "choice"}


@given(st.permutations("abcde"), st.lists(st.sets(st.sampled_from("abcde")), max_size=8))
def test_fields_keep_the_order_of_the_answers(order, subsets):
    objects = [{name: True for name in order if name in subset} for subset in [*subsets, order, order]]
    assert list(kinds(in_json(objects))) == order


NAMES = st.sampled_from(["a", "properties", "items", "enum", "const", "anyOf", "$ref", "type"])
ANYTHING = st.recursive(
    st.sampled_from([None, True, 1, 10**400, 0.5, "", "a", "#", "#/properties/a", "null"]),
    lambda inner: st.lists(inner, max_size=2) | st.dictionaries(NAMES, inner, max_size=3),
    max_leaves=6,
)


@settings(max_examples=60)
@given(st.lists(ANYTHING, max_size=5), ANYTHING, st.booleans())
def test_any_answers_under_any_schema_give_fields_that_do_not_overlap(values, schema, as_calls):
    schema = {"properties": {"a": schema}}
    rows = in_json([{"a": value} for value in values], schema)
    if as_calls:
        tools = [{"type": "function", "function": {"name": "f", "parameters": schema}}, {"type": "web", "function": 1}]
        rows = [(asked("a", tools=tools), Answer(tool_calls=[tool_call("f", one.text, "c")])) for _, one in rows]
    task = infer(rows)
    paths = [field.path for field in task.fields]
    assert task.kind == ("fields" if values else "text")
    assert all(sum(other[: len(path)] == path for other in paths) == 1 for path in paths)
