import asyncio

import pytest
import requests

from tests.engine.chats import ask
from tuneloop.base.errors import RequestError
from tuneloop.models.interface import Sampling

SKY = ask("sky")


def streamed(engine, weights, prompt=SKY, **sampling):
    """The reply, whose text must be what was streamed."""

    async def collect():
        return [piece async for piece in engine.stream(weights, prompt, Sampling(**{"max_tokens": 6} | sampling))]

    *pieces, reply = asyncio.run(collect())
    assert "".join(pieces) == reply.answer.text
    return reply


def refusal(engine, weights, prompt=SKY):
    with pytest.raises(RequestError) as refused:
        streamed(engine, weights, prompt)
    return refused.value


def assert_same(found, expected):
    def plain(reply):
        calls = [call["function"] for call in reply.answer.tool_calls]
        return reply.answer.text, calls, reply.finish, reply.stop_sequence, reply.prompt_tokens, reply.completion_tokens

    assert plain(found) == plain(expected)
    assert found.logprob == pytest.approx(expected.logprob, abs=1e-3)


def adapters_in(vllm):
    return {card["id"] for card in requests.get(f"{vllm.url}/v1/models").json()["data"][1:]}
