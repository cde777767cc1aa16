"""Local models answer all three APIs as the official clients expect."""

import asyncio
import json
import threading
from contextlib import closing

import anthropic
import openai
import pytest
from anthropic.types import Message
from openai.types.chat import ChatCompletion
from openai.types.responses import Response

from tests.gateway.apis import CHAT, MESSAGES, RESPONSES, Heard, both_ways, each_api
from tuneloop.backends.local_engine import LocalEngine
from tuneloop.base.errors import Invalid, Unavailable
from tuneloop.base.settings import EngineSettings
from tuneloop.models.catalogue import DEFAULT_MODEL
from tuneloop.models.interface import Reply, Sampling
from tuneloop.prompts.conversation import Answer, tool_call

SCHEMA = {
    "type": "object",
    "properties": {"day": {"enum": ["Monday", "Friday"]}},
    "required": ["day"],
    "additionalProperties": False,
}
CALLS = [tool_call("book", {"day": "Monday"}, "a"), tool_call("book", {"day": "Friday"}, "b")]
DECODED_CALLS = [("book", {"day": "Monday"}), ("book", {"day": "Friday"})]


class Model:
    """Stands for the engine's `stream`. It yields its `steps`, but raises a refusal, and stalls at None."""

    def __init__(self):
        self.stalling, self.closed = threading.Event(), threading.Event()
        self.say("ok")

    def say(self, *pieces, calls=(), finish="end", stop_sequence=None):
        self.steps = [*pieces, Reply(Answer("".join(pieces), list(calls)), finish, 9, 4, stop_sequence)]

    async def __call__(self, weights, prompt, sampling):
        self.prompt, self.sampling = prompt, sampling
        try:
            for step in self.steps:
                if isinstance(step, Exception):
                    raise step
                if step is None:
                    self.stalling.set()
                    await asyncio.Event().wait()
                yield step
        finally:
            self.closed.set()


@pytest.fixture
def model(gateway, monkeypatch):
    monkeypatch.setattr(gateway.installation.engine, "stream", Model())
    return gateway.installation.engine.stream


@each_api
@both_ways
@pytest.mark.parametrize(
    ("pieces", "calls", "finish"),
    [
        (["Mon", "day\u2028🙂"], [], "end"),
        ([], CALLS, "tools"),
        (["One ", "moment."], CALLS, "tools"),
        (["Mon"], [], "length"),
        ([], [], "end"),
    ],
    ids=["text", "calls", "text and calls", "cut off", "empty"],
)
def test_an_answer_reaches_the_client_and_is_saved_if_whole(gateway, model, api, streamed, pieces, calls, finish):
    model.say(*pieces, calls=calls, finish="length" if finish == "length" else "end")
    heard = api.ask(gateway, streamed, model=DEFAULT_MODEL)
    assert heard == Heard("".join(pieces), DECODED_CALLS[: len(calls)], api.finishes[finish], (9, 4))
    if finish == "length" or not (pieces or calls):
        assert (gateway.samples(), gateway.misses()) == ([], {"incomplete": 1})
    else:
        assert [sample.answer for sample in gateway.samples()] == [Answer("".join(pieces), calls)]


@pytest.mark.parametrize(("api", "shape"), [(CHAT, ChatCompletion), (RESPONSES, Response), (MESSAGES, Message)])
def test_a_reply_has_every_field_that_the_client_declares(gateway, model, api, shape):
    model.say("One moment.", calls=CALLS)
    reply = gateway.post(api, model=DEFAULT_MODEL)
    assert shape.model_validate(reply.json()).model == reply.headers["X-Loop-Answered-By"] == DEFAULT_MODEL
    assert gateway.sample(reply).completion_tokens == 4


@pytest.mark.parametrize(
    ("api", "sent", "sampling"),
    [
        (CHAT, {"n": 1, "logit_bias": {}, "audio": None, "user": "u", "logprobs": False}, Sampling()),
        (CHAT, {"max_tokens": 5, "stop": "\n", "seed": 3, "temperature": 1}, Sampling(5, 1, seed=3, stop=("\n",))),
        (CHAT, {"presence_penalty": 1, "frequency_penalty": -1}, Sampling(presence_penalty=1, frequency_penalty=-1)),
        (RESPONSES, {"max_output_tokens": 5, "top_p": 0.5, "store": True, "include": []}, Sampling(5, top_p=0.5)),
        (
            MESSAGES,
            {"top_k": 2, "stop_sequences": ["x"], "thinking": {"type": "disabled"}},
            Sampling(60, top_k=2, stop=("x",)),
        ),
    ],
)
def test_sampling_reaches_the_engine(gateway, model, api, sent, sampling):
    assert gateway.post(api, model=DEFAULT_MODEL, **sent).ok
    assert model.sampling == sampling


@each_api
def test_a_schema_and_a_required_tool_reach_the_engine_in_one_form(gateway, model, api):
    sent = api.requiring_tool("book", SCHEMA) | api.requiring_schema(SCHEMA)
    assert gateway.post(api, model=DEFAULT_MODEL, **sent).ok
    assert model.prompt.to_json() == CHAT.body | CHAT.requiring_tool("book", SCHEMA) | CHAT.requiring_schema(SCHEMA)


def test_text_that_no_tokenizer_takes_is_replaced(gateway, model):
    assert gateway.post(RESPONSES, model=DEFAULT_MODEL, input="a\x00\ud83e", instructions="\ud83e").ok
    assert model.prompt.question == "a\ufffd\ufffd"


@both_ways
def test_messages_names_the_stop_sequence(gateway, model, streamed):
    model.say("a", finish="stop_sequence", stop_sequence="END")
    reply = gateway.post(MESSAGES, model=DEFAULT_MODEL, stop_sequences=["END"], stream=streamed)
    assert '"stop_reason":"stop_sequence","stop_sequence":"END"' in reply.text


@each_api
def test_parallel_calls_can_be_forbidden(gateway, model, api):
    model.say(calls=CALLS)
    one = {"tool_choice": {"type": "auto", "disable_parallel_tool_use": True}}
    sent = api.requiring_tool("book", SCHEMA) | (one if api is MESSAGES else {"parallel_tool_calls": False})
    assert api.ask(gateway, False, model=DEFAULT_MODEL, **sent).calls == DECODED_CALLS[:1]


@pytest.mark.parametrize(
    ("api", "sent", "named"),
    [
        (CHAT, {"n": 2}, "n other than 1"),
        (CHAT, {"logprobs": True}, "logprobs"),
        (CHAT, {"logit_bias": {"1": 1}}, "logit_bias"),
        (CHAT, {"vendor_option": 1}, "vendor_option"),
        (CHAT, {"temperature": "hot"}, "temperature"),
        (CHAT, {"max_tokens": 0}, "max_tokens"),
        (CHAT, {"stop": ["a"] * 17}, "stop"),
        (CHAT, {"tool_choice": "required"}, "tool_choice"),
        (CHAT, {"response_format": {"type": "grammar"}}, "response_format"),
        (CHAT, {"messages": [{"role": "user", "content": [{"type": "image_url"}]}]}, "image_url"),
        (RESPONSES, {"include": ["message.output_text.logprobs"]}, "logprobs"),
        (RESPONSES, {"previous_response_id": "r"}, "previous_response_id"),
        (RESPONSES, {"input": [{"id": "m"}]}, "item_reference"),
        (RESPONSES, {"tools": [{"type": "web_search"}]}, "web_search"),
        (RESPONSES, {"reasoning": {"effort": "high"}}, "reasoning.effort"),
        (MESSAGES, {"thinking": {"type": "enabled", "budget_tokens": 1024}}, "thinking"),
        (MESSAGES, {"tools": [{"name": "a"}], "tool_choice": {"type": "tool", "name": "b"}}, "tool_choice"),
        (MESSAGES, {"messages": [{"role": "assistant", "content": "{"}]}, "prefill"),
    ],
)
def test_what_cannot_be_honoured_is_refused_by_name(gateway, model, api, sent, named):
    reply = gateway.post(api, model=DEFAULT_MODEL, **sent)
    assert reply.status_code == 400 and named in reply.json()["error"]["message"]
    assert not model.closed.is_set()


@each_api
def test_an_engines_refusal_is_a_status_until_text_has_gone_out(gateway, model, api):
    model.steps = [Invalid("The prompt is too long.")]
    with pytest.raises((openai.BadRequestError, anthropic.BadRequestError), match="too long"):
        api.ask(gateway, True, model=DEFAULT_MODEL)
    model.steps = ["Mon", Unavailable("The engine stopped.")]
    with pytest.raises((openai.APIError, anthropic.APIError), match="engine stopped"):
        api.ask(gateway, True, model=DEFAULT_MODEL)
    assert (gateway.samples(), gateway.misses()) == ([], {"incomplete": 1})


@both_ways
def test_a_hang_up_reaches_the_engine(gateway, model, streamed):
    model.steps = ["Mon", None]
    with gateway.calling(CHAT, model=DEFAULT_MODEL, stream=streamed):
        assert model.stalling.wait(10)
    assert model.closed.wait(10)


@pytest.mark.slow
@pytest.mark.real_model
def test_a_real_model_keeps_to_a_schema_and_a_required_tool_in_every_api(gateway, monkeypatch):
    days = [{"day": day} for day in SCHEMA["properties"]["day"]["enum"]]
    with closing(LocalEngine(EngineSettings())) as engine:
        monkeypatch.setattr(gateway.installation.engine, "stream", engine.stream)
        for api in (CHAT, RESPONSES, MESSAGES):
            shared = {"model": DEFAULT_MODEL, api.length: 40}
            assert json.loads(api.ask(gateway, True, **shared, **api.requiring_schema(SCHEMA)).text) in days
            heard = api.ask(gateway, False, **shared, **api.requiring_tool("book", SCHEMA))
            assert heard.calls[0] in DECODED_CALLS and heard.finish == api.finishes["tools"]
    assert len(gateway.samples()) == 6
