"""An exported encoder reads messages as the server does."""

import random

import pytest

from tuneloop.base import strict_json
from tuneloop.base.errors import Invalid
from tuneloop.models.encoder.runtime import messages, reading
from tuneloop.prompts.conversation import ROLES, read_prompt

TEXTS = ["", "Where is it?", " two\nlines ", "東京 é", "nul \x00 and half \ud83d"]
PARTS = [
    *TEXTS,
    *({"type": kind, "text": text} for kind in ("text", "input_text", "output_text") for text in TEXTS),
    *({"type": kind} for kind in ("thinking", "redacted_thinking", "reasoning", "reasoning_text", "reasoning_content")),
    {"text": "no type"},
    {"text": "pondering", "thought": True},
    {"type": "refusal", "refusal": "No."},
    {"type": "image_url", "image_url": {"url": "data:,"}},
    {"type": "text", "text": 3},
    7,
]
FUNCTIONS = [{"name": "find", "arguments": one} for one in ('{"a":  1}', "", None, {"city": "Zürich\x00"}, [1])]
CALLS = [
    *({"id": "a", "type": "function", "function": function} for function in FUNCTIONS),
    {"id": "b", "type": "custom", "custom": {"name": "shell", "input": "ls é"}},
    {"function": {"name": ""}},
    "find",
]


def drawn_message(draw):
    content = draw.choice([draw.choice(TEXTS), draw.choices(PARTS, k=draw.randrange(4))] * 8 + [None, 5])
    calls = [{"tool_calls": draw.choices(CALLS, k=2)}, {"function_call": draw.choice(FUNCTIONS)}, {}, {}, {}]
    return {"role": draw.choice([*ROLES, " User"] * 5 + ["robot"]), "content": content} | draw.choice(calls)


def as_the_server_reads(given):
    try:
        prompt = read_prompt({"messages": given})
    except Invalid:
        return None
    return None if prompt.has_media else reading.turns(strict_json.storable(prompt.messages))


def test_both_read_the_same_turns_or_both_refuse():
    draw, refused = random.Random(0), 0
    for _ in range(1500):
        given = [drawn_message(draw) for _ in range(draw.randrange(4))]
        if expected := as_the_server_reads(given):
            assert reading.turns(messages.read(given)) == expected
        else:
            refused += 1
            with pytest.raises(ValueError, match=r"messages|only text"):
                messages.read(given)
    assert 300 < refused < 1000
