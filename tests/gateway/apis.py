"""Each API as its official client calls it. A stream goes through the client's own helper."""

import json
from collections.abc import Callable
from dataclasses import dataclass

import pytest

from tests.support import upstream


@dataclass
class Heard:
    text: str
    calls: list  # Of names and decoded arguments.
    finish: str
    usage: tuple


def _chat(gateway, streamed, request):
    if streamed:
        with gateway.openai.chat.completions.stream(stream_options={"include_usage": True}, **request) as stream:
            reply = stream.until_done().current_completion_snapshot
    else:
        reply = gateway.openai.chat.completions.create(**request)
    (choice,) = reply.choices
    calls = [(call.function.name, json.loads(call.function.arguments)) for call in choice.message.tool_calls or ()]
    usage = reply.usage.prompt_tokens, reply.usage.completion_tokens
    return Heard(choice.message.content or "", calls, choice.finish_reason, usage)


def _responses(gateway, streamed, request):
    if streamed:
        with gateway.openai.responses.stream(**request) as stream:
            events = list(stream)
        reply = events[-1].response
        assert [event.sequence_number for event in events] == list(range(len(events)))
        assert "".join(e.delta for e in events if e.type == "response.output_text.delta") == reply.output_text
    else:
        reply = gateway.openai.responses.create(**request)
    calls = [(item.name, json.loads(item.arguments)) for item in reply.output if item.type == "function_call"]
    return Heard(reply.output_text, calls, reply.status, (reply.usage.input_tokens, reply.usage.output_tokens))


def _messages(gateway, streamed, request):
    if streamed:
        with gateway.anthropic.messages.stream(**request) as stream:
            reply = stream.get_final_message()
    else:
        reply = gateway.anthropic.messages.create(**request)
    text = "".join(block.text for block in reply.content if block.type == "text")
    calls = [(block.name, block.input) for block in reply.content if block.type == "tool_use"]
    return Heard(text, calls, reply.stop_reason, (reply.usage.input_tokens, reply.usage.output_tokens))


@dataclass
class Api:
    path: str
    model: str
    body: dict
    call: Callable
    reply: Callable
    events: Callable
    length: str  # The parameter that limits it.
    finishes: dict
    requiring_tool: Callable
    requiring_schema: Callable

    @property
    def hasty_model(self):
        return "hasty" if self.model == "teacher" else "hasty-claude"

    def ask(self, gateway, streamed, **request):
        return self.call(gateway, streamed, self.body | {"model": self.model} | request)


_WHEN = [{"role": "user", "content": "When?"}]

CHAT = Api(
    "chat/completions",
    "teacher",
    {"messages": _WHEN},
    _chat,
    upstream.chat_reply,
    upstream.chat_events,
    "max_completion_tokens",
    {"end": "stop", "tools": "tool_calls", "length": "length"},
    lambda name, schema: {
        "tools": [{"type": "function", "function": {"name": name, "parameters": schema, "strict": True}}],
        "tool_choice": {"type": "function", "function": {"name": name}},
    },
    lambda schema: {"response_format": {"type": "json_schema", "json_schema": {"name": "answer", "schema": schema}}},
)
RESPONSES = Api(
    "responses",
    "teacher",
    {"input": "When?"},
    _responses,
    upstream.responses_reply,
    upstream.responses_events,
    "max_output_tokens",
    {"end": "completed", "tools": "completed", "length": "incomplete"},
    lambda name, schema: {
        "tools": [{"type": "function", "name": name, "parameters": schema, "strict": True}],
        "tool_choice": {"type": "function", "name": name},
    },
    lambda schema: {"text": {"format": {"type": "json_schema", "name": "answer", "schema": schema}}},
)
MESSAGES = Api(
    "messages",
    "claude",
    {"messages": _WHEN, "max_tokens": 60},
    _messages,
    upstream.messages_reply,
    upstream.messages_events,
    "max_tokens",
    {"end": "end_turn", "tools": "tool_use", "length": "max_tokens"},
    lambda name, schema: {
        "tools": [{"name": name, "input_schema": schema, "strict": True}],
        "tool_choice": {"type": "tool", "name": name},
    },
    lambda schema: {"output_config": {"format": {"type": "json_schema", "schema": schema}}},
)

each_api = pytest.mark.parametrize("api", [CHAT, RESPONSES, MESSAGES], ids=lambda api: api.path)
both_ways = pytest.mark.parametrize("streamed", [False, True], ids=["whole", "streamed"])
