"""Streams are read the same however their bytes are split, and no shape of JSON breaks the reading."""

import json
import tracemalloc
from contextlib import suppress
from itertools import pairwise

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from tests.support.upstream import DONE, chat_reply, chunk, messages_reply, responses_events, responses_reply, sse
from tuneloop.base.errors import Invalid, TooLarge
from tuneloop.models.interface import Reply
from tuneloop.prompts.conversation import Answer, tool_call
from tuneloop.providers.formats.apis import API_FORMATS, CHAT, MESSAGES, RESPONSES
from tuneloop.providers.formats.sse import EventReader

each_api = pytest.mark.parametrize("api", API_FORMATS, ids=lambda api: api.path)

texts = st.text(st.sampled_from('ab \n\r"\\:é\u2028\u0085\x0c漢🙂'), max_size=8)
calls = st.lists(st.dictionaries(texts, texts, max_size=2), max_size=3).map(
    lambda all_arguments: [tool_call(f"tool{n}", arguments, f"id{n}") for n, arguments in enumerate(all_arguments)]
)


def heard(api, *pieces, room=10_000):
    assembly, reader, passed = api.reader(room), EventReader(), b""
    for piece in pieces:
        for event in reader.feed(piece):
            assembly.add_event(event.data)
            passed += event.raw
    assert passed + reader.rest().raw == b"".join(pieces)
    return assembly


def split(data, whole):
    cuts = data.draw(st.lists(st.integers(0, len(whole)), max_size=12) | st.just(range(len(whole))))
    return [whole[start:end] for start, end in pairwise([0, *sorted(cuts), len(whole)])]


def as_a_provider_might(data, stream):
    """The same events in raw UTF-8, with any line end, comments, and data on several lines."""
    end = data.draw(st.sampled_from([b"\n", b"\r\n", b"\r"]))
    colon, indent = data.draw(st.sampled_from([b":", b": "])), data.draw(st.sampled_from([None, 0]))
    lines = []
    for line in stream.splitlines():
        if line.startswith(b"data: {"):
            text = json.dumps(json.loads(line[6:]), ensure_ascii=False, indent=indent).encode()
            lines += [b"data" + colon + part for part in text.split(b"\n")]
        else:
            lines.append(line)
        lines += [b": ping"] * data.draw(st.integers(0, 1))
    return data.draw(st.sampled_from([b"", b"\xef\xbb\xbf"])) + end.join(lines) + end


@each_api
@settings(max_examples=40)
@given(st.data(), st.lists(texts, max_size=4), calls)
def test_any_split_of_a_stream_gives_the_same_answer(api, data, pieces, made):
    reply = Reply(Answer("".join(pieces), made), "end", 11, 5)
    writer = api.writer({"model": "m", "stream_options": {"include_usage": True}})
    stream = writer.opening() + b"".join(map(writer.text, pieces)) + writer.closing(reply)
    assembly = heard(api, *split(data, as_a_provider_might(data, stream)))
    assert (assembly.answer(), assembly.ended, assembly.finished) == (reply.answer, True, True)
    assert (assembly.usage.prompt_tokens, assembly.usage.completion_tokens) == (11, 5)


@each_api
def test_no_stream_cut_before_its_last_event_has_ended(api):
    writer = api.writer({"model": "m"})
    stream = writer.opening() + writer.text("a") + writer.closing(Reply(Answer("a"), "end", 1, 1))
    assert not any(heard(api, stream[:cut]).ended for cut in range(len(stream) - 1))


def call_piece(index, arguments, call_id=None, name=None):
    function = {"arguments": arguments} | ({"name": name} if name else {})
    return chunk(tool_calls=[{"index": index, "id": call_id, "function": function}])


@pytest.mark.slow
@settings(max_examples=40)
@given(st.data(), calls, st.lists(texts, max_size=3))
def test_choices_and_calls_interleave_in_any_order(data, made, pieces):
    lanes = [
        [call_piece(n, "", call["id"], call["function"]["name"])]
        + [call_piece(n, piece) for piece in split(data, call["function"]["arguments"])]
        for n, call in enumerate(made)
    ]
    lanes += [[chunk(content=piece) for piece in pieces], [chunk(index=1, content="other"), chunk("length", index=1)]]
    order = data.draw(st.permutations([n for n, lane in enumerate(lanes) for _ in lane]))
    assembly = heard(CHAT, *split(data, sse(*(lanes[n].pop(0) for n in order), chunk("stop")) + DONE))
    assert assembly.finished and assembly.answer() == Answer("".join(pieces), made)


@pytest.mark.parametrize(
    ("pieces", "expected"),
    [
        ([call_piece(0, "[1]", "a", "f"), call_piece(0, "[2", "b", "f"), call_piece(0, "]")], ["f[1]", "f[2]"]),
        ([call_piece(None, "[1]", "a", "f"), call_piece(None, "[2]", "b", "g")], ["f[1]", "g[2]"]),
        ([call_piece(0, "[1]", "a", "f"), call_piece(1, "[2]", "a", "f")], ["f[1]", "f[2]"]),
        ([call_piece(0, "[1", "a", "f"), call_piece(0, "]", "a", "f")], ["f[1]"]),
        ([call_piece(0, "[1", "a", "f"), call_piece(0, "]", "b")], ["f[1]"]),
        ([call_piece(0, "", "a", "lo"), call_piece(0, "", name="ok")], ["look{}"]),
        ([call_piece(0, {"k": 1}, "a", "f")], ['f{"k":1}']),
        ([chunk(function_call={"name": "f"}), chunk(function_call={"arguments": "[1]"})], ["f[1]"]),
    ],
    ids=["index reused", "no index", "one ID", "head repeated", "ID per piece", "name split", "object", "legacy"],
)
def test_providers_ways_with_tool_calls(pieces, expected):
    made = heard(CHAT, sse(*pieces)).answer().tool_calls
    assert [call["function"]["name"] + call["function"]["arguments"] for call in made] == expected


def test_halves_of_an_emoji_join_across_events():
    halves = [b"data: %s\n\n" % json.dumps(chunk(content=half)).encode() for half in ("\ud83d", "\ude42")]
    assert heard(CHAT, *halves).answer().text == "🙂"


def test_reasoning_is_not_the_answer():
    inline = sse(chunk(reasoning_content="hm"), chunk(content="<think>so"), chunk(content="</think>\n\n6"))
    assert heard(CHAT, inline).answer().text == "6"
    thinking = {"type": "content_block_delta", "index": 0, "delta": {"type": "thinking_delta", "thinking": "hm"}}
    searched = {"type": "content_block_delta", "index": 1, "delta": {"type": "input_json_delta", "partial_json": "{}"}}
    assert heard(MESSAGES, sse(thinking, searched)).answer() == Answer()
    reply = responses_reply("6")
    reply["output"].insert(0, {"type": "reasoning", "summary": [{"type": "summary_text", "text": "hm"}]})
    assert heard(RESPONSES, sse({"type": "response.completed", "response": reply})).answer() == Answer("6")


def test_responses_pieces_stand_where_the_last_event_has_no_output():
    call = {"type": "function_call", "call_id": "a", "name": "f", "arguments": "[1]"}
    done = {"type": "response.output_item.done", "output_index": 1, "item": call}
    last = {"type": "response.completed", "response": responses_reply("") | {"output": []}}
    assembly = heard(RESPONSES, *responses_events("hi")[:-1], sse(done, last))
    assert assembly.finished and assembly.answer() == Answer("hi", [tool_call("f", "[1]", "a")])


@pytest.mark.parametrize(
    ("api", "reply"),
    [
        (CHAT, {"choices": [chat_reply("a")["choices"][0] | {"finish_reason": "length"}]}),
        (CHAT, {"choices": [chat_reply("a")["choices"][0] | {"finish_reason": "content_filter"}]}),
        (RESPONSES, responses_reply("a") | {"status": "incomplete"}),
        (RESPONSES, responses_reply("a") | {"status": "queued"}),
        (MESSAGES, messages_reply("a") | {"stop_reason": "max_tokens"}),
        (MESSAGES, messages_reply("a") | {"stop_reason": "pause_turn"}),
    ],
)
def test_an_answer_that_was_stopped_is_not_finished(api, reply):
    assembly = api.reader(100)
    assembly.add_whole(json.dumps(reply).encode())
    assert assembly.answer().text == "a" and not assembly.finished


def test_a_broken_event_spoils_the_answer():
    with pytest.raises(Invalid):
        heard(CHAT, sse(chunk(content="a")), b'data: {"choices": [\n\n', sse(chunk("stop"))).answer()


@each_api
def test_a_huge_answer_is_followed_to_its_end_but_not_held(api):
    writer, assembly, reader = api.writer({"model": "m"}), api.reader(50_000), EventReader()
    tracemalloc.start()
    for _ in range(300):
        for event in reader.feed(writer.text("x" * 10_000)):
            assembly.add_event(event.data)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    for event in reader.feed(writer.closing(Reply(Answer("x" * 60_000), "end", 1, 1))):
        assembly.add_event(event.data)
    assert assembly.ended and peak < 600_000
    with pytest.raises(TooLarge):
        assembly.answer()


def mutated(data, value):
    """`value` with one part of it replaced by JSON of another shape."""
    if isinstance(value, dict | list) and value and data.draw(st.integers(0, 4)):
        copy, key = (
            value.copy(),
            data.draw(st.sampled_from(list(value if isinstance(value, dict) else range(len(value))))),
        )
        copy[key] = mutated(data, value[key])
        return copy
    return data.draw(st.sampled_from([None, True, -1, 1.5, "", "x", [], [1], [[]], [{}], {}, {"type": []}]))


SCHEMA = {"type": "object"}
REQUESTS = {
    CHAT: {
        "messages": [
            {"role": "user", "content": [{"type": "text", "text": "a"}]},
            {"role": "assistant", "tool_calls": [tool_call("f", {}, "a")]},
        ],
        "tools": [{"type": "function", "function": {"name": "f"}}],
        "tool_choice": {"type": "function", "function": {"name": "f"}},
        "response_format": {"type": "json_schema", "json_schema": {"schema": SCHEMA}},
        "stop": ["a"],
    },
    RESPONSES: {
        "instructions": "a",
        "input": [
            {"role": "assistant", "content": "a"},
            {"type": "function_call", "call_id": "a", "name": "f", "arguments": "{}"},
            {"type": "function_call_output", "call_id": "a", "output": "b"},
        ],
        "tools": [{"type": "function", "name": "f"}],
        "tool_choice": {"type": "function", "name": "f"},
        "text": {"format": {"type": "json_schema", "schema": SCHEMA}},
    },
    MESSAGES: {
        "system": [{"type": "text", "text": "a"}],
        "messages": [
            {"role": "assistant", "content": [{"type": "tool_use", "id": "a", "name": "f", "input": {}}]},
            {"role": "user", "content": [{"type": "tool_result", "tool_use_id": "a", "content": "b"}]},
        ],
        "tools": [{"name": "f", "input_schema": SCHEMA}],
        "tool_choice": {"type": "tool", "name": "f"},
        "output_config": {"format": {"type": "json_schema", "schema": SCHEMA}},
    },
}


@each_api
@settings(max_examples=150)
@given(st.data())
def test_a_misshapen_request_is_read_or_refused(api, data):
    name = data.draw(st.sampled_from(list(REQUESTS[api])))
    body = REQUESTS[api] | {"model": "m", name: mutated(data, REQUESTS[api][name])}
    with suppress(Invalid):
        prompt = api.read_prompt(body)
        assert all(isinstance(message["content"], str) for message in prompt.messages)
        api.parameters.read(body).check(prompt)


@each_api
@settings(max_examples=100)
@given(st.data())
def test_a_misshapen_event_is_read_or_spoils_the_answer(api, data):
    writer = api.writer({"model": "m"})
    stream = (
        writer.opening() + writer.text("a") + writer.closing(Reply(Answer("a", [tool_call("f", {}, "a")]), "end", 1, 1))
    )
    payloads = [json.loads(line[6:]) for line in stream.splitlines() if line.startswith(b"data: {")]
    place = data.draw(st.integers(0, len(payloads) - 1))
    payloads[place] = mutated(data, payloads[place])
    assembly = heard(api, *(b"data: %s\n\n" % json.dumps(payload).encode() for payload in payloads))
    with suppress(Invalid):
        assert isinstance(assembly.answer().text, str)


def test_the_three_apis_read_into_one_form():
    prompts = [api.read_prompt(REQUESTS[api]) for api in (RESPONSES, MESSAGES)]
    for prompt in prompts:
        assert [message["role"] for message in prompt.messages] == ["system", "assistant", "tool"]
        assert prompt.messages[1]["tool_calls"] == [tool_call("f", {}, "a")]
        assert prompt.messages[2] == {"role": "tool", "content": "b", "tool_call_id": "a"}
        assert prompt.tools[0]["function"]["name"] == "f"
        assert prompt.tool_choice == REQUESTS[CHAT]["tool_choice"]
        assert prompt.response_format["json_schema"]["schema"] == SCHEMA
