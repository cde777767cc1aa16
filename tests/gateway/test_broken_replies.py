"""What providers really send: each reply is read as the model meant it, or is no sample."""

import json

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from tests.gateway import apis
from tests.support.upstream import DONE, Script, chat_reply, chunk, messages_reply, responses_reply, sse, stream
from tuneloop.models.catalogue import DEFAULT_MODEL
from tuneloop.prompts.conversation import tool_call
from tuneloop.providers.formats.apis import CHAT

TOOLS = [{"type": "function", "function": {"name": name}} for name in ("now", "weather", "clock")]
OSLO, ROME = '{"city":"Oslo"}', '{"city":"Rome"}'


def piece(name=None, arguments="", **more):
    return chunk(tool_calls=[{"index": 0, "function": {"name": name, "arguments": arguments}} | more])


def whole(reply):
    return Script([json.dumps(reply).encode()])


def chat(finish="stop", **message):
    return chat_reply("") | {"choices": [{"index": 0, "message": message, "finish_reason": finish}]}


def said(text, **more):
    return {"type": "message", "role": "assistant", "content": [{"type": "output_text", "text": text}]} | more


def completed(*output, **more):
    return {"type": "response.completed", "response": responses_reply("") | {"output": output} | more}


def item(stage, index, fields):
    return {"type": f"response.output_item.{stage}", "output_index": index, "item": fields}


def words(index, text):
    return {"type": "response.output_text.delta", "output_index": index, "delta": text}


def saved(gateway, api, script, **body):
    gateway.upstream.answer = script
    reply = gateway.post(api, stream="event-stream" in script.headers["Content-Type"], **body)
    assert reply.content == b"".join(script.pieces)
    gateway.eventually(lambda: gateway.samples() or gateway.misses())
    return gateway.samples()


def calls_of(answer):
    return [(call["function"]["name"], call["function"]["arguments"]) for call in answer.tool_calls]


@settings(max_examples=100)
@given(st.data(), st.lists(st.tuples(st.sampled_from(["weather", "clock"]), st.text('a"}{\\', max_size=4)), max_size=4))
def test_calls_without_ids_stay_apart_however_they_are_split(data, wanted):
    made = [(name, json.dumps({"city": city})) for name, city in wanted]
    heard, name_repeated = CHAT.reader(10_000), data.draw(st.booleans())
    for name, arguments in made:
        cut = data.draw(st.integers(0, len(arguments)))
        for event in (piece(name, arguments[:cut], id=""), piece(name if name_repeated else None, arguments[cut:])):
            heard.add_event(json.dumps(event).encode())
    assert calls_of(heard.answer()) == made
    assert len({call["id"] for call in heard.answer().tool_calls}) == len(made)


@pytest.mark.parametrize(
    ("pieces", "expected"),
    [
        ([piece("now"), piece("clock"), piece(None, ROME)], [("now", "{}"), ("clock", ROME)]),
        ([piece("wea"), piece("ther", OSLO)], [("weather", OSLO)]),
        ([piece("clock", OSLO, id="a"), piece("clock", ROME, id="a")], [("clock", OSLO), ("clock", ROME)]),
        ([piece("clock", OSLO, id="a"), piece("weather", ROME, id="a")], [("clock", OSLO), ("weather", ROME)]),
        ([piece("clock", OSLO, id="a"), piece("clock", OSLO, id="a")], [("clock", OSLO)]),
        ([piece("clock", OSLO), piece("clock")], [("clock", OSLO)]),
    ],
    ids=["no arguments", "name split", "one ID", "one ID, two tools", "sent again", "name after the end"],
)
def test_parallel_calls_under_one_index(gateway, pieces, expected):
    (sample,) = saved(gateway, apis.CHAT, stream(sse(*pieces, chunk("tool_calls")), DONE), tools=TOOLS)
    assert calls_of(sample.answer) == expected


CUT_CALL = {"type": "function_call", "call_id": "a", "name": "weather", "arguments": '{"city":"Os'}
CUT_BLOCK = [
    {"type": "content_block_start", "index": 0, "content_block": {"type": "tool_use", "id": "a", "name": "weather"}},
    {"type": "content_block_delta", "index": 0, "delta": {"type": "input_json_delta", "partial_json": '{"city":'}},
    {"type": "message_delta", "delta": {"stop_reason": "tool_use"}},
    {"type": "message_stop"},
]
FILTERED = {"choices": [{"delta": {}, "finish_reason": "stop", "native_finish_reason": "MAX_TOKENS"}]}
NEEDY = {"type": "function", "function": {"name": "clock", "parameters": {"required": ["city"]}}}
AS_JSON = {"response_format": {"type": "json_object"}}
BROKEN = {
    "arguments cut": (apis.CHAT, stream(sse(piece("weather", '{"city":"Os'), chunk("tool_calls")), DONE), {}),
    "no arguments": (apis.CHAT, stream(sse(piece("clock"), chunk("tool_calls")), DONE), {"tools": [NEEDY]}),
    "no second name": (apis.CHAT, stream(sse(piece("clock", OSLO), piece(None, ROME), chunk("stop")), DONE), {}),
    "glued upstream": (apis.CHAT, whole(chat(tool_calls=[tool_call("clock", OSLO + ROME, "a")])), {}),
    "responses arguments": (apis.RESPONSES, stream(sse(completed(CUT_CALL))), {}),
    "messages arguments": (apis.MESSAGES, stream(sse(*CUT_BLOCK)), {}),
    "length, then stop": (apis.CHAT, stream(sse(chunk("length", content="Turn the"), chunk("stop")), DONE), {}),
    "native reason": (apis.CHAT, stream(sse(chunk(content="Turn the"), FILTERED), DONE), {}),
    "chat at its limit": (apis.CHAT, whole(chat(content="Turn the")), {"max_tokens": 3}),
    "responses at its limit": (apis.RESPONSES, whole(responses_reply("Turn the")), {"max_output_tokens": 3}),
    "messages at its limit": (apis.MESSAGES, whole(messages_reply("Turn the")), {"max_tokens": 3}),
    "item incomplete": (apis.RESPONSES, stream(sse(completed(said("Turn the", status="incomplete")))), {}),
    "details": (apis.RESPONSES, stream(sse(completed(said("Turn"), incomplete_details={"reason": "max_tokens"}))), {}),
    "JSON cut": (apis.CHAT, whole(chat(content='{"intent": "bill')), AS_JSON),
    "only reasoning": (apis.MESSAGES, whole(messages_reply("<thinking>They ask about")), {}),
    "only commentary": (apis.RESPONSES, stream(sse(completed(said("Looking.", phase="commentary")))), {}),
}


@pytest.mark.parametrize(("api", "script", "body"), BROKEN.values(), ids=BROKEN)
def test_a_broken_reply_is_relayed_and_counted_but_not_saved(gateway, api, script, body):
    assert (saved(gateway, api, script, **body), gateway.misses()) == ([], {"incomplete": 1})


@pytest.mark.parametrize(
    ("text", "body"),
    [("ok", {"max_tokens": 4}), ("ok", {"max_tokens": 2}), ("[1]", {"max_tokens": 3}), ("{'a': 1}", AS_JSON)],
    ids=["under its limit", "limit ignored", "whole JSON", "wrong, not cut"],
)
def test_an_answer_that_reached_its_end_is_saved(gateway, text, body):
    assert [one.answer.text for one in saved(gateway, apis.CHAT, whole(chat(content=text)), **body)] == [text]


ASIDE, FINAL = said("Looking.", id="a", phase="commentary"), said("Monday.", id="b", phase="final_answer")
OPENED = {"type": "message", "content": []}


@pytest.mark.parametrize(
    "script",
    [
        whole(completed(ASIDE, FINAL)["response"]),
        stream(sse(item("done", 0, ASIDE), completed(said("Looking.", id="a"), FINAL))),
        stream(sse(item("added", 0, ASIDE), words(0, "Hm"), item("added", 1, FINAL), words(1, "Monday."), completed())),
        stream(sse(item("added", 0, OPENED), words(0, "Hm"), item("done", 0, ASIDE), words(1, "Monday."), completed())),
    ],
    ids=["whole", "phase left out at the end", "only pieces", "phase comes late"],
)
def test_commentary_is_not_the_answer(gateway, script):
    assert [sample.answer.text for sample in saved(gateway, apis.RESPONSES, script)] == ["Monday."]


SHELL = {"type": "custom_tool_call", "call_id": "a", "name": "shell", "input": 'echo "hi"'}
TYPED = {"type": "response.custom_tool_call_input.delta", "output_index": 0, "delta": 'echo "hi"'}
CUSTOM = {"id": "a", "type": "custom", "custom": {"name": "shell", "input": 'echo "hi"'}}
CUSTOM_PIECES = [CUSTOM | {"custom": {"name": "shell", "input": "echo "}}, {"custom": {"input": '"hi"'}}]
FREEFORM = {
    apis.CHAT.path: {"type": "custom", "custom": {"name": "shell"}},
    apis.RESPONSES.path: {"type": "custom", "name": "shell"},
}


@pytest.mark.parametrize(
    ("api", "script"),
    [
        (apis.RESPONSES, whole(completed(SHELL)["response"])),
        (apis.RESPONSES, stream(sse(item("added", 0, SHELL | {"input": ""}), TYPED, completed()))),
        (apis.CHAT, whole(chat("tool_calls", tool_calls=[CUSTOM]))),
        (apis.CHAT, stream(sse(*(chunk(tool_calls=[one]) for one in CUSTOM_PIECES), chunk("tool_calls")), DONE)),
    ],
)
def test_a_freeform_call_is_saved_as_a_function_of_its_text(gateway, api, script):
    (sample,) = saved(gateway, api, script, tools=[FREEFORM[api.path]])
    assert calls_of(sample.answer) == [("shell", '{"input":"echo \\"hi\\""}')]
    assert sample.prompt.tools[0]["function"]["parameters"]["required"] == ["input"]
    refused = gateway.post(api, model=DEFAULT_MODEL, tools=[FREEFORM[api.path]])
    assert refused.json()["error"]["code"] == "UNSUPPORTED_PARAMETER"


def test_the_turn_after_a_freeform_call_is_saved_whole(gateway):
    earlier = [
        {"role": "user", "content": "Greet"},
        SHELL,
        {"type": "custom_tool_call_output", "call_id": "a", "output": "hi"},
    ]
    (sample,) = saved(gateway, apis.RESPONSES, whole(responses_reply("Done.")), input=earlier)
    assert sample.prompt.messages[1]["tool_calls"] == [tool_call("shell", {"input": 'echo "hi"'}, "a")]
    assert (sample.prompt.messages[2]["content"], sample.prompt.has_media) == ("hi", False)
