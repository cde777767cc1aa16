"""Valid inputs that between them use every part of each format."""

import json

from tests.support.upstream import chat_reply, chunk, messages_reply, responses_reply
from tuneloop.providers.formats.apis import CHAT, MESSAGES, RESPONSES

SCHEMA = {"type": "object", "properties": {"city": {"type": "string"}}, "required": ["city"]}
FUNCTION = {"name": "weather", "description": "Looks it up.", "parameters": SCHEMA}
TOOLS = [{"type": "function", "function": FUNCTION}]
ARGUMENTS = '{"city": "Köln 😀"}'
CALL = {"id": "c1", "type": "function", "function": {"name": "weather", "arguments": ARGUMENTS}}
ASK, SAY = {"role": "user", "content": "Rain?"}, {"role": "assistant", "content": "Yes."}
CALLING = {"role": "assistant", "content": None, "tool_calls": [CALL]}
TURNS = [
    {"role": "system", "content": [{"type": "text", "text": "Be brief."}]},
    ASK | {"name": "ana"},
    CALLING,
    {"role": "tool", "tool_call_id": "c1", "content": "Wet."},
]
USE = {"type": "tool_use", "id": "c1", "name": "weather", "input": {"city": "Köln"}}
BLOCKS = {
    "system": "Be brief.",
    "messages": [
        ASK,
        {
            "role": "assistant",
            "content": [{"type": "thinking", "thinking": "Hm."}, {"type": "text", "text": "So"}, USE],
        },
        {"role": "user", "content": [{"type": "tool_result", "tool_use_id": "c1", "content": "Wet."}]},
    ],
    "tools": [{"name": "weather", "input_schema": SCHEMA}],
}
ITEM = {"type": "function_call", "call_id": "c1", "name": "weather", "arguments": ARGUMENTS}
PICTURE = {"role": "user", "content": [{"type": "image_url", "image_url": {"url": "data:image/png;base64,AA"}}]}

REQUESTS = {
    CHAT: [
        {"messages": TURNS, "tools": TOOLS, "tool_choice": {"type": "function", "function": {"name": "weather"}}},
        {"messages": [ASK], "response_format": {"type": "json_schema", "json_schema": {"schema": SCHEMA}}, "seed": 1},
        {"messages": [ASK], "stream": True, "stream_options": {"include_usage": True}, "stop": ["."], "n": 1},
        {"messages": [PICTURE, {"role": "assistant", "function_call": CALL["function"]}], "functions": [FUNCTION]},
    ],
    RESPONSES: [
        {"input": "Rain?", "instructions": "Be brief.", "text": {"format": {"type": "json_schema", "schema": SCHEMA}}},
        {
            "input": [
                ASK,
                {"type": "reasoning"},
                ITEM,
                {"type": "function_call_output", "call_id": "c1", "output": "7"},
            ],
            "tools": [{"type": "function", **FUNCTION}],
            "tool_choice": {"type": "function", "name": "weather"},
            "stream": True,
        },
    ],
    MESSAGES: [
        BLOCKS | {"max_tokens": 9, "tool_choice": {"type": "tool", "name": "weather"}, "stream": True},
        {"messages": [ASK], "output_config": {"format": {"type": "json_schema", "schema": SCHEMA}}, "top_k": 2},
    ],
}

REPLIES = {
    CHAT: [chat_reply("<think>Hm.</think>Yes."), {"choices": [{"message": CALLING, "finish_reason": "tool_calls"}]}],
    RESPONSES: [responses_reply("Yes."), responses_reply("") | {"output": [{"type": "reasoning"}, ITEM]}],
    MESSAGES: [messages_reply("Yes."), messages_reply("") | {"content": [USE], "stop_reason": "tool_use"}],
}

# Each says "Ja 😀" and calls the tool.
EVENTS = {
    CHAT: [
        chunk(role="assistant", content="Ja 😀"),
        chunk(index=1, content="Nein", finish="stop"),
        chunk(tool_calls=[{"index": 0, "id": "c1", "function": {"name": "weather", "arguments": ARGUMENTS[:5]}}]),
        chunk(tool_calls=[{"index": 0, "function": {"arguments": ARGUMENTS[5:]}}]),
        chunk("tool_calls") | {"usage": {"prompt_tokens": 7, "completion_tokens": 3}},
    ],
    RESPONSES: [
        {"type": "response.output_text.delta", "delta": "Ja 😀"},
        {"type": "response.output_item.added", "output_index": 1, "item": ITEM | {"arguments": ""}},
        {"type": "response.function_call_arguments.delta", "output_index": 1, "delta": ARGUMENTS},
        {"type": "response.output_item.done", "output_index": 1, "item": ITEM},
        {"type": "response.completed", "response": responses_reply("") | {"output": []}},
    ],
    MESSAGES: [
        {"type": "message_start", "message": messages_reply("") | {"content": [], "stop_reason": None}},
        {"type": "content_block_start", "index": 0, "content_block": {"type": "text", "text": ""}},
        {"type": "content_block_delta", "index": 0, "delta": {"type": "text_delta", "text": "Ja 😀"}},
        {"type": "content_block_start", "index": 1, "content_block": USE | {"input": {}}},
        {"type": "content_block_delta", "index": 1, "delta": {"type": "input_json_delta", "partial_json": ARGUMENTS}},
        {"type": "message_delta", "delta": {"stop_reason": "tool_use"}, "usage": {"output_tokens": 3}},
        {"type": "message_stop"},
    ],
}

ROWS = [
    {"messages": [*TURNS, SAY | {"weight": 1}], "tools": TOOLS, "tool_choice": "auto", "metadata": {"a": 1}},
    [ASK, SAY],
    BLOCKS | {"messages": [*BLOCKS["messages"], SAY]},
    {"input": {"messages": [ASK], "tools": TOOLS}, "preferred_output": [SAY], "non_preferred_output": [CALLING]},
    {"prompt": "Rain?", "chosen": [ASK, SAY], "rejected": [ASK, CALLING], "context": "It is May."},
    {"messages": [ASK, SAY], "rejected_message": CALLING, "model": "paid", "session_id": 7},
    {"traceId": "t1", "input": json.dumps([ASK]), "output": json.dumps(chat_reply("Yes.")), "expected_output": '"No."'},
    {"instruction": "Rain?", "input": "Köln", "output": "Yes.", "history": [["Hi", "Hello"]], "system": "Be brief."},
    {
        "conversations": [
            {"from": "human", "value": "Rain?"},
            {"from": "function_call", "value": json.dumps(CALL["function"])},
            {"from": "observation", "value": {"wet": True}},
            {"from": "gpt", "value": "Yes."},
        ],
        "tools": json.dumps([FUNCTION]),
    },
    {"question": "Rain?", "answer": "Yes.", "label": 0, "correction": "No.", "tool_calls": [CALL], "id": 1},
    {"text": "Rain?", "intent": "weather"},
]
