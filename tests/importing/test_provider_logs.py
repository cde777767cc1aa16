"""The logs that hold providers' own bodies."""

import json
import random
from datetime import UTC, datetime

import pytest

from tests.support.logged_calls import batch_request, batch_result, pair, reply, request
from tuneloop.importing.logs.times import read_time
from tuneloop.importing.shapes.parser import ParsedRow, parse_rows
from tuneloop.prompts.conversation import Answer, tool_call
from tuneloop.providers.formats.usage import Usage

NOON = datetime(2026, 3, 1, 12, tzinfo=UTC)
ASKED = request()["messages"]
USAGE = Usage(100, 3, 64)
CHUNKS = [
    {"choices": [{"index": 0, "delta": {"content": "ship"}}]},
    {"choices": [{"index": 0, "delta": {"content": "ping"}, "finish_reason": "stop"}]},
    {"choices": [], "usage": reply()["usage"]},
]
CLAUDE_ASKED = {"system": "Route it.", "messages": ASKED[1:], "max_tokens": 50}
CLAUDE_USAGE = {"input_tokens": 36, "cache_read_input_tokens": 64, "output_tokens": 3}
CLAUDE = {"type": "message", "role": "assistant", "content": [{"type": "text", "text": "shipping"}]}
CLAUDE |= {"stop_reason": "end_turn", "usage": CLAUDE_USAGE}
CLAUDE_EVENTS = [
    {"type": "message_start", "message": {"usage": CLAUDE_USAGE | {"output_tokens": 1}}},
    {"type": "content_block_delta", "index": 0, "delta": {"type": "text_delta", "text": "shipping"}},
    {"type": "message_delta", "delta": {"stop_reason": "end_turn"}, "usage": {"output_tokens": 3}},
]
RESPONSES_ASKED = {"model": "gpt-4o", "instructions": "Route it.", "input": "Where is A1?"}
RESPONSE = {"object": "response", "status": "completed"}
RESPONSE["output"] = [{"type": "message", "content": [{"type": "output_text", "text": "shipping"}]}]
RESPONSE["usage"] = {"input_tokens": 100, "output_tokens": 3, "input_tokens_details": {"cached_tokens": 64}}
GEMINI_ASKED = {
    "systemInstruction": {"parts": [{"text": "Route it."}]},
    "contents": [{"parts": [{"text": "Where is A1?"}]}],
}
GEMINI = {"candidates": [{"content": {"role": "model", "parts": [{"text": "shipping"}]}, "finishReason": "STOP"}]}
GEMINI["usageMetadata"] = {"promptTokenCount": 100, "candidatesTokenCount": 3, "cachedContentTokenCount": 64}
CONVERSE_ASKED = {
    "system": [{"text": "Route it."}],
    "messages": [{"role": "user", "content": [{"text": "Where is A1?"}]}],
}
CONVERSE = {"output": {"message": {"role": "assistant", "content": [{"text": "shipping"}]}}, "stopReason": "end_turn"}
CONVERSE_EVENTS = [
    {"messageStart": {"role": "assistant"}},
    {"contentBlockDelta": {"delta": {"text": "shipping"}, "contentBlockIndex": 0}},
    {"messageStop": {"stopReason": "end_turn"}},
]


def litellm(**fields):
    row = {"id": "c1", "call_type": "acompletion", "status": "success", "model": "gpt-4o", "cache_hit": None}
    times = {
        "startTime": NOON.timestamp(),
        "endTime": NOON.timestamp() + 0.25,
        "metadata": {"user_api_key_alias": "ada"},
    }
    return row | times | {"messages": ASKED, "response": reply()} | fields


def passed_through(asked):
    return litellm(call_type="pass_through_endpoint", messages=[{"role": "user", "content": json.dumps(asked)}])


def helicone(**fields):
    row = {"request_id": "h1", "request_created_at": NOON.isoformat(), "response_status": 200, "delay_ms": 250}
    return row | {"request_body": request(), "response_body": reply()} | fields


def bedrock(asked, got, **fields):
    arn = "arn:aws:bedrock:eu-west-1:123456789012:inference-profile/eu.anthropic.claude-haiku-4-5-20251001-v1:0"
    row = {"schemaType": "ModelInvocationLog", "timestamp": "2026-03-01T12:00:00Z", "requestId": "b1", "modelId": arn}
    sent = {"inputBodyJson": asked, "inputTokenCount": 36, "cacheReadInputTokenCount": 64}
    return row | {"input": sent, "output": {"outputBodyJson": got, "outputTokenCount": 3}} | fields


def read(row, **options):
    (parsed,) = parse_rows([row], **options)
    assert isinstance(parsed, ParsedRow), parsed.message
    return parsed


PAIRS = [
    pair(),
    pair(usage={"prompt_tokens": 100.0, "completion_tokens": "3", "prompt_tokens_details": {"cached_tokens": 64.0}}),
    {"Request Body": json.dumps(request()), "Response Body": json.dumps(reply())},
    {
        "request": {"url": "/v1", "headers": {}, "body": request()},
        "response": {"status": 200, "body": json.dumps(reply())},
    },
    {"input": request(), "output": CHUNKS},
    {"req": request(), "res": "".join(f"data: {json.dumps(chunk)}\n\n" for chunk in CHUNKS) + "data: [DONE]\n\n"},
    request() | {"response": reply()},
    {"messages": [*ASKED, {"role": "assistant", "content": "shipping"}], "response": reply()},
    {"request": CLAUDE_ASKED, "response": CLAUDE},
    {"request": RESPONSES_ASKED, "response": RESPONSE},
    {"request": GEMINI_ASKED, "response": GEMINI},
]
CALLS = [
    *(("request_response", row) for row in PAIRS),
    ("litellm", litellm()),
    ("litellm", litellm(call_type="aresponses", response=RESPONSE, model_parameters={"instructions": "Route it."})),
    ("litellm", litellm(call_type="anthropic_messages", messages=ASKED[1:], model_parameters={"system": "Route it."})),
    ("litellm", litellm(messages="{}", proxy_server_request=json.dumps(request()), response=json.dumps(reply()))),
    ("litellm", passed_through(CLAUDE_ASKED)),
    ("litellm", passed_through(GEMINI_ASKED)),
    ("helicone", helicone()),
    ("helicone", helicone(response_body={"streamed_data": CHUNKS})),
    ("helicone", helicone(request_body=None, signed_body_content={"request": CLAUDE_ASKED, "response": CLAUDE})),
    ("bedrock", bedrock(CONVERSE_ASKED, CONVERSE)),
    ("bedrock", bedrock(CONVERSE_ASKED, CONVERSE_EVENTS)),
    ("bedrock", bedrock(CLAUDE_ASKED, CLAUDE)),
    ("bedrock", bedrock(CLAUDE_ASKED, CLAUDE_EVENTS)),
]


@pytest.mark.parametrize(("shape", "row"), CALLS)
def test_every_log_gives_the_same_call(shape, row):
    call = read(row)
    assert (call.shape, call.prompt.messages, call.answer) == (shape, ASKED, Answer("shipping"))
    assert (call.facts.usage, call.metadata, call.objecting) == (USAGE, {}, ())
    assert call.facts.called_at == (None if shape == "request_response" else NOON)


@pytest.mark.parametrize(
    ("code", "row"),
    [
        ("FAILED_CALL", {"request": request(), "response": {"error": {"message": "Slow down."}}}),
        ("FAILED_CALL", {"request": request(), "response": {"status_code": 500, "body": "Oops"}}),
        ("FAILED_CALL", {"request": request(), "response": "Slow down.", "status": "429"}),
        ("FAILED_CALL", {"request": request(), "response": None, "error": "timeout"}),
        ("FAILED_CALL", {"prompt": "q", "response": "Slow down.", "model": "m", "status_code": "429"}),
        ("FAILED_CALL", litellm(status="failure", response={})),
        ("FAILED_CALL", helicone(response_status=429)),
        ("FAILED_CALL", bedrock(CONVERSE_ASKED, None, errorCode="ThrottlingException")),
        ("UNKNOWN_REPLY", {"prompt": "q", "response": {"said": "a", "usage": reply()["usage"]}}),
        ("UNKNOWN_REPLY", {"request": request(), "response": {"status": 200, "headers": {}, "body": "<html>"}}),
        ("HIDDEN_CONTENT", litellm(response={"text": "redacted-by-litellm"})),
        ("HIDDEN_CONTENT", litellm(response=reply("redacted-by-litellm"))),
        ("HIDDEN_CONTENT", litellm(messages=request("Where... (litellm_truncated 90 chars)")["messages"])),
        ("HIDDEN_CONTENT", litellm(messages="{}", response="{}")),
        ("HIDDEN_CONTENT", helicone(request_body=None, signed_body_url="https://example.com/body")),
        ("HIDDEN_CONTENT", bedrock(None, CONVERSE, input={"inputBodyS3Path": "s3://logs/data/1_input.json.gz"})),
        ("NOT_A_CALL", litellm(call_type="aembedding")),
        ("NOT_A_CALL", litellm(cache_hit="True")),
        ("NOT_A_CALL", bedrock({"inputText": "a"}, {"embedding": [0.5]}, modelId="amazon.titan-embed-text-v2:0")),
        ("NOT_A_CALL", {"request": {"model": "e", "input": "a"}, "response": {"data": [{"embedding": [0.5]}]}}),
        ("NOT_A_CALL", batch_request("a", "q") | batch_result("a", "x") | {"url": "/v1/embeddings"}),
    ],
)
def test_a_row_without_an_answer_is_refused_with_its_cause(code, row):
    assert [error.code for error in parse_rows([row, row | {"label": "good"}])] == [code, code]


@pytest.mark.parametrize(
    "row",
    [
        pair(finish="length"),
        pair(answer=None),
        {"request": request(), "response": CHUNKS[:1]},
        {"request": request(max_tokens=3), "response": reply()},
        litellm(response=reply(finish="content_filter")),
        bedrock(CONVERSE_ASKED, CONVERSE | {"stopReason": "max_tokens"}),
        bedrock(CLAUDE_ASKED, CLAUDE_EVENTS[:2]),
    ],
)
def test_a_broken_answer_is_only_kept_as_a_bad_one_or_for_its_cost(row):
    assert [error.code for error in parse_rows([row, row | {"label": "good"}])] == ["BROKEN_ANSWER"] * 2
    assert read(row, keep_broken=True).broken
    assert read(row | {"label": "bad"}).verdict == "bad"
    assert read(row | {"correction": "billing"}).right_answer == Answer("billing")


def in_each_log(asked, got):
    return [
        {"request": asked, "response": got},
        litellm(messages=asked["messages"], response=got),
        helicone(request_body=asked, response_body=got),
        {"type": "GENERATION", "traceId": "t", "input": asked, "output": got},
        {"run_type": "llm", "inputs": asked, "outputs": {"output": got}},
    ]


STREAMS = [
    CHUNKS,
    CLAUDE_EVENTS,
    [{"type": "response.created", "response": {}}, {"type": "response.completed", "response": RESPONSE}],
    [{"candidates": [{"content": {"role": "model", "parts": [{"text": ""}]}}]}, GEMINI],
    [
        {"model": "m", "message": {"role": "assistant", "content": "ship"}, "done": False},
        {"model": "m", "message": {"content": "ping"}, "done": True, "prompt_eval_count": 100, "eval_count": 3},
    ],
]


@pytest.mark.parametrize("events", STREAMS)
def test_a_stream_is_read_in_each_log_however_it_is_written(events):
    lines = list(map(json.dumps, events))
    for got in (events, lines, "\n".join(lines), ": waiting\n\n" + "".join(f"data: {one}\r\n\r\n" for one in lines)):
        for call in map(read, in_each_log(request(), got)):
            assert call.answer == Answer("shipping")
            assert (call.facts.usage.prompt_tokens, call.facts.usage.completion_tokens) == (100, 3)
    assert {error.code for error in parse_rows(in_each_log(request(), events[:1]))} == {"BROKEN_ANSWER"}


@pytest.mark.parametrize(
    ("code", "got"),
    [
        ("FAILED_CALL", {"error": "The model is overloaded."}),
        ("FAILED_CALL", {"object": "error", "message": "Too long.", "param": None, "code": 400}),
        ("FAILED_CALL", [{"error": {"code": 429, "message": "No quota.", "status": "RESOURCE_EXHAUSTED"}}]),
        ("NOT_A_CALL", {"object": "list", "data": [{"embedding": [0.5]}]}),
        ("NOT_A_CALL", {"model": "m", "results": [{"flagged": False, "category_scores": {}}]}),
        ("NOT_A_CALL", {"created": 1, "data": [{"b64_json": "AA=="}]}),
        ("NOT_A_CALL", {"input_tokens": 14}),
        ("HIDDEN_CONTENT", "<openai.Stream object at 0x7f00>"),
        ("HIDDEN_CONTENT", "[object Object]"),
    ],
)
def test_what_is_no_chats_answer_is_taught_by_no_log(code, got):
    assert {error.code for error in parse_rows(in_each_log(request(), got))} <= {code, "UNKNOWN_REPLY"}
    assert parse_rows([{"request": request(), "response": got}])[0].code == code


def test_an_answer_that_the_app_added_to_its_messages_is_not_in_the_prompt():
    asked = request() | {"messages": [*ASKED, {"role": "assistant", "content": "shipping"}]}
    assert [read(row).prompt.messages for row in in_each_log(asked, reply("shipping\n"))] == [ASKED] * 5


def test_several_choices_are_not_a_conversation():
    choices = [{"role": "assistant", "content": text} for text in ("shipping", "billing")]
    row = {"type": "GENERATION", "traceId": "t", "input": ASKED, "output": choices}
    call = read(row | {"modelParameters": {"n": 2}})
    assert (call.prompt.messages, call.answer) == (ASKED, Answer("shipping"))
    assert parse_rows([row])[0].code == "SEVERAL_ANSWERS"


@pytest.mark.parametrize(
    "row",
    [
        {"prompt": "q", "response": "a", "call_type": "inbound", "startTime": "2026-03-01"},
        {"prompt": "q", "response": "a", "custom_llm_provider": "openai"},
        {"question": "q", "answer": "a", "request_model": "m", "response_status": 200},
        {"question": "q", "answer": "a", "name": "ask", "span_id": "s", "attributes": {"team": "a"}},
        {"input": "q", "output": "a", "modelId": "m", "requestId": "r"},
        {"messages": [{"role": "user", "content": "q"}], "response": "a", "response_cost": 0.1},
    ],
)
def test_a_table_with_a_tools_column_names_is_still_a_table(row):
    call = read(row | {"system": "Route it.", "approved": False})
    assert [message["content"] for message in call.prompt.messages] == ["Route it.", "q"]
    assert (call.answer, call.objecting) == (Answer("a"), ("approved",))


def test_the_columns_beside_a_pair_are_read():
    beside = {"timestamp": "2026-03-01 13:00:00+01:00", "latency": "0.25", "id": 7, "session_id": "s", "label": "yes"}
    call = read(pair() | beside | {"metadata": {"team": "a"}, "approved": False})
    assert (call.facts.id, call.facts.called_at, call.facts.latency_ms) == ("7", NOON, 250)
    assert (call.verdict, call.conversation_id, call.metadata) == ("good", "s", {"team": "a"})
    assert call.unread == call.objecting == ("approved",)
    assert (call.facts.model, call.facts.model_version) == ("gpt-4o", "gpt-4o-2024-08-06")


def test_a_table_of_calls_keeps_their_facts():
    row = {"id": "1", "prompt": "q", "response": "a", "time": "1772366400000", "model": "m", "input_tokens": "9"}
    facts = read(row).facts
    assert (facts.id, facts.called_at, facts.model, facts.usage) == (None, NOON, "m", Usage(9))


def test_litellm_keeps_the_tools_and_prices_by_the_model_behind_an_alias():
    tools = [{"type": "function", "function": {"name": "find", "parameters": {"type": "object"}}}]
    parameters = {"tools": tools, "response_format": {"type": "json_object"}}
    tags = ["User-Agent: curl", "router"]
    call = read(
        litellm(model_parameters=parameters, model_group="fast", response=reply(model="fast"), request_tags=tags)
    )
    assert (call.prompt.tools, call.prompt.response_format) == (tools, {"type": "json_object"})
    facts = call.facts
    assert (facts.model, facts.model_version, facts.latency_ms, facts.job_name) == ("fast", "gpt-4o", 250, "router")


def test_bedrock_keeps_tools_and_calls_and_no_account():
    spec = {"name": "find", "inputSchema": {"json": {"type": "object"}}}
    events = [
        CONVERSE_EVENTS[0],
        {"contentBlockStart": {"start": {"toolUse": {"toolUseId": "t", "name": "find"}}, "contentBlockIndex": 0}},
        {"contentBlockDelta": {"delta": {"toolUse": {"input": '{"id":"A1"}'}}, "contentBlockIndex": 0}},
        {"messageStop": {"stopReason": "tool_use"}},
    ]
    call = read(bedrock(CONVERSE_ASKED | {"toolConfig": {"tools": [{"toolSpec": spec}]}}, events))
    assert call.prompt.tools == [{"type": "function", "function": {"name": "find", "parameters": {"type": "object"}}}]
    assert call.answer.tool_calls == [tool_call("find", {"id": "A1"}, "t")]
    assert call.model == "eu.anthropic.claude-haiku-4-5-20251001-v1:0"


def test_helicones_rating_is_a_verdict():
    assert [read(helicone(feedback_rating=rating)).verdict for rating in (True, "false", None)] == ["good", "bad", None]


def test_an_error_that_is_not_the_calls_does_not_refuse_its_row():
    assert read(pair() | {"error": "wrong queue", "label": "bad"}).verdict == "bad"
    assert read({"question": "Why was it declined?", "answer": "No funds.", "status": "failed"}).answer


def damaged(value, chance):
    """With one value, at any depth, replaced by one of another type."""
    if not value or not isinstance(value, dict | list) or chance.random() < 0.15:
        return chance.choice([None, True, -1, 1e300, "", "x", "{", [], [None], [[]], [{}], {}, {"role": []}])
    copy, key = value.copy(), chance.choice(list(value) if isinstance(value, dict) else range(len(value)))
    copy[key] = damaged(value[key], chance)
    return copy


def test_a_damaged_row_is_read_or_refused_and_never_gives_a_raw_reply():
    chance = random.Random(0)
    rows = [damaged(row, chance) for _, row in CALLS for _ in range(60)]
    answers = [one.answer.text for one in parse_rows(rows) if isinstance(one, ParsedRow)]
    assert 0 < len(answers) < len(rows)
    assert [text for text in answers if "usage" in text.lower()] == []


def test_times_are_read_in_every_unit():
    seconds = int(NOON.timestamp())
    spellings = [seconds, f"{seconds}.0", seconds * 10**3, seconds * 10**6, str(seconds * 10**9), "2026-03-01T12:00:00"]
    assert set(map(read_time, spellings)) == {NOON}
    assert set(map(read_time, [0, True, 10**400, "soon", None, "0001-01-01T00:00:00+01:00"])) == {None}
