"""Finds the assistant's message in a raw reply, so that no reply's JSON is taken for the text of an answer."""

import re
from typing import Any

from tuneloop.base.errors import Invalid
from tuneloop.importing.dialects import gemini, langchain, parts, streams, turns
from tuneloop.importing.dialects.values import as_object, first, folded, loaded
from tuneloop.importing.logs.call import NotACall, no_content
from tuneloop.importing.shapes.columns import fold
from tuneloop.providers.formats import broken_answers, chat, responses

_ENDED_EARLY = {"finish_reason": "incomplete"}
_BODY = ("body", "data", "json", "content", "text")
_LAST_EVENTS = ("response.completed", "response.incomplete")  # Each holds the whole reply.
_ENVELOPE = {*_BODY, "status", "statuscode", "statustext", "headers", "requestid", "isbase64encoded", "ok", "url"}
_UNREADABLE = re.compile(
    r"""\s*(?:
        (?:ChatCompletion(?:Message)?|(?:Model|GenerateContent|Chat)?Response|(?:AI)?Message)\(\s*(?:id|content|model|sdk_\w+)=
        | \{\s*'role':\s*'assistant' | \{\s*["']id["']:\s*["'](?:chatcmpl-|resp_\w{20}|msg_\w{20})
        | data:\ ?\{" | event:\ ?(?:message_start|response\.created)
        | content=['"].{0,20000}?['"]\ additional_kwargs=\{
    )""",
    re.VERBOSE,
)
# How Python, JavaScript and Langfuse print an object that they cannot write out.
_PRINTED_OBJECT = re.compile(
    r"<[\w.<> ]{1,200} at 0x[0-9a-fA-F]+>|<Response \[\d{3}[\w ]*\]>|<(?:Async)?Stream>|<(?:async_)?generator>"
    r"|\[object [A-Z]\w+\]"
)


def message_in(value: Any) -> dict[str, Any] | None:
    """The assistant's message, where `value` is one or is a whole reply. A reply that holds none is refused."""
    value = opened(value)
    match value:
        case {"choices": [{"message": dict(message)} as choice, *_]}:
            return message | {"role": "assistant"} | _finish(choice)
        case {"choices": [{"text": str(text), "finish_reason": _} as choice, *_]}:
            return {"role": "assistant", "content": text} | _finish(choice)
        case [{"message": {"role": "assistant"} as message, "finish_reason": _} as choice, *_]:
            return dict(message) | _finish(choice)
        case {"object": "response", "output": list()}:
            return _from_responses(value)
        case {"output": list(items)} if _are_responses_output(items):
            return _from_responses(value)
        case list() if _are_responses_output(value):
            return _from_responses({"output": value})
        case {"type": "function_call", "call_id": _} | {"type": "message", "content": [{"type": "output_text"}, *_]}:
            return _from_responses({"output": [value]})
        case list() if parts.are_an_answer(value):
            calls = [part for part in value if part.get("type") == "function"]
            return {"role": "assistant", "type": "message"} | ({"tool_calls": calls} if calls else {"content": value})
        case list() if message := streams.message_in(value):
            return message
        case {"choices": [{"delta": _}, *_]} | [{"choices": list(), "object": _}, *_]:
            raise Invalid("The answer is the pieces of a stream. Log the whole reply.")
        case {"object": "chat.completion" | "text_completion"}:
            raise Invalid("The reply holds no answer.")
        case [dict(only)] if _is_error(folded(only)):  # Gemini's, where a stream was asked for.
            raise failed()
        case dict() if _is_not_a_chats(value):
            raise NotACall("The row is a call for embeddings, moderation, an image or a count of tokens.")
        case dict():
            return _in_object(value)
    return None


def opened(value: Any) -> Any:
    """The reply inside an HTTP envelope or an event of Semantic Kernel's. That of a failed call is refused."""
    if not isinstance(value, dict):
        return value
    fields = folded(value)
    if fields.get("type") in _LAST_EVENTS and isinstance(fields.get("response"), dict):
        return fields["response"]
    status = first(fields, "statuscode", "status")
    is_marked = "headers" in fields or ("body" in fields and ("statuscode" in fields or len(fields) == 2))
    if type(status) is int and (is_marked or _is_whole_reply(fields)):
        if not 200 <= status < 300:
            raise failed()
        body = loaded(first(fields, *_BODY))
        if _is_whole_reply(fields) or fields.keys() <= _ENVELOPE:
            if not (isinstance(body, dict) and message_in(body)):
                raise Invalid("The answer is an HTTP response that holds no model's reply. Give the answer alone.")
            return body
    if _is_error(fields):
        raise failed()
    return as_object(value.get("gen_ai.event.content")) or value


def refuse_unreadable(text: str) -> None:
    """`text` is no JSON. It may still be a reply, as Python prints it or as the start of its JSON or stream."""
    if _UNREADABLE.match(text):
        raise Invalid(
            "The answer is a raw reply that is cut short, streamed or in Python's notation. Write it as JSON.",
            "INVALID_JSON",
        )
    if _PRINTED_OBJECT.fullmatch(text):
        raise no_content("The log has the name of an object in place of the answer. Log the reply's JSON or text.")


def failed() -> Invalid:
    return Invalid("The call failed, so it has no answer.", "FAILED_CALL")


def _in_object(reply: dict[str, Any]) -> dict[str, Any] | None:
    match reply:
        case {"generations": [[dict(generation), *_], *_]} | {"generations": [{"message": dict()} as generation, *_]}:
            message = generation.get("message") or {"role": "assistant", "content": generation.get("text")}
            info = first(generation, "generation_info", "generationInfo")
            return _with_end(message, info) if "text" in generation or "message" in generation else None
        case {"message": dict(message)} | {"output": {"message": dict(message)}} if _is_assistants(message):
            return _with_end(message, reply)  # One choice, or the reply of Ollama, Cohere or Bedrock's Converse.
        case (
            {"response": str(text), "model": _, "done": _}  # Ollama's.
            | {"completion": str(text), "stop_reason": _}  # This and the next two are those of models on Bedrock.
            | {"generation": str(text), "stop_reason": _}
            | {"text": str(text), "generation_id": _}
            | {"raw": str(text), "tasks_output": list()}  # CrewAI's.
        ):
            return _with_end({"role": "assistant", "content": text}, reply)
        case {"outputs": [{"text": str(text), "stop_reason": reason}]} | {
            "results": [{"outputText": str(text), "completionReason": reason}]
        }:
            return {"role": "assistant", "content": text, "finish_reason": reason}
        case {"tool_calls": [dict(), *_]} if not langchain.as_message(reply):
            return {**reply, "role": "assistant"}
        case {"content": list(), "stop_reason": _} if turns.role_of(reply) in (None, "assistant"):
            return {**reply, "role": "assistant", "type": "message"}
        case {"content": _, "additional_kwargs": dict()} if turns.role_of(reply) is None:
            return {**reply, "role": "assistant"}
        case {"response": dict(inner)} | {"raw": dict(inner)} if _is_whole_reply({"body": inner}):
            return message_in(inner)
    return gemini.as_turn(reply) or (reply if _is_assistants(reply) else None)


def _is_assistants(message: dict[str, Any]) -> bool:
    names = set(map(fold, langchain.as_message(message) or message))
    return turns.role_of(message) in ("assistant", "functioncall") and bool(
        names & {"content", "value", "parts", *turns.FIELDS}
    )


def _is_whole_reply(envelope: dict[str, Any]) -> bool:
    match loaded(first(envelope, *_BODY)):
        case {"choices": [{"message": dict()}, *_]} | {"object": "response"} | {"type": "message", "stop_reason": _}:
            return True
        case {"candidates": [{"content": {"parts": _}}, *_]} | {"lc": _, "kwargs": _} | {"additional_kwargs": _}:
            return True
    return False


def _is_error(fields: dict[str, Any]) -> bool:
    """A provider's error, as opposed to an answer that reports one."""
    match fields:
        case {"error": {"message": str()} as error} if fields.keys() <= {"error", "type", "requestid"}:
            return bool({"type", "status", "param", "innererror"} & error.keys()) or str(error.get("code")).isdigit()
        case {"object": "error", "message": str()} | {"heliconeerror": _}:  # The first is vLLM's and Mistral's.
            return True
    return False


def _is_not_a_chats(reply: dict[str, Any]) -> bool:
    match reply:
        case {"data": [{"embedding": _}, *_]} | {"embedding": list()} | {"embeddings": list() | dict()}:
            return True
        case {"results": [{"flagged": _, "category_scores": _}, *_], "model": _}:
            return True
        case {"created": _, "data": [{"url": _} | {"b64_json": _}, *_]}:
            return True
    return reply.keys() == {"input_tokens"}


def _finish(choice: dict[str, Any]) -> dict[str, Any]:
    return _ENDED_EARLY if chat.ended_early(choice) else {"finish_reason": choice.get("finish_reason")}


def _with_end(message: Any, record: Any) -> dict[str, Any]:
    fields = langchain.as_message(as_object(message)) or as_object(message)
    is_early = broken_answers.ended_early(record) or as_object(record).get("done") is False
    return fields | (_ENDED_EARLY if is_early else {})


def _are_responses_output(items: list[Any]) -> bool:
    def is_output(item: Any) -> bool:
        match item:
            case {"type": "message", "content": [{"type": "output_text"}, *_]} | {"type": "reasoning", "summary": _}:
                return True
            case {"type": "function_call" | "custom_tool_call", "call_id": _} | {"type": "web_search_call", "id": _}:
                return True
        return False

    return bool(items) and all(map(is_output, items))


def _from_responses(reply: dict[str, Any]) -> dict[str, Any]:
    answer, finished = responses.read_reply(reply)
    return dict(answer.to_message()) | ({} if finished and answer else _ENDED_EARLY)
