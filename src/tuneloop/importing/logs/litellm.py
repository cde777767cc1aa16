"""LiteLLM's StandardLoggingPayload, and the rows of its proxy's spend logs.

Their `metadata`, user and address fields identify people, so none of those is read.
"""

from dataclasses import replace
from typing import Any

from tuneloop.base import strict_json
from tuneloop.importing.dialects import streams
from tuneloop.importing.dialects.replies import failed
from tuneloop.importing.dialects.values import as_object, first_text
from tuneloop.importing.logs import bodies, messages, own_columns
from tuneloop.importing.logs.call import CallFacts, LoggedCall, NotACall, no_content
from tuneloop.importing.shapes import conversations
from tuneloop.importing.shapes.columns import SYSTEM, Columns

SHAPE = "litellm"

_OWN_FIELDS = {"litellm_call_id", "proxy_server_request", "custom_llm_provider", "model_map_information"}
_FIELDS_BESIDE_MESSAGES = {"model_parameters", "model_group", "error_str"}
_COMMON_FIELDS = {"response_cost", "cache_hit"}  # An app's own log may have these too.
# Without the `a` of their asynchronous twins.
_CHAT_CALLS = {"completion", "responses", "anthropic_messages", "generate_content", "generate_content_stream"}
_KNOWN_CALLS = {*_CHAT_CALLS, "embedding", "text_completion", "image_generation", "moderation", "rerank"}
_ASKING = {"messages", "input", "contents", "prompt"}
_FACT_FIELDS = ("startTime", "endTime", "request_id", "prompt_tokens", "completion_tokens")
_TAGS_OF_ITS_OWN = ("User-Agent:", "Credential:")
_REDACTED = "redacted-by-litellm"
_TRUNCATED = "litellm_truncated"


def read(row: dict[str, Any]) -> LoggedCall | None:
    if not _is_payload(row):
        return None
    kind = row.get("call_type")
    if kind and not _is_among(kind, _CHAT_CALLS) and not _is_pass_through(row):
        raise NotACall("The row's call_type is not a call to a chat model.")
    if row.get("status") == "failure" or row.get("error_str"):
        raise failed()
    if str(row.get("cache_hit")).lower() == "true":
        raise NotACall("LiteLLM answered from its cache, so no model was called.")
    request, reply = _request(row), streams.decoded(row.get("response"))
    if not any(map(request.get, _ASKING)):
        raise no_content("LiteLLM did not log the messages. For spend logs, set store_prompts_in_spend_logs.")
    if reply in (_REDACTED, {"text": _REDACTED}):
        raise no_content("LiteLLM hid the call's text. Log with turn_off_message_logging set to false.")
    if _TRUNCATED in strict_json.dump([request, reply]):
        raise no_content("LiteLLM cut the call's text short. Raise MAX_STRING_LENGTH_PROMPT_IN_DB, or use a callback.")
    is_text = isinstance(reply, str) or (isinstance(reply, dict) and "role" in reply and not bodies.api_of(reply))
    call = messages.read_call(SHAPE, request, reply) if is_text and reply else bodies.read_call(SHAPE, request, reply)
    return replace(call, facts=_facts(row, call.facts), conversation_id=own_columns.as_id(row.get("session_id")))


def _is_payload(row: dict[str, Any]) -> bool:
    if "call_type" in row and ("startTime" in row or _is_among(row["call_type"], _KNOWN_CALLS)):
        return "model" in row or "response" in row
    if "messages" in row and "response" in row:
        if not _FIELDS_BESIDE_MESSAGES.isdisjoint(row):
            return True
        if not _COMMON_FIELDS.isdisjoint(row) and not Columns(row).has(*SYSTEM):
            return bodies.is_reply(streams.decoded(row["response"]))
    return "response" in row and not _OWN_FIELDS.isdisjoint(row)


def _is_among(kind: Any, kinds: set[str]) -> bool:
    return isinstance(kind, str) and (kind in kinds or kind.removeprefix("a") in kinds)


def _is_pass_through(row: dict[str, Any]) -> bool:
    return "pass" in str(row.get("call_type")) and bodies.is_reply(streams.decoded(row.get("response")))


def _request(row: dict[str, Any]) -> dict[str, Any]:
    """The spend logs keep the request as the proxy got it, and leave `messages` empty."""
    sent, parameters = streams.decoded(row.get("proxy_server_request")), streams.decoded(row.get("model_parameters"))
    sent = sent.get("body", sent) if isinstance(sent, dict) else None
    request = {name: row[name] for name in ("tools", "tool_choice", "response_format") if row.get(name)}
    request |= (sent if isinstance(sent, dict) else {}) | (parameters if isinstance(parameters, dict) else {})
    if isinstance(request.get("response_format"), str):  # The name of a Python class.
        del request["response_format"]
    said = conversations.unwrapped(row.get("messages"))
    if isinstance(said, dict):
        said = [said] if "role" in said else said.get("messages")
    match said:
        # A pass-through route logs the provider's own request as the text of one message.
        case [{"content": str(text)}] if _is_pass_through(row) and not _ASKING.isdisjoint(body := as_object(text)):
            return body
    if not said or said in ("{}", "[]"):
        return request
    if isinstance(said, str):
        said = [{"role": "user", "content": said}]
    if _is_among(row.get("call_type"), {"responses"}):
        request.pop("messages", None)
        if isinstance(said, list) and said[0] == {"role": "system", "content": request.get("instructions")}:
            said = said[1:]
        return request | {"input": said, "model": row.get("model")}
    return request | {"messages": said}


def _facts(row: dict[str, Any], known: CallFacts) -> CallFacts:
    facts, _ = own_columns.with_facts({name: row.get(name) for name in _FACT_FIELDS}, known)
    alias, model = first_text(row.get("model_group")), first_text(row.get("model"))
    # The proxy may put its alias in the reply, and an alias has no price.
    answered_by = known.model_version if known.model_version not in (None, alias) else model
    return replace(
        facts,
        id=facts.id or own_columns.as_id(row.get("id")),
        model=alias or model or known.model,
        model_version=answered_by,
        job_name=_only_tag(row),
    )


def _only_tag(row: dict[str, Any]) -> str | None:
    """Of several tags, nothing says which names the job."""
    tags = streams.decoded(row.get("request_tags"))
    given = [tag for tag in tags if not str(tag).startswith(_TAGS_OF_ITS_OWN)] if isinstance(tags, list) else []
    return own_columns.as_id(given[0]) if len(given) == 1 else None
