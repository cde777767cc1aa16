"""Made-up jobs to infer tasks from."""

import json
import random
import string

from tuneloop.prompts.conversation import Answer, Prompt, tool_call


def word(seed):
    return "".join(random.Random(seed).choices(string.ascii_lowercase, k=8))


def asked(question, system=None, **declared):
    instruction = [{"role": "system", "content": system}] if system else []
    return Prompt([*instruction, {"role": "user", "content": question}], **declared)


def answered(texts, system=None):
    """Each to a question of its own."""
    return [(asked(f"About {word(n)}?", system), Answer(str(text))) for n, text in enumerate(texts)]


def in_json(objects, schema=None):
    form = schema and {"type": "json_schema", "json_schema": {"name": "Form", "schema": schema}}
    return [
        (asked(f"About {word(n)}?", response_format=form), Answer(json.dumps(one))) for n, one in enumerate(objects)
    ]


def called(question, tool, arguments, **declared):
    return asked(question, **declared), Answer(tool_calls=[tool_call(tool, arguments, "call_0")])
