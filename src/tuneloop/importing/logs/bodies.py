"""Reads a provider's own request and reply, wherever a log holds them, with the gateway's readers."""

import sys
from typing import Any

from tuneloop.base.errors import Invalid
from tuneloop.importing.logs.call import CallFacts, LoggedCall
from tuneloop.providers.formats import apis, broken_answers, sse, usage
from tuneloop.providers.formats.apis import ApiFormat


def api_of(reply: Any) -> ApiFormat | None:
    """The API that this is a whole reply of, if any."""
    match reply:
        case {"choices": [{"message": dict()}, *_]}:
            return apis.CHAT
        case {"object": "response", "output": list()}:
            return apis.RESPONSES
        case {"type": "message", "role": "assistant", "content": list(), "stop_reason": _}:
            return apis.MESSAGES
    return None


def read_call(shape: str, request: Any, reply: Any) -> LoggedCall:
    """Its facts are those that the two bodies give. A format replaces them with its own, such as the time."""
    api = api_of(reply)
    if api is None or not isinstance(request, dict):
        raise Invalid("The row has no whole request and reply of Chat Completions, Responses or Messages.")
    prompt, reader = api.read_prompt(request), api.reader(sys.maxsize, request)
    reader.add_whole(sse.encode(reply))
    answer = reader.answer()
    finish = {"finish_reason": None if reader.finished else "incomplete"}
    facts = CallFacts(
        id=_text(reply.get("id")),
        model=_text(request.get("model")) or reader.model,
        model_version=reader.model,
        usage=usage.read(reply.get("usage")),
    )
    return LoggedCall(shape, prompt, answer, facts, broken_answers.why_broken(prompt, answer, finish))


def _text(value: Any) -> str | None:
    return value if isinstance(value, str) and value else None
