import json

import pytest
from hypothesis import given
from hypothesis import strategies as st

from tuneloop.base.errors import Invalid
from tuneloop.importing.logs import messages
from tuneloop.importing.shapes.parser import ParsedRow, parse_rows
from tuneloop.prompts import conversation
from tuneloop.prompts.conversation import Answer

SCHEMA = {"type": "object", "properties": {"city": {"type": "string"}}}
ARGS, ARGS_TEXT = {"city": "Oslo"}, '{"city":"Oslo"}'
CALL = {"id": "c", "type": "function", "function": {"name": "weather", "arguments": ARGS_TEXT}}
TOOL = {"type": "function", "function": {"name": "weather", "parameters": SCHEMA}}
SYSTEM, USER = {"role": "system", "content": "Be brief."}, {"role": "user", "content": "Rain?"}
CHAT = [
    SYSTEM,
    USER,
    {"role": "assistant", "tool_calls": [CALL]},
    {"role": "tool", "tool_call_id": "c", "content": "dry"},
]
AS_THE_GATEWAY_SAVES = conversation.read_prompt({"messages": CHAT, "tools": [TOOL]})
LANGCHAIN_CALL = {"name": "weather", "args": ARGS, "id": "c", "type": "tool_call"}
LANGCHAIN = [
    ("system", "SystemMessage", {"content": "Be brief."}),
    ("human", "HumanMessage", {"content": "Rain?"}),
    ("ai", "AIMessageChunk", {"content": "", "tool_calls": [LANGCHAIN_CALL]}),
    ("tool", "ToolMessage", {"content": "dry", "tool_call_id": "c", "name": "weather"}),
]


def read(row):
    (example,) = parse_rows([row])
    return example


def with_parts(call, result, field="content", text="text", role="tool"):
    said = [{"role": turn["role"], field: [{"type": "text", text: turn["content"]}]} for turn in (SYSTEM, USER)]
    return [*said, {"role": "assistant", field: [call]}, {"role": role, field: [result]}]


def serialised(name, fields):
    return {"lc": 1, "type": "constructor", "id": ["langchain", "schema", "messages", name], "kwargs": fields}


REQUESTS = {
    "langchain, serialised": {
        "messages": [[serialised(name, fields) for _, name, fields in LANGCHAIN]],
        "tools": [TOOL],
    },
    "langchain, dumped": {"messages": [{"type": kind} | fields for kind, _, fields in LANGCHAIN], "tools": [TOOL]},
    "langchain, stored": {"input": [{"type": kind, "data": fields} for kind, _, fields in LANGCHAIN], "tools": [TOOL]},
    "langchain, in langfuse": [
        *CHAT[:2],
        {"role": "assistant", "content": "", "additional_kwargs": {"tool_calls": [CALL]}},
        {"role": "weather", "content": "dry"},
        {"role": "tool", "content": TOOL},
    ],
    "opentelemetry": {
        "messages": with_parts(
            {"type": "tool_call", "id": "c", "name": "weather", "arguments": ARGS},
            {"type": "tool_call_response", "id": "c", "response": "dry"},
            "parts",
            "content",
        ),
        "tools": json.dumps([{"type": "function", "name": "weather", "description": None, "parameters": SCHEMA}]),
    },
    "pydantic-ai": {
        "messages": with_parts(
            {"type": "tool_call", "id": "c", "name": "weather", "arguments": ARGS_TEXT},
            {"type": "tool_call_response", "id": "c", "name": "weather", "result": "dry"},
            "parts",
            "content",
            "user",
        ),
        "tools": [{"name": "weather", "parameters_json_schema": SCHEMA, "kind": "function", "strict": None}],
    },
    "vercel 4": {
        "messages": with_parts(
            {"type": "tool-call", "toolCallId": "c", "toolName": "weather", "args": ARGS},
            {"type": "tool-result", "toolCallId": "c", "toolName": "weather", "result": "dry"},
        ),
        "tools": [json.dumps({"type": "function", "name": "weather", "parameters": SCHEMA})],
    },
    "vercel 6": {
        "messages": with_parts(
            {"type": "tool-call", "toolCallId": "c", "toolName": "weather", "input": ARGS},
            {"type": "tool-result", "toolCallId": "c", "output": {"type": "text", "value": "dry"}},
        ),
        "tools": [json.dumps({"type": "function", "name": "weather", "inputSchema": SCHEMA})],
    },
    "vercel, for a page": {
        "messages": [
            *CHAT[:2],
            {
                "role": "assistant",
                "parts": [
                    {"type": "step-start"},
                    {"type": "tool-weather", "toolCallId": "c", "state": "done", "input": ARGS, "output": "dry"},
                ],
            },
        ],
        "tools": [TOOL],
    },
    "responses": {
        "instructions": "Be brief.",
        "input": [
            USER,
            {"type": "reasoning", "summary": []},
            {"type": "function_call", "id": "fc_1", "call_id": "c", "name": "weather", "arguments": ARGS_TEXT},
            {"type": "function_call_output", "call_id": "c", "output": "dry"},
        ],
        "tools": [{"type": "function", "name": "weather", "parameters": SCHEMA}],
    },
    "azure": {
        "messages": with_parts(
            {"type": "tool_call", "tool_call_id": "c", "name": "weather", "arguments": ARGS},
            {"type": "tool_result", "tool_result": "dry"},
        ),
        "tools": [{"name": "weather", "parameters": SCHEMA}],
    },
    "azure, nested": {
        "messages": with_parts(
            {"type": "tool_call", "tool_call": CALL}, {"type": "function_call_output", "function_call_output": "dry"}
        ),
        "tools": [TOOL],
    },
    "bedrock": {
        "system": [{"text": "Be brief."}, {"cachePoint": {"type": "default"}}],
        "messages": [
            {"role": "user", "content": [{"text": "Rain?"}]},
            {"role": "assistant", "content": [{"toolUse": {"toolUseId": "c", "name": "weather", "input": ARGS}}]},
            {"role": "user", "content": [{"toolResult": {"toolUseId": "c", "content": [{"text": "dry"}]}}]},
        ],
        "toolConfig": {"tools": [{"toolSpec": {"name": "weather", "inputSchema": {"json": SCHEMA}}}]},
    },
    "gemini": {
        "config": {
            "system_instruction": "Be brief.",
            "tools": [{"function_declarations": [{"name": "weather", "parameters": SCHEMA | {"type": "OBJECT"}}]}],
        },
        "contents": [
            {"parts": [{"text": "Rain?", "function_call": None}]},
            {"role": "model", "parts": [{"function_call": {"id": "c", "name": "weather", "args": ARGS}}]},
            {"role": "user", "parts": [{"functionResponse": {"name": "weather", "response": "dry"}}]},
        ],
    },
    "llama-factory": {
        "messages": with_parts(
            {"type": "tool_call", "id": "c", "value": json.dumps({"name": "weather", "arguments": ARGS})},
            {"type": "text", "value": "dry"},
            text="value",
        ),
        "tools": json.dumps([TOOL["function"]]),
    },
}


@pytest.mark.parametrize("dialect", REQUESTS)
def test_each_dialect_gives_the_prompt_that_the_gateway_saves(dialect):
    asked = REQUESTS[dialect]
    assert messages.read_prompt(asked) == messages.read_prompt(json.dumps(asked)) == AS_THE_GATEWAY_SAVES
    assert read({"input": json.dumps(asked), "output": "No."}).prompt == AS_THE_GATEWAY_SAVES


def test_what_a_log_keeps_beside_the_messages():
    prompt = messages.read_prompt(
        [USER],
        system='[{"type": "text", "content": "Be brief."}]',
        tools=json.dumps([TOOL]),
        tool_choice='{"type": "tool", "toolName": "weather"}',
        response_format=json.dumps(SCHEMA),
    )
    assert (prompt.messages, prompt.tools) == ([SYSTEM, USER], [TOOL])
    assert prompt.tool_choice == {"type": "function", "function": {"name": "weather"}}
    assert prompt.response_format == {"type": "json_schema", "json_schema": {"name": "answer", "schema": SCHEMA}}


def test_results_without_ids_find_their_calls_by_name():
    calls = [{"functionCall": {"name": name}} for name in ("rain", "wind")]
    results = [{"functionResponse": {"name": name, "response": {"is": name}}} for name in ("wind", "rain")]
    _, made, *given = messages.read_prompt(
        [USER, {"role": "model", "parts": calls}, {"role": "user", "parts": results}]
    ).messages
    names = {call["id"]: call["function"]["name"] for call in made["tool_calls"]}
    assert [(names[turn["tool_call_id"]], turn["content"]) for turn in given] == [
        ("wind", '{"is":"wind"}'),
        ("rain", '{"is":"rain"}'),
    ]


def test_media_is_marked_as_left_out():
    for part in ({"inlineData": {"data": "AA=="}}, {"type": "blob", "content": "AA=="}):
        assert messages.read_prompt([{"role": "user", "parts": [{"text": "What is it?"}, part]}]).has_media


def replies(finish):
    """The answer "No rain." in each kind of reply that says how it ended."""
    stop = finish or "stop"
    said = {"role": "assistant", "content": "No rain."}
    chat = {"choices": [{"message": said, "finish_reason": stop}]}
    pieces = [{"text": "Hm.", "thought": True}, {"text": "No "}, {"text": "rain."}]
    return [
        chat,
        chat["choices"][0],
        {"status_code": 200, "request_id": "r", "body": chat},
        {"statusCode": 200, "headers": {}, "body": json.dumps(chat)},
        {"choices": [{"text": "No rain.", "finish_reason": stop}]},
        {
            "type": "message",
            "role": "assistant",
            "content": [{"type": "text", "text": "No rain."}],
            "stop_reason": stop,
        },
        {"candidates": [{"content": {"role": "model", "parts": pieces}, "finishReason": "SPII" if finish else "STOP"}]},
        {"content": {"role": "model", "parts": pieces}, "finish_reason": 2 if finish else 1},
        {"output": {"message": {"role": "assistant", "content": [{"text": "No rain."}]}}, "stopReason": stop},
        {"results": [{"outputText": "No rain.", "completionReason": stop.upper()}]},
        {"generation": "No rain.", "stop_reason": stop},
        {"model": "m", "message": said, "done": True, "done_reason": stop},
        {"model": "m", "response": "No rain.", "done": True, "done_reason": stop},
        {"type": "ai", "content": "No rain.", "response_metadata": {"finish_reason": stop}},
        {"generations": [[{"text": "No rain.", "generation_info": {"finish_reason": stop}}]]},
        [{"role": "assistant", "parts": [{"type": "text", "content": "No rain."}], "finish_reason": stop}],
        {"gen_ai.event.content": json.dumps(chat["choices"][0])},
    ]


@pytest.mark.parametrize("reply", [*replies(None), [{"type": "text", "text": "No rain.", "citations": None}]])
def test_a_raw_reply_gives_its_text(reply):
    assert messages.read_answer(reply)[0] == read({"question": "Rain?", "answer": json.dumps(reply)}).answer
    assert messages.read_answer(reply)[0] == Answer("No rain.")


@pytest.mark.parametrize("reply", replies("length"))
def test_a_raw_reply_that_was_cut_off_is_broken(reply):
    assert read({"question": "Rain?", "answer": json.dumps(reply)}).code == "BROKEN_ANSWER"
    assert messages.read_call("log", "Rain?", reply).why_broken


@pytest.mark.parametrize(
    "output",
    [
        [{"toolCallId": "c", "toolName": "weather", "input": ARGS_TEXT}],
        [{"toolCallType": "function", "toolCallId": "c", "toolName": "weather", "args": ARGS_TEXT}],
        [{"type": "tool_use", "id": "c", "name": "weather", "input": ARGS}],
        [CALL],
        {"type": "function_call", "call_id": "c", "name": "weather", "arguments": ARGS_TEXT},
        {"role": "assistant", "tool_calls": [{"Id": "c", "FunctionName": "weather", "FunctionArguments": ARGS_TEXT}]},
        {"role": "assistant", "tool_calls": [{"id": "c", "function": {"name": "weather", "parameters": ARGS}}]},
        [{"role": "assistant", "content": json.dumps([CALL]), "finish_reason": "tool_calls"}],
        serialised(
            "AIMessageChunk",
            {"content": [{"type": "tool_use", "name": "weather", "input": {}}], "tool_calls": [LANGCHAIN_CALL]},
        ),
    ],
)
def test_tool_calls_keep_their_arguments(output):
    assert messages.read_answer(output)[0] == Answer("", [CALL])


def test_the_first_choice_is_the_answer():
    choices = [{"role": "assistant", "content": text, "finish_reason": "stop"} for text in ("No.", "Yes.")]
    assert messages.read_answer(choices) == (Answer("No."), "stop")


@pytest.mark.parametrize(
    ("code", "answer"),
    [
        ("HIDDEN_CONTENT", "redacted-by-litellm"),
        ("HIDDEN_CONTENT", {"choices": [{"message": {"content": "__REDACTED__"}}]}),
        ("HIDDEN_CONTENT", "It is... (litellm_truncated skipped 90 chars) ...dry."),
        ("FAILED_CALL", {"status_code": 429, "body": "Slow down"}),
        ("FAILED_CALL", {"error": {"message": "No such model", "type": "invalid_request_error"}}),
        ("BAD_MESSAGES", {"status": 200, "headers": {}, "body": "<html>"}),
        ("BROKEN_ANSWER", [{"object": "chat.completion.chunk", "choices": [{"delta": {"content": "No"}}]}]),
        ("BAD_MESSAGES", {"role": "assistant", "tool_calls": [{"name": "weather", "payload": ARGS}]}),
        ("BROKEN_ANSWER", {"type": "ai", "content": "", "invalid_tool_calls": [{"name": "weather", "args": "{"}]}),
        ("BROKEN_ANSWER", {"promptFeedback": {"blockReason": "SAFETY"}}),
        ("INVALID_JSON", "ChatCompletion(id='chatcmpl-1', choices=[])"),
        ("INVALID_JSON", '{"id": "chatcmpl-1", "choices": [{"mess'),
        ("INVALID_JSON", "{'role': 'assistant', 'text': 'No.'}"),
    ],
)
def test_what_is_no_answer_is_refused(code, answer):
    assert read({"question": "Rain?", "answer": answer}).code == code


@pytest.mark.parametrize(
    "answer",
    [
        {"candidates": [{"name": "Ada", "content": "Her letter"}]},
        {"status": 404, "message": "No such order"},
        {"status": "open", "body": "Dear Ada"},
        {"error": "No such order"},
        {"response": "Yes", "confidence": 0.9},
        {"message": "Hello", "output": {"message": "Hi"}},
        {"choices": ["a", "b"], "text": "Which?"},
        {"messages": [USER, {"role": "assistant", "content": "No."}]},
        {"name": "weather", "arguments": ARGS},
        [{"type": "text", "text": "Title", "bold": True}],
        [{"type": "human", "name": "Ada"}],
    ],
)
def test_an_answer_that_is_json_stays(answer):
    assert read({"question": "Rain?", "answer": json.dumps(answer)}).answer == Answer(json.dumps(answer))


def test_a_gemini_tuning_row():
    row = {
        "systemInstruction": {"role": "system", "parts": [{"text": "Be brief."}]},
        "contents": [*REQUESTS["gemini"]["contents"], {"role": "model", "parts": [{"text": "No."}]}],
        "tools": REQUESTS["gemini"]["config"]["tools"],
    }
    for example in (read(row), read({name: json.dumps(cell) for name, cell in row.items()})):
        assert (example.shape, example.prompt, example.answer) == ("gemini", AS_THE_GATEWAY_SAVES, Answer("No."))


def test_an_answer_without_loss_weight_is_not_to_be_learned():
    answer = {"role": "assistant", "content": [{"type": "reasoning", "value": "Hm."}, {"type": "text", "value": "No."}]}
    heavy, light = (read({"messages": [USER, answer | {"loss_weight": weight}]}) for weight in (1.0, 0.0))
    assert (heavy.answer, heavy.weightless, light.weightless) == (Answer("No."), False, True)


@pytest.mark.parametrize("column", ["reference", "Reference Answer", "expected", "gold", "ideal_response"])
@pytest.mark.parametrize("question", ["question", "text"])
def test_a_reference_answer_outranks_a_category(question, column):
    example = read({question: "Rain?", "category": "weather", column: "No rain."})
    assert (example.answer, example.verdict, example.right_answer) == (Answer(), "gold", Answer("No rain."))


def test_a_category_is_not_taken_for_a_reference_that_one_row_lacks():
    _, lacking = parse_rows([{"question": "q", "category": "x", "reference": "a"}, {"question": "r", "category": "y"}])
    assert (lacking.shape, lacking.answer) == ("question_only", Answer())


def test_a_reference_that_is_no_answer():
    assert read({"question": "Rain?", "answer": "No.", "reference": "The almanac"}).right_answer is None
    assert read({"text": "Charged twice", "reference": "T-1041", "category": "billing"}).answer == Answer("billing")
    assert read({"text": "Charged twice", "reference": "See the FAQ", "label": "billing"}).answer == Answer("billing")
    assert read({"text": "Charged twice", "gold": True, "category": "billing"}).answer == Answer("billing")
    assert read({"question": "Rain?", "answer": "No.", "expected": True}).right_answer is None
    assert read({"question": "Rain?", "answer": "false", "expected": True}).right_answer == Answer("true")
    assert read({"question": "Rain?", "category": "weather", "final_answer": "No."}).code == "AMBIGUOUS_COLUMNS"


def paths(value, path=()):
    yield path
    inner = value.items() if isinstance(value, dict) else enumerate(value) if isinstance(value, list) else ()
    for key, item in inner:
        yield from paths(item, (*path, key))


def replaced(value, path, new):
    if not path:
        return new
    copy = value.copy()
    copy[path[0]] = replaced(value[path[0]], path[1:], new)
    return copy


@st.composite
def damaged(draw, values):
    value = draw(st.sampled_from(values))
    odd = st.sampled_from([None, True, 1, "", "tool", "{", [], [[]], [1], [{}], {}, {"type": []}, USER, CALL])
    return replaced(value, draw(st.sampled_from(list(paths(value)))), draw(odd))


@given(damaged(list(REQUESTS.values())), damaged(replies(None)))
def test_a_damaged_call_is_read_or_refused(asked, reply):
    for row in ({"input": asked, "output": "No."}, {"input": "Rain?", "output": reply}):
        assert isinstance(read(row), ParsedRow | Invalid)
