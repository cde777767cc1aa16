"""The lines of OpenAI's Batch files, and of Anthropic's message batches, once `batch_join` has joined them."""

from dataclasses import replace
from typing import Any

from tuneloop.importing.dialects.replies import failed
from tuneloop.importing.logs import bodies, own_columns
from tuneloop.importing.logs.call import LoggedCall, NotACall

SHAPE = "batch"

_CHAT_URLS = ("chat/completions", "responses", "messages")


def request_of(row: Any) -> dict[str, Any] | None:
    """The request in a line of a batch's input."""
    match row:
        case {"custom_id": str(), "body": dict(request)} | {"custom_id": str(), "params": dict(request)}:
            return request
    return None


def result_of(row: Any) -> dict[str, Any] | None:
    """What a line of a batch's output, or of its errors, says. It is empty for a request that failed."""
    match row:
        case {"custom_id": str(), "response": {"status_code": status, "body": reply}}:
            return reply if status == 200 and isinstance(reply, dict) and not row.get("error") else {}
        case {"custom_id": str(), "response": {"body": dict(reply)}}:
            return reply
        case {"custom_id": str(), "result": {"type": "succeeded", "message": dict(reply)}}:
            return reply
        case {"custom_id": str(), "error": dict()} | {"custom_id": str(), "response": {"status_code": _}}:
            return {}
        case {"custom_id": str(), "result": {"type": "errored" | "canceled" | "expired"}}:
            return {}
    return None


def read(row: dict[str, Any]) -> LoggedCall | None:
    """None for a request without a result, which is a question like any other."""
    if "custom_id" not in row or (request := request_of(row)) is None:
        return None
    if not str(row.get("url") or "messages").rstrip("/").endswith(_CHAT_URLS):
        raise NotACall("The batch's url is not that of a chat API.")
    if (reply := result_of(row)) is None:
        return None
    if not reply:
        raise failed()
    call = bodies.read_call(SHAPE, request, reply)
    # Never the custom_id, which other batches use too.
    call_id, usage = call.facts.id or own_columns.as_id(row.get("id")), replace(call.facts.usage, batch=True)
    return replace(call, facts=replace(call.facts, id=call_id, usage=usage))
