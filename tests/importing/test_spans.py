import json
import random
from contextlib import suppress

import pytest
from google.protobuf.json_format import ParseDict
from opentelemetry.proto.collector.logs.v1.logs_service_pb2 import ExportLogsServiceRequest

from tests.support.spans import START, export, genai, openinference, openllmetry, span, typed, vercel
from tests.support.upstream import chat_reply
from tuneloop.base.errors import Invalid
from tuneloop.importing.logs import formats, otlp
from tuneloop.importing.logs.call import NotACall
from tuneloop.providers.formats.usage import Usage

TURNS = [("system", "Route it."), ("user", "Charged twice")]
CONVENTIONS = [genai(), openllmetry(TURNS), openinference(TURNS), vercel(TURNS)]
LOOKUP = {"name": "lookup", "parameters": {"type": "object", "properties": {"id": {"type": "string"}}}}


def read(attributes, **more):
    (row,) = otlp.span_rows(export(span(attributes, **more)))
    return formats.read(json.loads(json.dumps(row)))


def said(call):
    return [(message["role"], message["content"]) for message in call.prompt.messages]


def calls_in(*spans, **more):
    found = []
    for row in otlp.span_rows(export(*spans, **more)):
        with suppress(NotACall):
            found.append(formats.read(row))
    return found


@pytest.mark.parametrize("attributes", CONVENTIONS)
def test_each_convention_gives_the_same_call(attributes):
    call = read(attributes)
    assert (said(call), call.answer.text, call.why_broken) == (TURNS, "billing", None)
    assert (call.facts.model, call.facts.latency_ms, call.facts.called_at.timestamp()) == ("paid", 250, START / 10**9)
    assert call.facts.id != read(attributes).facts.id
    assert read(attributes | {"gen_ai.response.id": "chatcmpl-7"}).facts.id == "chatcmpl-7"
    assert said(formats.read({"name": "chat", "attributes": attributes})) == TURNS
    assert read(attributes | {"gen_ai.response.finish_reasons": ["content-filter"]}).why_broken
    with pytest.raises(Invalid, match="failed"):
        read(attributes, status={"code": 2})


@pytest.mark.parametrize("convention", [openllmetry, openinference])
def test_numbered_messages_are_read_in_order_and_only_whole(convention):
    turns = [(("user", "assistant")[number % 2], f"turn {number}") for number in range(23)]
    pairs = list(convention(turns).items())
    random.Random(0).shuffle(pairs)
    assert said(read(dict(pairs))) == turns
    for lost in (".0.", ".11."):
        with pytest.raises(Invalid, match="OTEL_ATTRIBUTE_COUNT_LIMIT"):
            read({name: one for name, one in pairs if lost not in name or "output" in name or "completion" in name})
    with pytest.raises(Invalid, match="OTEL_ATTRIBUTE_COUNT_LIMIT"):
        read(dict(pairs), droppedAttributesCount=1)


def test_whole_bodies_outlive_dropped_attributes():
    request = {"model": "alias", "messages": [{"role": role, "content": text} for role, text in TURNS]}
    bodies = {"input.value": json.dumps(request), "output.value": json.dumps(chat_reply("refund"))}
    call = read(openinference(TURNS[:1]) | bodies, droppedAttributesCount=9)
    assert (said(call), call.answer.text, call.facts.model) == (TURNS, "refund", "alias")


def test_a_frameworks_reply_gives_the_finish_reason():
    reply = {"generations": [[{"generation_info": {"finish_reason": "length"}}]], "llm_output": {"id": "chatcmpl-3"}}
    call = read(openinference(TURNS) | {"output.value": json.dumps(reply)})
    assert call.why_broken and call.facts.id == "chatcmpl-3"


@pytest.mark.parametrize(
    "attributes, setting",
    [
        ({"gen_ai.operation.name": "chat"}, "OTEL_INSTRUMENTATION_GENAI_CAPTURE_MESSAGE_CONTENT"),
        ({"llm.request.type": "chat"}, "TRACELOOP_TRACE_CONTENT"),
        (openinference(TURNS, "__REDACTED__"), "OPENINFERENCE_HIDE_"),
        ({"ai.operationId": "ai.streamText.doStream"}, "recordInputs"),
        (genai() | {"gen_ai.input.messages": '[{"role": "us'}, "OTEL_ATTRIBUTE_VALUE_LENGTH_LIMIT"),
    ],
)
def test_missing_text_names_the_setting(attributes, setting):
    with pytest.raises(Invalid, match=setting):
        read(attributes)


@pytest.mark.parametrize(
    "attributes",
    [
        openllmetry(TURNS, "")
        | {"llm.request.functions.0.name": "lookup"}
        | {"llm.request.functions.0.parameters": json.dumps(LOOKUP["parameters"])}
        | {"gen_ai.completion.0.tool_calls.0.name": "lookup", "gen_ai.completion.0.tool_calls.0.arguments": '{"id":1}'},
        openinference(TURNS, "")
        | {"llm.tools.0.tool.json_schema": json.dumps({"type": "function", "function": LOOKUP})}
        | {"llm.output_messages.0.message.tool_calls.0.tool_call.function.name": "lookup"}
        | {"llm.output_messages.0.message.tool_calls.0.tool_call.function.arguments": '{"id":1}'},
        vercel(TURNS, "")
        | {"ai.prompt.tools": [json.dumps({"type": "function", "name": "lookup", "inputSchema": LOOKUP["parameters"]})]}
        | {"ai.response.toolCalls": json.dumps([{"toolCallId": "a", "toolName": "lookup", "input": '{"id":1}'}])},
    ],
)
def test_tools_and_their_calls_are_kept(attributes):
    call = read(attributes)
    assert call.prompt.tools == [{"type": "function", "function": LOOKUP}]
    assert [made["function"] for made in call.answer.tool_calls] == [{"name": "lookup", "arguments": '{"id":1}'}]


def test_json_that_a_user_typed_stays_text():
    typed_in, in_parts = '[{"type": "refund", "text": "A1"}]', '[{"type": "text", "text": "A1"}]'
    assert [said(read(openllmetry([("user", text)])))[0][1] for text in (typed_in, in_parts)] == [typed_in, "A1"]


@pytest.mark.parametrize("prompt, total, expected", [(100, 107, 100), (36, 43, 100), (100, 171, 164)])
def test_cached_tokens_end_up_among_the_prompts(prompt, total, expected):
    counts = {"input_tokens": prompt, "output_tokens": 7, "cache_read.input_tokens": 64, "total_tokens": total}
    call = read(genai() | {f"gen_ai.usage.{name}": count for name, count in counts.items()})
    assert call.facts.usage == Usage(expected, 7, 64)


def test_only_the_innermost_model_span_is_a_call_and_it_takes_its_agents_name():
    agent = span(genai() | {"gen_ai.operation.name": "invoke_agent", "gen_ai.agent.name": "triage"})
    framework = span(openinference(TURNS), agent)
    tool = span({"openinference.span.kind": "TOOL", "input.value": "A1", "output.value": "found"}, agent)
    others = [tool, span({"http.method": "GET"}), span(vercel(TURNS) | {"ai.operationId": "ai.generateText"})]
    (call,) = calls_in(span(genai(), framework), framework, agent, *others)
    assert (call.shape, call.facts.job_name) == ("opentelemetry", "triage")


def test_a_deep_trace_that_loops_is_read():
    spans = [span({"gen_ai.agent.name": "triage"})]
    for _ in range(2000):
        spans.append(span({}, spans[-1]))
    spans[0]["parentSpanId"] = spans[0]["spanId"]
    assert [call.facts.job_name for call in calls_in(span(genai(), spans[-1]), *spans)] == ["triage"]


def test_a_log_record_in_protobuf_is_a_call():
    record = {"timeUnixNano": START, "attributes": typed(genai())}
    logs = ParseDict({"resourceLogs": [{"scopeLogs": [{"logRecords": [record, {}]}]}]}, ExportLogsServiceRequest())
    (row,) = otlp.span_rows(otlp.from_protobuf(logs.SerializeToString()))
    assert said(formats.read(row)) == TURNS


def test_a_row_of_phoenix_is_a_call():
    row = {
        "name": "ChatCompletion",
        "span_kind": "LLM",
        "context.span_id": "a1",
        "attributes.llm.input_messages": [{"message.role": role, "message.content": text} for role, text in TURNS],
        "attributes.llm.output_messages": [{"message": {"role": "assistant", "content": "billing"}}],
        "attributes.llm.token_count.prompt": 12.0,
        "attributes.llm.tools": None,
    }
    call = formats.read(row)
    assert (said(call), call.answer.text, call.facts.usage.prompt_tokens) == (TURNS, "billing", 12)
    assert formats.read({"name": "Ada", "question": "Why?", "answer": "So.", "attributes": {"team": "a"}}) is None


def test_any_value_in_any_attribute_is_read_or_refused():
    odd, chance, read_some = [None, 7, 1.5, True, "", "[]", "{}", "[1]", [], [[]], {}, {"a": 1}], random.Random(0), 0
    extra = ["gen_ai.tool.definitions", "gen_ai.system_instructions", "ai.prompt.tools", "ai.response.toolCalls"]
    for _ in range(600):
        attributes = dict(chance.choice(CONVENTIONS))
        attributes[chance.choice([*attributes, *extra, "llm.invocation_parameters"])] = chance.choice(odd)
        with suppress(Invalid):
            read_some += bool(formats.read({"name": "chat", "attributes": attributes}))
    assert read_some > 100
