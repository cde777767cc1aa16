"""A request and its reply side by side, as an app's own log has them."""

from dataclasses import replace
from typing import Any

from tuneloop.importing.dialects import requests, streams
from tuneloop.importing.logs import bodies, own_columns
from tuneloop.importing.logs.call import CallFacts, LoggedCall
from tuneloop.importing.shapes import columns as names
from tuneloop.importing.shapes import labels
from tuneloop.importing.shapes.columns import fold, is_blank
from tuneloop.prompts.conversation import Answer
from tuneloop.providers.formats import broken_answers

SHAPE = "request_response"

# By folded name.
_REQUEST = {"request", "requestbody", "requestjson", "requestpayload", "requestdata", "rawrequest", "llmrequest", "req"}
_REQUEST |= {"input", "inputs", "modelinput", "prompt", "params", "kwargs", "payload", "body"}
_REPLY = {
    "responsebody",
    "responsejson",
    "responsepayload",
    "responsedata",
    "rawresponse",
    "llmresponse",
    "res",
    "resp",
}
_REPLY |= {"result", "outputs", "modeloutput", *names.ANSWER}
# Of a request whose fields are the row's own columns.
_PARAMETERS = {"messages", "contents", "system", "tools", "functions", "tool_choice", "response_format"}
_PARAMETERS |= {"max_tokens", "max_completion_tokens", "temperature", "top_p", "n", "seed", "stream", "store"}
_JSON_PARAMETERS = ("messages", "contents", "tools", "functions", "tool_choice", "response_format")
_BODY = ("body", "json", "data", "payload", "content", "text")  # Of an HTTP envelope.
_STATUS = ("status_code", "statusCode", "status")
_ENVELOPE = {*_BODY, *_STATUS, "headers", "request_id", "reason", "statusText", "url", "ok"}


def read(row: dict[str, Any]) -> LoggedCall | None:
    """None also where the answer is plain text or the app's own JSON, since such a row is read as a table's is."""
    asked, request = _find_request(row)
    if request is None:
        return None
    answered, reply, envelope = _find_reply(row)
    is_log = answered or any(fold(name) in _REPLY for name in row) or not asked <= _PARAMETERS
    if failure := own_columns.failure_of(envelope):
        raise failure
    if is_log:
        _refuse_failed(row)
    if not answered:
        return None
    call = bodies.read_call(SHAPE, request, reply)
    if len(row) == 2:
        return call
    facts, read = own_columns.with_facts(row, call.facts)
    if "modelInput" in asked:  # Bedrock's batch inference.
        facts = replace(facts, usage=replace(facts.usage, batch=True))
    columns = names.Columns(row)
    conversation_id, metadata = columns.get(*columns.first(*names.CONVERSATION_ID)), columns.get("metadata")
    read += [answered, *asked, *columns.read, "id", "error"]
    return LoggedCall(
        SHAPE,
        call.prompt,
        call.answer,
        facts if facts.id else replace(facts, id=own_columns.as_id(row.get("id"))),
        call.why_broken or broken_answers.why_broken(call.prompt, Answer(), row, metadata),
        conversation_id=None if conversation_id is None else own_columns.as_id(str(conversation_id).strip()),
        metadata=metadata if isinstance(metadata, dict) else None,
        unread=tuple(name for name, cell in row.items() if name not in read and not is_blank(cell)),
    )


def facts_of_table_row(row: dict[str, Any], request: dict[str, Any]) -> tuple[CallFacts, list[str]]:
    """For a row that `read` has left: what its columns, and any whole reply in one, say about the call."""
    _, reply, _ = _find_reply(row)
    if bodies.is_unknown_reply(reply):
        raise bodies.unknown_reply()
    facts, read = own_columns.with_facts(row, bodies.facts_of(request, reply))
    if facts.model or facts.usage.prompt_tokens is not None:  # In other tables, a status is that of something else.
        _refuse_failed(row)
    # Beside a question, an `id` is more often the question's than the call's.
    return (replace(facts, id=own_columns.as_id(row.get("id"))) if request and not facts.id else facts), read


def _refuse_failed(row: dict[str, Any]) -> None:
    """Unless someone has reviewed the row: its `error` may then say what is wrong with the answer."""
    if failure := own_columns.failure_of(row):
        columns = names.Columns(row)
        right = columns.all(*names.CORRECTION, *names.GOLD, *names.OTHER_GOLD, *names.CHOSEN)
        if all(map(is_blank, right)) and not any(map(labels.is_bad, columns.all(*names.VERDICT))):
            raise failure


def _find_request(row: dict[str, Any]) -> tuple[set[str], dict[str, Any] | None]:
    """The columns that hold the request, and its body."""
    for name, cell in row.items():
        if fold(name) in _REQUEST and isinstance(value := streams.decoded(cell), dict):
            for body in (value, *(streams.decoded(value[field]) for field in _BODY if field in value)):
                if _is_request(body):
                    return {name}, body
    if row.get("messages") or row.get("contents"):
        given = {name: row[name] for name in row.keys() & {*_PARAMETERS, "model"} if not is_blank(row[name])}
        request = given | {name: streams.decoded(given[name]) for name in _JSON_PARAMETERS if name in given}
        return row.keys() & _PARAMETERS, request
    return set(), None


def _is_request(body: Any) -> bool:
    match body:
        case {"messages": list()} | {"model": str(), "input": str() | list()} | {"model": str(), "prompt": str()}:
            return True
    return requests.is_request(body)


def _find_reply(row: dict[str, Any]) -> tuple[str | None, Any, dict[str, Any]]:
    """The column that holds a provider's reply, that reply, and the HTTP envelope that it came in."""
    for name, cell in row.items():
        if fold(name) not in _REPLY:
            continue
        value = streams.decoded(cell)
        if isinstance(value, dict) and not bodies.api_of(value):
            inner = [streams.decoded(value[field]) for field in _BODY if field in value]
            reply = next((body for body in inner if isinstance(body, dict | list) and bodies.is_reply(body)), None)
            if bodies.api_of(reply) or _is_envelope(value):
                return name, reply or next(iter(inner), None), value
        if bodies.is_reply(value):
            return name, value, {}
    return None, None, {}


def _is_envelope(value: dict[str, Any]) -> bool:
    has_status = any(100 <= (own_columns.as_count(value.get(name)) or 0) < 600 for name in _STATUS)
    return has_status and ("headers" in value or "body" in value or value.keys() <= _ENVELOPE)
