"""Reads a provider's own request and reply, wherever a log holds them, with the gateway's readers."""

import re
import sys
from typing import Any

from tuneloop.base.errors import Invalid, TooLarge
from tuneloop.importing.dialects import replies, streams
from tuneloop.importing.dialects.values import as_object, first_text
from tuneloop.importing.logs import converse_stream, messages
from tuneloop.importing.logs.call import CallFacts, LoggedCall, no_content
from tuneloop.importing.logs.times import read_time
from tuneloop.importing.shapes import conversations
from tuneloop.prompts.conversation import Answer, Prompt
from tuneloop.providers.formats import apis, broken_answers, sse, usage
from tuneloop.providers.formats.apis import ApiFormat

_CHAT_TEMPLATE = re.compile(r"<\|\w+\|>|\[INST\]")
_NOT_PLAIN = ("system", "tools", "tool_choice", "toolConfig")
_PLAIN_TURN = {"role", "content", "name"}
_FIELDS_OF_AN_ERROR = {"error", "type", "object", "request_id", "status", "status_code", "code", "message"}


def api_of(reply: Any) -> ApiFormat | None:
    """The API that this is a whole reply of, if any."""
    match reply:
        case {"choices": [{"message": dict()}, *_]}:
            return apis.CHAT
        case {"object": "response", "output": list()} | {"output": list(), "status": str(), "model": str()}:
            return apis.RESPONSES
        case {"role": "assistant", "content": list(), "stop_reason": _}:
            return apis.MESSAGES
    return None


def is_reply(value: Any) -> bool:
    """Whether a provider sent this: an answer, whole or as a stream's events, or else an error or an embedding."""
    if api_of(value) or streams.api_of(value) or converse_stream.is_stream(value):
        return True
    return _is_error(value) or _is_another_apis(value) or is_unknown_reply(value)


def is_unknown_reply(value: Any) -> bool:
    """Whether it counts tokens or has choices as a reply does, yet holds no message that can be found."""

    def has_marks(piece: Any) -> bool:
        match piece:
            case {"choices": [{"finish_reason": _} | {"delta": _}, *_]} | {"usageMetadata": dict()}:
                return True
        return isinstance(piece, dict) and usage.read(piece.get("usage")) != usage.Usage()

    if not any(map(has_marks, value if isinstance(value, list) else [value])) or conversations.are_turns(value):
        return False
    try:
        return replies.message_in(value) is None
    except Invalid:
        return True


def unknown_reply() -> Invalid:
    return Invalid("The reply is not that of any known API. Log the provider's own, or its text.", "UNKNOWN_REPLY")


def read_call(shape: str, request: Any, reply: Any) -> LoggedCall:
    """Its facts are those that the two bodies give. A format replaces them with its own, such as the time."""
    if converse_stream.is_stream(reply):
        reply = list(map(converse_stream.as_messages_event, reply))
    if api := api_of(reply) or streams.api_of(reply):
        return _read_with(api, shape, request, reply)
    if _is_error(reply) or not _is_another_apis(reply):
        raise _why_no_answer(reply)
    return messages.read_call(shape, _asked(request), reply, facts=facts_of(as_object(request), reply))


def read_prompt(request: Any) -> Prompt:
    """In the request's own dialect, since a proxy may reply in another."""
    match request:
        # Reading every dialect takes several times as long, and most logs need none of it.
        case {"messages": [_, *_] as said} if all(map(_is_plain, said)) and not any(map(request.get, _NOT_PLAIN)):
            return conversations.read_prompt(request, said)
    return messages.read_prompt(_asked(request))


def facts_of(request: dict[str, Any], reply: Any) -> CallFacts:
    said = streams.gathered(reply) if isinstance(reply, list) else as_object(reply)
    model_version, tier = first_text(said.get("model")), said.get("service_tier")
    counted = usage.read(said.get("usage"), tier)
    return CallFacts(
        id=first_text(said.get("id")),
        called_at=read_time(said.get("created") or said.get("created_at")),
        model=first_text(request.get("model")) or model_version,
        model_version=model_version,
        usage=counted if counted.prompt_tokens is not None else usage.read(_as_integers(said.get("usage")), tier),
    )


def _read_with(api: ApiFormat, shape: str, request: Any, reply: Any) -> LoggedCall:
    prompt, reader = read_prompt(request), api.reader(sys.maxsize, request)
    if isinstance(reply, list):
        for event in reply:
            reader.add_event(sse.encode(event))
    else:
        reader.add_whole(sse.encode(reply))
    if reader.finish_reason in ("error", "failed"):
        raise replies.failed()
    try:
        answer = reader.answer()
    except (Invalid, TooLarge) as error:
        return LoggedCall(shape, prompt, Answer(), facts_of(request, reply), error.message)
    answer = conversations.read_answer(dict(answer.to_message()))  # It refuses what stands in for a hidden text.
    prompt = messages.before_answer(prompt, answer)
    finish = None if reader.finished else {"finish_reason": "incomplete"}
    why_broken = broken_answers.why_broken(prompt, answer, finish) or (None if answer else "The answer is empty.")
    return LoggedCall(shape, prompt, answer, facts_of(request, reply), why_broken)


def _asked(request: Any) -> Any:
    """The request, or the text that a model without messages was given."""
    match request:
        case {"messages": [_, *_]}:
            return request
        case {"contents": _}:
            return {"config": None} | request
        case {"input": str() | list()} | {"prompt": dict()}:
            return {"model": None, "input": ""} | request
        case {"prompt": str(text)} | {"inputText": str(text)}:
            if _CHAT_TEMPLATE.search(text):
                raise Invalid("The prompt is written in one model's chat template, and not as messages.")
            return request | {"messages": [{"role": "user", "content": text}]}
    raise no_content("The log does not hold the request's messages.")


def _as_integers(counts: Any) -> Any:
    """A log that has been through a data frame or a warehouse has 100.0 or "100" for 100."""
    if isinstance(counts, dict):
        return {name: _as_integers(count) for name, count in counts.items()}
    digits = str(counts).removesuffix(".0")
    return int(digits) if digits.isdecimal() and len(digits) < 10 else counts


def _is_plain(turn: Any) -> bool:
    return (
        isinstance(turn, dict)
        and turn.keys() <= _PLAIN_TURN
        and turn.get("role") in ("system", "developer", "user", "assistant")
        and isinstance(turn.get("content"), str)
    )


def _is_error(reply: Any) -> bool:
    return isinstance(reply, dict) and bool(reply.get("error")) and reply.keys() <= _FIELDS_OF_AN_ERROR


def _is_another_apis(reply: Any) -> bool:
    """Such as Gemini's or Converse's. One that holds no answer counts too, and is refused when it is read."""
    try:
        return isinstance(reply, dict | list) and "role" not in reply and replies.message_in(reply) is not None
    except Invalid:
        return True


def _why_no_answer(reply: Any) -> Invalid:
    if _is_error(reply):
        return replies.failed()
    if not reply:
        return no_content("The log does not hold the reply.")
    return unknown_reply()
