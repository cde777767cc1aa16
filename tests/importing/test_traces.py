"""Langfuse's observations and LangSmith's runs. The rows are made up, in the shapes of real ones."""

import json
from datetime import UTC, datetime

import pytest
from hypothesis import given

from tests.importing.test_dialects import (
    AS_THE_GATEWAY_SAVES,
    CALL,
    LANGCHAIN,
    REQUESTS,
    SCHEMA,
    SYSTEM,
    TOOL,
    USER,
    damaged,
    read,
    serialised,
)
from tuneloop.base.errors import Invalid
from tuneloop.importing.logs import langfuse, langsmith
from tuneloop.importing.logs.call import CallFacts
from tuneloop.importing.logs.files import read_calls
from tuneloop.importing.shapes.parser import ParsedRow
from tuneloop.prompts.conversation import Answer
from tuneloop.providers.formats.usage import Usage

BEGAN = datetime(2026, 3, 1, 9, 0, tzinfo=UTC)
NO = {"role": "assistant", "content": "No."}
CACHED = {"input": 80, "input_cached_tokens": 1920, "output": 4, "output_reasoning_tokens": 6, "total": 2010}
GENERATION = {
    "id": "o1",
    "traceId": "t1",
    "type": "GENERATION",
    "name": "OpenAI-generation",
    "startTime": "2026-03-01T09:00:00.000Z",
    "endTime": "2026-03-01T09:00:01.250Z",
    "model": "gpt-4o",
    "promptName": "forecast",
    "usageDetails": CACHED,
    "input": [SYSTEM, USER],
    "output": NO,
}
USAGE = {"input_tokens": 2000, "output_tokens": 10, "input_token_details": {"cache_read": 1920}}
RUN = {
    "id": "r1",
    "name": "ChatOpenAI",
    "run_type": "llm",
    "session_id": "project",
    "session_name": "default",
    "start_time": "2026-03-01T09:00:00",
    "end_time": "2026-03-01T09:00:01.250000",
    "extra": {"metadata": {"ls_model_name": "gpt-4o"}, "invocation_params": {"tools": [TOOL]}},
    "inputs": {"messages": [[serialised(name, fields) for _, name, fields in LANGCHAIN]]},
    "outputs": {
        "generations": [
            [{"text": "No.", "message": serialised("AIMessage", {"content": "No.", "usage_metadata": USAGE})}]
        ]
    },
}


def as_cells(row):
    return {name: cell if isinstance(cell, str) else json.dumps(cell) for name, cell in row.items()}


def with_attributes(attributes, **fields):
    return GENERATION | {"metadata": json.dumps({"attributes": attributes})} | fields


def calls_in(tmp_path, name, text):
    (tmp_path / name).write_text(text)
    return [parsed for _, parsed in read_calls([tmp_path / name])]


BLOB = {
    "id": "o1",
    "trace_id": "t1",
    "type": "GENERATION",
    "start_time": "2026-03-01 09:00:00.000000",
    "end_time": "2026-03-01 09:00:01.250000",
    "provided_model_name": "gpt-4o",
    "prompt_name": "forecast",
    "usage_details": {name: str(count) for name, count in CACHED.items()},
    "tool_definitions": {},
    "tool_calls": [],
    "input": json.dumps(json.dumps([SYSTEM, USER])),
    "output": '"No."',
}


@pytest.mark.parametrize("row", [GENERATION, as_cells(GENERATION), BLOB, as_cells(BLOB)])
def test_a_generation_keeps_its_facts_in_each_export(row):
    call = read(row)
    assert (call.shape, call.prompt.messages, call.answer) == ("langfuse", [SYSTEM, USER], Answer("No."))
    assert call.facts == CallFacts("o1", BEGAN, "gpt-4o", "gpt-4o", Usage(2000, 10, 1920, 0, 6), 1250, "forecast")


@pytest.mark.parametrize(
    ("details", "expected"),
    [
        ({"input": 2000, "output": 10, "total": 2010, "input_cache_read": 1920}, Usage(2000, 10, 1920)),
        ({"input": 2000, "output": 10, "total": 2010, "prompt_details.cache_read": 1920}, Usage(2000, 10, 1920)),
        (
            {"input": 30, "output": 10, "cache_read_input_tokens": 1920, "cache_creation_input_tokens": 50},
            Usage(2000, 10, 1920, 50),
        ),
        ({"prompt_tokens": 2000, "completion_tokens": 10}, Usage(2000, 10)),
        ({"input": 0, "output": 0, "total": 0}, Usage()),
    ],
)
def test_cached_tokens_are_counted_once(details, expected):
    assert read(GENERATION | {"usageDetails": details}).facts.usage == expected


@pytest.mark.parametrize(
    "row",
    [
        GENERATION
        | {"metadata": {"tools": [json.dumps({"type": "function", "name": "weather", "inputSchema": SCHEMA})]}},
        GENERATION
        | {"toolDefinitions": {"weather": json.dumps({"description": "", "parameters": json.dumps(SCHEMA)})}},
        with_attributes({"gen_ai.tool.definitions": json.dumps([TOOL])}),
        with_attributes({"llm.tools.0.tool.json_schema": json.dumps(TOOL)}),
        with_attributes({"model_request_parameters": {"function_tools": REQUESTS["pydantic-ai"]["tools"]}}),
    ],
)
def test_tools_are_found_where_each_integration_keeps_them(row):
    assert read(row).prompt.tools == [TOOL]


def test_a_responses_reply_gives_back_what_the_input_lacks():
    asked = REQUESTS["responses"]
    reply = {
        "id": "resp_1",
        "object": "response",
        "output": [{"type": "message", "content": [{"type": "output_text", "text": "No."}]}],
        "instructions": asked["instructions"],
        "tools": asked["tools"],
        "tool_choice": "auto",
        "text": {"format": {"type": "text"}},
    }
    call = read(GENERATION | {"input": asked["input"], "output": reply, "modelParameters": {"system": "openai"}})
    assert (call.prompt, call.answer, call.facts.id) == (AS_THE_GATEWAY_SAVES, Answer("No."), "resp_1")
    assert read(GENERATION | {"output": reply | {"previous_response_id": "resp_0"}}).code == "HIDDEN_CONTENT"


TRANSCRIPT = GENERATION | {"input": "system: Be brief.\nuser: Rain?", "modelParameters": {"is_stream": False}}
PRINTED = with_attributes(
    {f"llm.input_messages.{n}.message.{name}": turn[name] for n, turn in enumerate([SYSTEM, USER]) for name in turn},
    input={"messages": ["role='system' content='Be brief.'", "role='user' content='Rain?'"]},
)


@pytest.mark.parametrize(
    "row",
    [
        TRANSCRIPT,
        PRINTED,
        GENERATION | {"input": {"args": [], "kwargs": {"messages": [SYSTEM, USER]}}},
        GENERATION | {"input": {"args": ["Rain?"]}, "default_system": "Be brief."},
        GENERATION | {"input": {"system": "Be brief.", "prompt": "Rain?"}},
        GENERATION | {"input": [{"gen_ai.event.content": json.dumps(turn)} for turn in (SYSTEM, USER)]},
    ],
)
def test_messages_are_taken_out_of_what_a_framework_logs(row):
    assert read(row).prompt.messages == [SYSTEM, USER]


@pytest.mark.parametrize(
    ("code", "row"),
    [
        *(("NOT_A_CALL", GENERATION | {"type": kind}) for kind in ("SPAN", "TOOL", "AGENT", "CHAIN", "EMBEDDING")),
        ("NOT_A_CALL", GENERATION | {"name": "triage:ai.generateText"}),
        ("NOT_A_CALL", GENERATION | {"model": "text-embedding-3-small"}),
        ("NOT_A_CALL", with_attributes({"gen_ai.operation.name": "invoke_agent"})),
        ("NOT_A_CALL", {"trace_id": "t1", "observation_id": None, "data_type": "NUMERIC", "value": 1}),
        ("FAILED_CALL", GENERATION | {"level": "ERROR", "output": "Rate limit reached"}),
        ("HIDDEN_CONTENT", GENERATION | {"input": None, "output": None}),
        ("HIDDEN_CONTENT", GENERATION | {"input": [{"role": "tool", "tool_call_id": "c", "content": "dry"}]}),
        ("HIDDEN_CONTENT", GENERATION | {"input": AS_THE_GATEWAY_SAVES.messages[2:]}),
        ("HIDDEN_CONTENT", GENERATION | {"input": {"content": "role"}}),
        ("HIDDEN_CONTENT", TRANSCRIPT | {"output": "None"}),
        ("HIDDEN_CONTENT", TRANSCRIPT | {"input": "user: Rain?\nassistant: None\ntool: dry"}),
        ("BROKEN_ANSWER", GENERATION | {"modelParameters": {"max_tokens": 10}}),
        ("BROKEN_ANSWER", GENERATION | {"modelParameters": {"finishReason": "length"}}),
        ("BROKEN_ANSWER", with_attributes({"gen_ai.response.finish_reasons": '["length"]'})),
        ("NOT_A_CALL", RUN | {"run_type": "chain"}),
        ("NOT_A_CALL", RUN | {"run_type": "tool"}),
        ("FAILED_CALL", RUN | {"error": "RateLimitError()"}),
        ("HIDDEN_CONTENT", RUN | {"inputs": {}, "outputs": {}}),
        ("BROKEN_ANSWER", RUN | {"outputs": {"role": "assistant", "tool_calls": [CALL], "stop_reason": "max_tokens"}}),
    ],
)
def test_what_is_never_a_good_answer(code, row):
    assert read(row).code == code


def test_a_persons_verdict_on_a_generation_counts():
    assert read(GENERATION | {"label": "false"}).verdict == "bad"
    assert read(GENERATION | {"correction": "Yes."}).right_answer == Answer("Yes.")


def test_tables_with_a_type_are_no_logs():
    assert read({"type": "TOOL", "input": "Rain?", "output": "No."}).answer == Answer("No.")
    assert read({"run_type": "tool", "question": "Rain?", "answer": "No."}).answer == Answer("No.")


def test_traces_and_dataset_items_are_samples():
    trace = {"projectId": "p", "input": '"Rain?"', "output": '"No."', "observations": ["o1"], "public": False}
    assert langfuse.unwrap(trace) is None
    assert (read(trace).prompt.messages, read(trace).answer, read(trace).objecting) == ([USER], Answer("No."), ())
    assert read({"datasetId": "d", "input": "Rain?", "expectedOutput": "No."}).right_answer == Answer("No.")
    state = {"messages": [serialised("HumanMessage", USER), serialised("AIMessage", NO)]}
    agent = read(trace | {"input": {"messages": [USER]}, "output": json.dumps(json.dumps(state))})
    assert (agent.prompt.messages, agent.answer) == ([USER], Answer("No."))


TRACE = {"id": "t1", "projectId": "p", "sessionId": "s1", "input": "Rain?", "output": "No.", "scores": [{"value": 1}]}
STEPS = [GENERATION | {"id": "o0", "input": "Outer"}, GENERATION | {"parentObservationId": "o0"}]


@pytest.mark.parametrize(
    "document",
    [
        TRACE | {"observations": STEPS},
        {"trace": TRACE | {"observations": [step | {"input": None} for step in STEPS]}, "observations": STEPS},
    ],
)
@pytest.mark.parametrize(("name", "indent"), [("trace.json", 2), ("traces.jsonl", None)])
def test_a_trace_gives_its_innermost_generations(tmp_path, document, name, indent):
    outer, inner = calls_in(tmp_path, name, json.dumps(document, indent=indent))
    assert (outer.code, inner.prompt.messages, inner.conversation_id) == ("NOT_A_CALL", [SYSTEM, USER], "s1")


def test_the_outer_generation_is_kept_where_the_inner_has_lost_the_answer():
    steps = [PRINTED, TRANSCRIPT | {"id": "o2", "parentObservationId": "o1", "output": "None"}]
    outer, inner = map(read, langfuse.unwrap(TRACE | {"observations": steps}))
    assert (outer.answer, inner.code) == (Answer("No."), "NOT_A_CALL")


WRAPPED_OPENAI = RUN | {
    "inputs": {"model": "gpt-4o", "messages": AS_THE_GATEWAY_SAVES.messages, "tools": [TOOL]},
    "outputs": {"choices": [{"message": NO, "finish_reason": "stop"}], "usage_metadata": USAGE},
}
WRAPPED_ANTHROPIC = WRAPPED_OPENAI | {
    "outputs": {
        "role": "assistant",
        "content": [{"type": "text", "text": "No"}, {"type": "text", "text": "."}],
        "stop_reason": "end_turn",
        "usage_metadata": USAGE,
    },
}


@pytest.mark.parametrize("row", [RUN, as_cells(RUN), WRAPPED_OPENAI, WRAPPED_ANTHROPIC])
def test_a_run_keeps_its_call_and_facts(row):
    call = read(row)
    assert (call.shape, call.prompt, call.answer) == ("langsmith", AS_THE_GATEWAY_SAVES, Answer("No."))
    assert call.facts == CallFacts("r1", BEGAN, "gpt-4o", None, Usage(2000, 10, 1920), 1250)
    assert call.conversation_id is None


def test_a_thread_is_a_conversation_and_a_project_is_not():
    assert read(RUN | {"extra": {"metadata": {"thread_id": "th1"}}}).conversation_id == "th1"
    assert (read(RUN | {"label": "bad"}).verdict, read(RUN | {"label": "bad"}).conversation_id) == ("bad", None)


def test_child_runs_are_read(tmp_path):
    chain = {"id": "c", "run_type": "chain", "inputs": {"question": "Rain?"}, "outputs": {"output": "No."}}
    root = chain | {"child_runs": [chain | {"child_runs": [RUN]}, chain | {"run_type": "tool"}]}
    found = calls_in(tmp_path, "run.json", json.dumps(root, indent=2))
    assert [getattr(one, "code", None) for one in found] == ["NOT_A_CALL", "NOT_A_CALL", None, "NOT_A_CALL"]


@pytest.mark.parametrize(
    "example",
    [
        {"inputs": {"question": "Rain?"}, "outputs": {"answer": "No."}},
        {"inputs": {"messages": [USER]}, "outputs": {"message": NO}},
        {"inputs": {"input": [{"type": "human", "data": USER}]}, "outputs": {"output": {"type": "ai", "data": NO}}},
    ],
)
def test_a_dataset_example(example):
    for row in (example, as_cells(example)):
        assert (read(row).prompt.messages, read(row).answer) == ([USER], Answer("No."))


@given(damaged([GENERATION, BLOB, PRINTED, RUN, WRAPPED_ANTHROPIC, TRACE | {"observations": STEPS}]))
def test_a_damaged_row_is_read_or_refused(row):
    inner = isinstance(row, dict) and (langfuse.unwrap(row) or langsmith.unwrap(row))
    assert all(isinstance(read(one), ParsedRow | Invalid) for one in inner or [row])
