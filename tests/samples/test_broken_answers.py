"""A broken answer gets in by no other way than the gateway's, unless a person says that it is wrong."""

import json

import pytest

from tests.support.upstream import chat_reply, messages_reply, responses_reply
from tuneloop.base.errors import Invalid
from tuneloop.importing.shapes.parser import parse_rows
from tuneloop.prompts.conversation import Answer, tool_call

CUT_CALL = [tool_call("weather", '{"city":"Os', "a")]
AT_LIMIT = {"choices": [chat_reply("Turn the")["choices"][0] | {"finish_reason": "length"}]}


def said(text, phase):
    return responses_reply(text)["output"][0] | {"phase": phase}


def test_a_capture_of_a_broken_answer_says_why_it_was_not_stored(server):
    server.loop.set_config("app", enabled=True)

    def capture(**fields):
        body = {"deployment_id": "app", "messages": [{"role": "user", "content": "Hi"}]} | fields
        return server.call("POST", "/api/loop/traces", body)

    broken = [
        {"tool_calls": CUT_CALL},
        {"completion": "<think>They ask"},
        {"completion": "Turn the", "finish_reason": "length"},
        {"completion": "Turn the", "metadata": {"stop_reason": "max_tokens"}},
        {"completion": '{"a": [1, tr', "response_format": {"type": "json_object"}},
    ]
    for fields in broken:
        for feedback in (None, {"verdict": "good"}):
            assert capture(**fields, feedback=feedback)["reason_code"] == "incomplete"
    assert server.loop.list_traces()["total"] == 0
    assert all(capture(**fields, feedback={"verdict": "bad"})["captured"] for fields in broken)
    whole = capture(completion="Hm.\n</think>\nSix.", finish_reason="stop")
    assert server.loop.get_trace(whole["trace_id"])["completion"] == "Six."


@pytest.mark.parametrize(
    "row",
    [
        {"answer": AT_LIMIT},
        {"answer": json.dumps(AT_LIMIT)},
        {"answer": messages_reply("Turn the") | {"stop_reason": "max_tokens"}},
        {"answer": responses_reply("Turn the") | {"status": "incomplete"}},
        {"answer": [said("Looking.", "commentary")]},
        {"answer": {"role": "ai", "content": "Turn the", "response_metadata": {"finish_reason": "MAX_TOKENS"}}},
        {"answer": "Turn the", "Finish Reason": "length"},
        {"answer": "Turn the", "metadata": {"finishReason": "content-filter"}},
        {"answer": {"tool_calls": CUT_CALL}},
        {"answer": "<think>They ask"},
    ],
)
def test_a_logged_answer_that_is_broken_is_refused_unless_the_row_says_that_it_is_wrong(row):
    row = {"question": "How?"} | row
    refused, corrected, bad = parse_rows([row, row | {"correction": "Left."}, row | {"label": "bad"}])
    assert isinstance(refused, Invalid) and refused.code == "BROKEN_ANSWER"
    assert (corrected.right_answer, bad.verdict) == (Answer("Left."), "bad")


def test_a_chosen_answer_that_was_cut_is_refused():
    (refused,) = parse_rows([{"prompt": "How?", "chosen": AT_LIMIT, "rejected": "No."}])
    assert refused.code == "BROKEN_ANSWER"


def test_a_logged_responses_reply_gives_its_final_answer_and_its_calls():
    call = {"type": "custom_tool_call", "call_id": "a", "name": "shell", "input": "df"}
    output = [said("Looking.", "commentary"), {"type": "reasoning", "summary": []}, said("Full.", "final_answer"), call]
    cells = [output, json.dumps(output), responses_reply("") | {"output": output}]
    found = [example.answer for example in parse_rows([{"question": "How?", "answer": cell} for cell in cells])]
    assert found == [Answer("Full.", [tool_call("shell", {"input": "df"}, "a")])] * 3
