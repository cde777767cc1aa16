import json

import pytest

from tuneloop.providers.formats import usage
from tuneloop.providers.formats.apis import CHAT, MESSAGES, RESPONSES
from tuneloop.providers.formats.usage import Usage

START = {"input_tokens": 5, "cache_read_input_tokens": 90, "cache_creation_input_tokens": 5, "output_tokens": 1}


def heard(api, *events):
    reader = api.reader(1000, {})
    for event in events:
        reader.add_event(json.dumps(event).encode())
    return reader.usage


@pytest.mark.parametrize("repeated", [{}, {"input_tokens": 0}, {"input_tokens": 5}, START])
def test_the_end_of_a_messages_stream_keeps_the_cached_tokens_of_its_start(repeated):
    start = {"type": "message_start", "message": {"usage": START}}
    end = {"type": "message_delta", "delta": {}, "usage": repeated | {"output_tokens": 9}}
    assert heard(MESSAGES, start, end) == Usage(100, 9, 90, 5)


def test_openais_streams_give_cached_and_reasoning_tokens_and_the_tier():
    cached, reasoning = {"cached_tokens": 90}, {"reasoning_tokens": 7}
    chat = {"prompt_tokens": 100, "completion_tokens": 9}
    chat |= {"prompt_tokens_details": cached, "completion_tokens_details": reasoning}
    last = {"choices": [], "usage": chat, "service_tier": "default"}
    assert heard(CHAT, {"choices": [], "usage": None}, last) == Usage(100, 9, 90, 0, 7)
    counts = {
        "input_tokens": 100,
        "output_tokens": 9,
        "input_tokens_details": cached,
        "output_tokens_details": reasoning,
    }
    done = {"type": "response.completed", "response": {"usage": counts, "service_tier": "flex"}}
    assert heard(RESPONSES, done) == Usage(100, 9, 90, 0, 7, service_tier="flex")


def test_reasoning_that_is_counted_beside_the_answer_is_added_to_it():
    reported = {"prompt_tokens": 10, "completion_tokens": 9, "completion_tokens_details": {"reasoning_tokens": 4}}
    assert [usage.read(reported | {"total_tokens": total}).completion_tokens for total in (19, 23)] == [9, 13]


def test_a_capture_takes_cached_and_reasoning_tokens(server):
    server.pipeline()
    counts = {"prompt_tokens": 9, "cache_read_tokens": 5, "cache_write_tokens": 2, "reasoning_tokens": 1}
    call = {"deployment_id": "support", "messages": [{"role": "user", "content": "Hi"}], "completion": "Hello"}
    saved = server.call("POST", "/api/loop/traces", call | counts)["trace_id"]
    assert counts.items() <= server.call("GET", f"/api/loop/traces/{saved}")["trace"].items()
