"""Which written answers a sample's format and tools allow."""

import json
from http.server import BaseHTTPRequestHandler, HTTPServer
from threading import Thread

import pytest
from hypothesis import given
from jsonschema import Draft202012Validator

from tests.scoring.test_rules import shapes, values
from tuneloop.base import schema_mismatches
from tuneloop.base.errors import Unprocessable
from tuneloop.prompts.conversation import Answer, Prompt, tool_call
from tuneloop.samples import answer_validation

ITEM = {"type": "object", "properties": {"count": {"type": "integer", "minimum": 1}}, "required": ["count"]}
ORDER = {
    "type": "object",
    "properties": {
        "state": {"enum": ["open", "shut"]},
        "items": {"type": "array", "items": {"$ref": "#/$defs/item"}},
        "gift": {"anyOf": [{"$ref": "#/$defs/item"}, {"type": "null"}]},
    },
    "additionalProperties": False,
    "$defs": {"item": ITEM},
}


def refusal(written, answer="Hello", **fields):
    try:
        answer_validation.check(Prompt([], **fields), Answer(answer), written, "correction")
    except Unprocessable as refused:
        return refused.facts["place"], refused.message
    return None


def against(schema, text):
    return refusal(Answer(text), response_format={"type": "json_schema", "json_schema": {"schema": schema}})


def calling(name, arguments):
    return Answer("", [tool_call(name, arguments, "c1")])


@pytest.mark.parametrize(
    ("text", "place", "words"),
    [
        ('{"state": "open",\n}', "correction", "line 2 column 1"),
        ("Sorry, I cannot.", "correction", "line 1 column 1"),
        ('{"items": [{"count": NaN}]}', "correction", "not a finite number"),
        ('{"state": "ajar"}', "correction.state", 'one of ["open","shut"]'),
        ('{"items": [{"count": 1}, {"count": "2"}]}', "correction.items[1].count", "of the type integer"),
        ('{"items": [{}]}', "correction.items[0]", '"count" is missing'),
        ('{"gift": {"count": 0}}', "correction.gift.count", "minimum 1"),
        ('{"gift": 7}', "correction.gift", "one of the forms"),
        ('{"colour": 7}', "correction", "'colour'"),
    ],
)
def test_a_fault_is_named_with_its_place(text, place, words):
    found, message = against(ORDER, text)
    assert found == place and words in message, message


@given(shapes, values)
def test_a_schema_means_what_it_does_to_the_stock_validator(shape, value):
    assert (schema_mismatches.first(shape, value, hidden="\0") is None) == Draft202012Validator(shape).is_valid(value)


def test_json_mode_wants_an_object():
    wanted = {"response_format": {"type": "json_object"}}
    assert [bool(refusal(Answer(text), **wanted)) for text in ("{}", "[]", "{", "yes")] == [False, True, True, True]


@pytest.mark.parametrize(
    ("answer", "text", "refused"),
    [
        ('{"a": 1}', '{"a": 2', True),
        ('{"a": 1}', "{'a': 2}", True),
        ('{"a": 1}', '{"a": 2}}', True),
        ("[1, 2]", "[1, 2,]", True),
        ("Sorry.", '{"a": 2,}', True),
        ('```json\n{"a": 1}\n```', '```json\n{"a": }\n```', True),
        ('```json\n{"a": 1}\n```', '```json\n{"a": 2}\n```', False),
        ('{"a": 1}', "Which order do you mean?", False),
        ('["a"]', "[redacted:email] is the address.", False),
        ("Sorry.", '{"a": 2} is what to send.', False),
        ("Sorry.", "[The manual](/manual) says {name}.", False),
    ],
)
def test_without_a_format_only_what_is_meant_as_json_must_be_json(answer, text, refused):
    assert bool(refusal(Answer(text), answer)) == refused


@pytest.mark.parametrize(
    "tool",
    [
        {"type": "function", "function": {"name": "add", "parameters": ITEM}},
        {"type": "function", "name": "add", "parameters": ITEM},
        {"type": "function", "function": {"name": "add", "input_schema": ITEM}},
        {"type": "namespace", "name": "cart", "tools": [{"type": "function", "name": "add", "parameters": ITEM}]},
    ],
)
def test_a_call_keeps_to_the_tools_however_they_are_written(tool):
    assert refusal(calling("add", {"count": 1}), tools=[tool], response_format={"type": "json_object"}) is None
    for written, place in (
        (calling("ad", {"count": 1}), "name"),
        (calling("add", '{"count": 1'), "arguments"),
        (calling("add", [1]), "arguments"),
        (calling("add", {"count": 0}), "arguments.count"),
    ):
        assert refusal(written, tools=[tool])[0] == f"correction.tool_calls.0.{place}"


def test_a_freeform_tool_takes_any_text_and_a_sample_without_tools_any_name():
    assert refusal(calling("sql", "SELECT 1"), tools=[{"type": "custom", "custom": {"name": "sql"}}]) is None
    assert refusal(calling("anything", {})) is None
    assert refusal(calling("anything", "{"))


@pytest.mark.parametrize(
    ("part", "value"),
    [
        ({"type": "integer"}, "[redacted:phone]"),
        ({"enum": ["[redacted:email]"]}, "help@example.org"),
        ({"uniqueItems": True}, ["[redacted:email]", "[redacted:email]"]),
        ({"oneOf": [{"items": {"type": "integer"}}, {"items": {"type": "string"}}]}, ["[redacted:phone]"]),
        ({"pattern": "^(?!x)"}, "a"),
        ({"not": {"pattern": "^(?!x)"}}, "x"),
        ({"type": "STRING"}, "a"),
        ({"type": "string", "nullable": True}, None),
        ({"minimum": 0, "exclusiveMinimum": True}, 0.5),
        ({"items": [{"type": "integer"}]}, [1]),
        ({"$ref": "#/nowhere"}, 1),
        ({"$ref": "#/properties/open"}, 1),
        ("no schema", 1),
    ],
)
def test_what_cannot_be_checked_is_passed_over_and_the_rest_still_holds(part, value):
    schema = {"properties": {"open": part}, "required": ["sure"]}
    assert against(schema, json.dumps({"open": value, "sure": 1})) is None
    assert '"sure" is missing' in against(schema, json.dumps({"open": value}))[1]


def test_a_reference_is_never_fetched():
    asked = []

    class Handler(BaseHTTPRequestHandler):
        def do_GET(self):
            asked.append(self.path)
            self.send_error(404)

    with HTTPServer(("127.0.0.1", 0), Handler) as http:
        Thread(target=http.serve_forever, args=(0.01,), daemon=True).start()
        address = f"http://127.0.0.1:{http.server_port}/schema"
        for schema in (
            {"$ref": address},
            {"$dynamicRef": address},
            {"$id": address, "$ref": "#/x", "$schema": address},
        ):
            assert against(schema, "1") is None
        http.shutdown()
    assert asked == []


@pytest.mark.slow
def test_schemas_that_would_take_for_ever_finish():
    evil, text = "^(a+)+$", "a" * 60 + "!"
    stock = {"$schema": "http://json-schema.org/draft-07/schema#", "pattern": evil}
    assert against({"pattern": evil}, json.dumps(text))
    assert against({"$ref": "#/aside", "aside": stock}, json.dumps(text))
    fanning = {str(level): {"allOf": [{"$ref": f"#/$defs/{level + 1}"}] * 2} for level in range(50)} | {"50": {}}
    for schema, value in (
        ({"patternProperties": {evil: True}, "unevaluatedProperties": False}, {text: 1}),
        ({"$ref": "#/$defs/0", "$defs": fanning}, 1),
        ({"allOf": [{"$ref": "#"}] * 9}, 1),
        ({"allOf": [{"items": True}] * 20_000}, [0] * 100_000),
        ({"allOf": [{"uniqueItems": True}] * 20_000}, [list(range(50_000))]),
        ({"allOf": [{"not": {"type": "null"}}] * 20_000}, [list(range(50_000))]),
        ({"allOf": [{"not": False}] * 20_000}, [list(range(50_000))]),
    ):
        assert against(schema, json.dumps(value)) is None
