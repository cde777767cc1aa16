import json
import re

import pytest

from tuneloop.base.errors import Invalid
from tuneloop.base.settings import RedactionSettings
from tuneloop.prompts.conversation import Answer, Prompt, tool_call
from tuneloop.redaction.redactor import Redactor
from tuneloop.redaction.surrogates import fill_answer, fill_prompt, originals

REDACTOR = Redactor(RedactionSettings())


def asking(text):
    return Prompt([{"role": "user", "content": text}])


def redacted_arguments(arguments):
    answer = REDACTOR.answer(Answer(tool_calls=[tool_call("f", arguments, "c1")]), "s").value
    return answer.tool_calls[0]["function"]["arguments"]


def test_every_part_of_a_prompt_is_covered_each_time():
    mail = "ada@example.org"
    call = tool_call("send", {"to": [mail]}, "c1")
    prompt = Prompt(
        [{"role": "user", "content": mail, "name": mail}, {"role": "assistant", "content": "", "tool_calls": [call]}],
        [{"type": "function", "function": {"name": "send", "description": mail, "parameters": {"enum": [mail]}}}],
        {"type": "function", "function": {"name": mail}},
        {"type": "json_schema", "json_schema": {"schema": {"const": mail}}},
    )
    for _ in range(2):
        result = REDACTOR.prompt(prompt, "s")
        assert repr(result.value) == repr(prompt).replace(mail, "[redacted:email]")
        assert result.counts == {"email": 7}
        assert result.marks == result.marks[:1] * 7


def test_a_clean_schema_is_read_again_once_it_changes():
    tools = [{"properties": {"password": {"type": "string", "description": "The user's password"}}}]
    prompt = Prompt(asking("hi").messages, tools)
    assert REDACTOR.prompt(prompt, "s").value == REDACTOR.prompt(prompt, "s").value == prompt
    tools[0]["description"] = "Ask ada@example.org"
    assert REDACTOR.prompt(prompt, "s").counts == {"email": 1}


@pytest.mark.parametrize(
    "text", ["Be brief.", "Ask ada@example.org", "Ask [redacted:email]", "a\0\ud800", '{"pin": 4821}']
)
def test_a_system_prompt_that_recurs_is_redacted_as_any_message_is(text):
    plain = REDACTOR.prompt(asking(text), "s")
    for _ in range(2):
        again = REDACTOR.prompt(Prompt([{"role": "system", "content": text}]), "s")
        assert again.value.messages[0]["content"] == plain.value.messages[0]["content"]
        assert (again.marks, again.counts) == (plain.marks, plain.counts)


@pytest.mark.parametrize(
    ("arguments", "expected"),
    [
        (r'{ "to" : "ada\u0040example.org", "n": 1.50, "s": "\u00e9" }', None),
        ('{"card": 4111111111111111}', '{"card": "[redacted:card]"}'),
        ("4111111111111111", '"[redacted:card]"'),
        ('{"phoneNumber": 5550132, "orderId": 5550132}', '{"phoneNumber": "[redacted:phone]", "orderId": 5550132}'),
        ('{"phone": {"home": ["555 0132"]}}', '{"phone": {"home": ["[redacted:phone]"]}}'),
        ('{"password": "two words", "max_tokens": 50}', '{"password": "[redacted:key]", "max_tokens": 50}'),
        ('[{"name": "password", "value": "abc"}]', '[{"name": "password", "value": "[redacted:key]"}]'),
        ('{"a@example.org": 1, "b@example.org": 2}', '{"[redacted:email]": 1, "[redacted:email] (2)": 2}'),
        ('{"a": "ada@example.org", "a": 1}', '{"a": "[redacted:email]", "a": 1}'),
        (r'{"body": "{\"pin\": 4821}"}', r'{"body": "{\"pin\": \"[redacted:key]\"}"}'),
        (r'{"a": "x\u0000\ud800", "b": "\ud83d\ude00"}', '{"a": "x\ufffd\ufffd", "b": "\\ud83d\\ude00"}'),
        ('{"a": "one\nada\\u0040example.org"}', r'{"a": "one\n[redacted:email]"}'),
        ('{"to": "ada@example.org", "cut": ', '{"to": "[redacted:email]", "cut": '),
    ],
)
def test_arguments_are_decoded_and_otherwise_keep_their_spelling(arguments, expected):
    assert redacted_arguments(arguments) == (expected or arguments.replace(r"ada\u0040example.org", "[redacted:email]"))


def test_json_of_any_depth_or_size_of_number_is_redacted():
    for around in ("[" * 5000 + "{}" + "]" * 5000, "[{}, " + "9" * 5000 + ", 1e999]"):
        assert redacted_arguments(around.format('"ada@example.org"')) == around.format('"[redacted:email]"')


def test_metadata_keeps_its_types_and_loses_no_entry():
    metadata = {"a@example.org": None, "[redacted:email]": True, "n": 1.5, "ssn": 219099999, "x": "\0"}
    result = REDACTOR.json(metadata)
    assert list(result.value.values()) == [None, True, 1.5, "[redacted:ssn]", "\ufffd"]
    assert result.counts == {"email": 1, "ssn": 1}
    assert REDACTOR.json(None).value is None


def test_operators_switch_kinds_off_and_add_their_own():
    redactor = Redactor(RedactionSettings(off=["ip", "key"], patterns={"staff": r"EMP–\d{4}"}))
    result = redactor.prompt(asking("é EMP–1234 at 10.0.0.1, password=hunter2, ada@example.org, EMP–1234"), "s")
    expected = "é [redacted:staff] at 10.0.0.1, password=hunter2, [redacted:email], [redacted:staff]"
    assert result.value.question == expected
    assert redactor.json({"password": "hunter2"}).counts == {}
    assert re.fullmatch(r"é (STA\S+) at .*, \1", fill_prompt(result.value, result.marks, "s").question)


@pytest.mark.parametrize(
    ("pattern", "expected"),
    [("", "é red 7"), (r"\b", "é red 7"), (r"\d*", "é red [redacted:own]"), ("red", "é [redacted:own] 7")],
)
def test_an_own_pattern_leaves_no_empty_marks_and_spares_marks(pattern, expected):
    redactor = Redactor(RedactionSettings(patterns={"own": pattern}))
    assert redactor.json("é red 7").value == expected
    assert redactor.json(expected).value == expected


@pytest.mark.parametrize("pattern", ["(", "(?<=a)b", r"(a)\1", r"\C"])
def test_a_bad_pattern_is_refused_by_name(pattern):
    with pytest.raises(Invalid, match=r"redaction\.patterns\.staff "):
        Redactor(RedactionSettings(patterns={"staff": pattern}))


@pytest.mark.parametrize(
    ("asked", "answered"),
    [
        ("Ada@Example.org", "ada@example.org"),
        ("4111 1111 1111 1111", "4111111111111111"),
        ("+44 20 7946 0958", "020-7946-0958"),
        ("DE89 3704 0044 0532 0130 00", "de89370400440532013000"),
    ],
)
def test_a_later_correction_gets_the_stand_in_of_its_prompt(asked, answered):
    prompt = REDACTOR.prompt(asking(f"not bob@example.org but {asked}"), "s")
    answer = Redactor(RedactionSettings()).answer(Answer(json.dumps({"to": answered})), "s")
    other, stand_in = fill_prompt(prompt.value, prompt.marks, "s").question.removeprefix("not ").split(" but ")
    assert json.loads(fill_answer(answer.value, answer.marks, "s").text) == {"to": stand_in}
    assert stand_in not in (other, asked, answered)


def test_a_mark_typed_by_a_reviewer_stands_for_the_prompts_value():
    prompt = REDACTOR.prompt(asking("ada@example.org"), "s")
    answer = REDACTOR.answer(Answer("[redacted:email]"), "s")
    assert (len(answer.marks), answer.counts) == (1, {})
    filled = fill_answer(answer.value, answer.marks, "s", prompt.marks)
    assert filled.text == fill_prompt(prompt.value, prompt.marks, "s").question


def test_an_entry_is_shared_by_many_values_and_differs_between_samples():
    entries = [REDACTOR.answer(Answer(f"SSN 219-09-{serial:04}"), "s").marks[0] for serial in range(6000)]
    assert 2500 < len(set(entries)) <= 4096
    assert len({REDACTOR.answer(Answer(f"PIN: {pin}"), "s").marks[0] for pin in range(1000, 1500)}) == 16
    assert len({REDACTOR.answer(Answer("219-09-9999"), f"s{n}").marks[0] for n in range(20)}) > 15


@pytest.mark.parametrize("kind", ["email", "phone", "card", "iban", "ssn", "ip", "key"])
def test_stand_ins_vary_and_are_real_enough_to_be_redacted(kind):
    text = "token=[redacted:key]" if kind == "key" else f"[redacted:{kind}]"
    filled = [fill_answer(Answer(text), [], f"s{n}").text for n in range(100)]
    assert len(set(filled)) > 90
    assert sum(REDACTOR.json(value).value == text for value in filled) >= (90 if kind == "key" else 100)


@pytest.mark.parametrize(
    "name",
    [
        "ft:gpt-4.1-mini-2025-04-14:acme::9a8bC7dE",
        "ft:gpt-4o:acme:token:9a8bC7dE:ckpt-step-88",
        "claude-3-5-sonnet@20240620",
        "us.anthropic.claude-3-5-sonnet-20241022-v2:0",
        "acme/phone-20241022",
        "router-1.2.3.4",
    ],
)
def test_an_ordinary_name_stays(name):
    assert REDACTOR.name(name).value == name


@pytest.mark.parametrize(
    ("key", "number"),
    [("account", 31926819), ("pin", 4821), ("phone", 4155550132), ("card", 4111111111111111), ("dob", 19900503)],
)
def test_a_number_is_taught_as_a_number_and_a_string_as_a_string(key, number):
    prompt = Prompt([{"role": "user", "content": f"My {key} is {number}"}], [{key: number}])
    said = Answer("", [tool_call("look_up", json.dumps([{key: number}, {key: str(number)}]), "c")])
    asked, answered = REDACTOR.redact_sample(lambda sample: (sample.prompt(prompt), sample.answer(said)), "s")
    assert str(number) not in repr((asked.value, answered.value))

    shown, taught = fill_prompt(asked.value, asked.marks, "s"), fill_answer(answered.value, answered.marks, "s")
    as_number, as_string = (one[key] for one in json.loads(taught.tool_calls[0]["function"]["arguments"]))
    assert shown.messages[0]["content"] == f"My {key} is {as_string}"
    assert shown.tools[0][key] == as_number == int(re.sub(r"\D", "", as_string))

    again = REDACTOR.answer(taught, "s").marks
    assert (
        REDACTOR.redact_sample(lambda sample: originals(again, "s", asked.marks, sample.entry), "s") == answered.marks
    )
