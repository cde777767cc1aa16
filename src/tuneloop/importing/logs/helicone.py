"""The rows of Helicone's exports."""

from dataclasses import replace
from typing import Any, Literal

from tuneloop.importing.dialects import streams
from tuneloop.importing.dialects.values import as_object
from tuneloop.importing.logs import bodies, own_columns
from tuneloop.importing.logs.call import CallFacts, LoggedCall, no_content
from tuneloop.importing.logs.own_columns import as_count, as_id
from tuneloop.providers.formats.usage import Usage

SHAPE = "helicone"

_BODY_FIELDS = {"request_body", "response_body", "response_status", "signed_body_url", "signed_body_content"}
_OWN_FIELDS = {"signed_body_url", "signed_body_content", "request_created_at", "helicone_user", "feedback_rating"}
_OWN_FIELDS |= {"request_model", "response_model", "request_path", "prompt_cache_read_tokens"}
_VERDICTS: dict[str, Literal["good", "bad"]] = {"true": "good", "false": "bad"}


def read(row: dict[str, Any]) -> LoggedCall | None:
    if _BODY_FIELDS.isdisjoint(row) or _OWN_FIELDS.isdisjoint(row):
        return None
    if failure := own_columns.failure_of({"status": row.get("response_status")}):
        raise failure
    signed = as_object(row.get("signed_body_content"))
    request = as_object(signed.get("request") or row.get("request_body"))
    reply = streams.decoded(signed.get("response") or row.get("response_body"))
    if not request or not reply:
        raise no_content("The export holds no request and reply. Export again with --include-body.")
    if isinstance(reply, dict) and reply.get("streamed_data"):  # Beside the events is Helicone's own sum of them.
        reply = reply["streamed_data"] if bodies.is_reply(reply["streamed_data"]) else reply
    call = bodies.read_call(SHAPE, request, reply)
    properties = as_object(row.get("properties") or row.get("request_properties"))
    return replace(
        call,
        facts=_facts(row, properties, call.facts),
        verdict=_VERDICTS.get(str(row.get("feedback_rating")).lower()),
        conversation_id=as_id(properties.get("Helicone-Session-Id")),
    )


def _facts(row: dict[str, Any], properties: dict[str, Any], known: CallFacts) -> CallFacts:
    facts, _ = own_columns.with_facts(row, known)
    return replace(
        facts,
        model=as_id(row.get("request_model")) or known.model or facts.model,
        model_version=known.model_version or as_id(row.get("response_model")),
        usage=known.usage if known.usage.prompt_tokens is not None else _usage(row),
        job_name=facts.job_name or as_id(row.get("prompt_id") or properties.get("Helicone-Prompt-Id")),
    )


def _usage(row: dict[str, Any]) -> Usage:
    prompt = as_count(row.get("prompt_tokens"))
    cached, written = (as_count(row.get(f"prompt_cache_{kind}_tokens")) or 0 for kind in ("read", "write"))
    if prompt is not None and (str(row.get("provider")).upper() == "ANTHROPIC" or cached + written > prompt):
        prompt += cached + written
    return Usage(prompt, as_count(row.get("completion_tokens")), cached, written)
