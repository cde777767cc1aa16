import json

import pytest
from hypothesis import given
from hypothesis import strategies as st

from tuneloop.base.errors import Invalid
from tuneloop.importing.shapes import columns
from tuneloop.importing.shapes.parser import ParsedRow, parse_rows
from tuneloop.prompts.conversation import Answer

ASK = [{"role": "user", "content": "Which gate?"}]
RIGHT, WRONG = ({"role": "assistant", "content": gate} for gate in ("B4", "C9"))
SCHEMA = {"type": "object", "properties": {"city": {"type": "string"}}}
TOOLS = [{"type": "function", "function": {"name": "weather", "parameters": SCHEMA}}]


def read(row):
    (example,) = parse_rows([row])
    return example


def said(example):
    return [(message["role"], message["content"]) for message in example.prompt.messages]


SHAPES = [
    ("openai_chat", {"messages": [*ASK, RIGHT]}),
    ("openai_chat", [*ASK, RIGHT]),
    ("openai_chat", {"Messages": json.dumps([*ASK, RIGHT])}),
    ("openai_chat", {"messages": [{"Role": "User", "Content": "Which gate?"}, RIGHT]}),
    ("openai_chat", {"messages": ASK, "completion": "B4"}),
    ("request_response", {"request": {"messages": ASK}, "response": {"choices": [{"message": RIGHT}]}}),
    ("anthropic", {"system": "", "messages": [*ASK, RIGHT | {"content": [{"type": "text", "text": "B4"}]}]}),
    ("sharegpt", {"conversations": [{"from": "human", "value": "Which gate?"}, {"from": "gpt", "value": "B4"}]}),
    ("alpaca", {"instruction": "Which gate?", "input": "", "output": "B4", "text": "The two, in a template"}),
    ("langfuse", {"traceId": "t1", "input": json.dumps(ASK), "output": json.dumps(RIGHT)}),
    ("langfuse", {"type": "GENERATION", "input": '"Which gate?"', "output": '"B4"'}),
    ("question_answer", {" QUESTION ": "Which gate?", "Answer": "B4", "Category": "travel"}),
    ("question_answer", {"query": "Which gate?", "response": "B4", "user": "ada"}),
    ("question_answer", {"user": "Which gate?", "assistant": "B4"}),
    ("question_answer", {"Q": "Which gate?", "A": "B4"}),
    ("question_answer", {"question": "Which gate?", "A": "the first choice", "target": "B4"}),
    ("openai_chat", {"input": {"messages": [*ASK, RIGHT]}}),
    ("classification", {"text": "Which gate?", "intent": "B4"}),
    ("classification", {"question": "Which gate?", "label": "B4"}),
]


@pytest.mark.parametrize(("shape", "row"), SHAPES)
def test_each_shape_gives_the_same_sample(shape, row):
    example = read(row)
    assert (example.shape, example.prompt.messages, example.answer, example.verdict) == (shape, ASK, Answer("B4"), None)


PREFERENCES = [
    ("preference", {"prompt": "Which gate?", "chosen": "B4", "rejected": "C9"}),
    ("preference", {"chosen": [*ASK, RIGHT], "rejected": [*ASK, WRONG]}),
    ("preference", {"prompt": "Which gate?", "chosen": [*ASK, RIGHT], "rejected": json.dumps([*ASK, WRONG])}),
    ("openai_preference", {"input": {"messages": ASK}, "preferred_output": [RIGHT], "non_preferred_output": [WRONG]}),
    ("openpipe", {"messages": [*ASK, RIGHT], "rejected_message": WRONG}),
    ("question_answer", {"question": "Which gate?", "answer": "C9", "label": False, "correction": "B4"}),
]


@pytest.mark.parametrize(("shape", "row"), PREFERENCES)
def test_a_preference_is_a_correction_of_the_rejected_answer(shape, row):
    example = read(row)
    assert (example.shape, example.prompt.messages, example.verdict) == (shape, ASK, "corrected")
    assert (example.answer, example.right_answer) == (Answer("C9"), Answer("B4"))


@pytest.mark.parametrize(
    ("verdict", "spellings"),
    [
        ("good", [True, 1, 1.0, "1", "TRUE", " yes ", "Good", "WAHR", "thumbs_up"]),
        ("bad", [False, 0, -1, "0.0", "false", "No", "BAD", "FALSCH", "👎"]),
        (None, [None, "", " ", "N/A"]),
    ],
)
def test_labels_in_their_usual_spellings(verdict, spellings):
    assert {read({"prompt": "q", "completion": "a", "Label": label}).verdict for label in spellings} == {verdict}


@pytest.mark.parametrize(
    ("code", "row"),
    [
        ("PROSE", {"text": "It was a dark and stormy night."}),
        ("NOT_AN_OBJECT", "Which gate?"),
        ("NO_QUESTION", {"frage": "q", "antwort": "a"}),
        ("EMPTY_QUESTION", {"question": " ", "answer": "a"}),
        ("EMPTY_QUESTION", {"messages": [{"role": "user"}, RIGHT]}),
        ("AMBIGUOUS_COLUMNS", {"question": "q", "answer": "a", "response": "b"}),
        ("AMBIGUOUS_LABEL", {"question": "q", "label": "good"}),
        ("AMBIGUOUS_LABEL", {"text": "q", "label": True}),
        ("UNREADABLE_LABEL", {"question": "q", "answer": "a", "label": "billing"}),
        ("SEVERAL_ANSWERS", {"question": "q", "answers": ["a", "b"]}),
        ("NO_PREFERENCE", {"prompt": "q", "chosen": "a", "rejected": "a"}),
        ("INVALID_JSON", {"prompt": str(ASK), "completion": "a"}),
        ("INVALID_JSON", {"messages": json.dumps(ASK)[:-4]}),
        ("BAD_MESSAGES", {"messages": [{"role": "narrator", "content": "q"}]}),
        ("BAD_MESSAGES", {"question": ["q", "r"], "answer": ["a", "b"]}),
    ],
)
def test_refusals(code, row):
    assert read(row).code == code


def test_a_one_among_ratings_is_no_verdict_but_a_stray_number_costs_one_row():
    def outcomes(labels):
        examples = parse_rows([{"question": "q", "answer": "a", "label": label} for label in labels])
        return [example.code if isinstance(example, Invalid) else example.verdict for example in examples]

    assert outcomes([5, 1, 3, 4]) == ["AMBIGUOUS_LABEL"] * 4
    assert outcomes([1, 0] * 5 + [11]) == ["good", "bad"] * 5 + ["UNREADABLE_LABEL"]


def test_a_category_is_not_taken_for_an_answer_that_one_row_lacks():
    _, lacking = parse_rows([{"question": "q", "answer": "a", "category": "x"}, {"question": "r", "category": "y"}])
    assert (lacking.shape, lacking.answer) == ("question_only", Answer())


def test_numbered_classes_are_answers():
    assert [e.answer.text for e in parse_rows([{"text": "t", "label": n} for n in range(3)])] == ["0", "1", "2"]


def test_an_answer_that_is_json_stays_as_it_was_written():
    for text in ('{"role": "admin",  "name": "Ada"}', "[1, 2]", '{"role": "assistant", "salary": 1}', "[citation]"):
        assert read({"question": "q", "answer": text}).answer.text == text


def test_system_context_history_and_conversation():
    row = {"instruction": "Sum", "input": "1 2", "output": 3, "system": "Be brief", "context": "Base ten"}
    example = read(row | {"history": [["Hi", "Hello"]], "sessionId": 7})
    assert said(example) == [
        ("system", "Be brief\n\nBase ten"),
        ("user", "Hi"),
        ("assistant", "Hello"),
        ("user", "Sum\n\n1 2"),
    ]
    assert (example.answer.text, example.conversation_id) == ("3", "7")


CALL = {"name": "weather", "arguments": {"city": "Oslo"}}
WITH_TOOLS = {
    "openai": {
        "tools": TOOLS,
        "messages": [
            *ASK,
            {"role": "assistant", "tool_calls": [{"id": "c", "function": CALL}]},
            {"role": "tool", "tool_call_id": "c", "content": "rain"},
            {"role": "assistant", "tool_calls": [{"function": CALL | {"arguments": '{"city":"Oslo"}'}}]},
        ],
    },
    "anthropic": {
        "tools": [{"name": "weather", "input_schema": SCHEMA}],
        "messages": [
            *ASK,
            USE := {
                "role": "assistant",
                "content": [{"type": "tool_use", "id": "c", "name": "weather", "input": {"city": "Oslo"}}],
            },
            {"role": "user", "content": [{"type": "tool_result", "tool_use_id": "c", "content": "rain"}]},
            USE,
        ],
    },
    "sharegpt": {
        "tools": json.dumps([TOOLS[0]["function"]]),
        "conversations": [
            {"from": "human", "value": "Which gate?"},
            {"from": "function_call", "value": json.dumps(CALL)},
            {"from": "observation", "value": "rain"},
            {"from": "function_call", "value": json.dumps([CALL])},
        ],
    },
}


@pytest.mark.parametrize("shape", WITH_TOOLS)
def test_tool_calls(shape):
    example = read(WITH_TOOLS[shape])
    _, call, result = example.prompt.messages
    assert example.prompt.tools == TOOLS
    assert (result["role"], result["content"], result["tool_call_id"]) == ("tool", "rain", call["tool_calls"][0]["id"])
    assert [call["function"] for call in example.answer.tool_calls] == [CALL | {"arguments": '{"city":"Oslo"}'}]


WORDS = st.sampled_from(
    [
        *("messages", "prompt", "input", "instruction", "history", "chosen", "rejected", "answer", "label", "text"),
        *("role", "from", "content", "value", "tool_calls", "function", "name", "choices", "message", "type"),
        *("user", "assistant", "tool", "function_call", "tool_use", "tool_result", "system", "tools", "context", ""),
    ]
)
ANY_JSON = st.recursive(
    st.none() | st.booleans() | st.integers(-1, 2) | WORDS | st.sampled_from([ASK, RIGHT, {"messages": ASK}]),
    lambda inner: st.lists(inner, max_size=3) | st.dictionaries(WORDS, inner, max_size=4) | inner.map(json.dumps),
    max_leaves=8,
)
EXTRAS = st.dictionaries(st.sampled_from(sorted(columns.KNOWN)) | WORDS, ANY_JSON, max_size=3)


@given(st.sampled_from([{}, *(row for _, row in PREFERENCES), *WITH_TOOLS.values()]), EXTRAS)
def test_no_row_breaks_the_reading_of_its_neighbour(base, extras):
    odd, plain = parse_rows([base | extras, {"question": "q", "answer": "a"}])
    assert isinstance(odd, ParsedRow | Invalid)
    assert plain.answer.text == "a"
