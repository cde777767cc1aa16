"""The records of Amazon Bedrock's model invocation logs."""

from dataclasses import replace
from typing import Any

from tuneloop.importing.dialects import streams
from tuneloop.importing.dialects.replies import failed
from tuneloop.importing.dialects.values import as_object
from tuneloop.importing.logs import bodies
from tuneloop.importing.logs.call import CallFacts, LoggedCall, NotACall, no_content
from tuneloop.importing.logs.own_columns import as_count, as_id
from tuneloop.importing.logs.times import read_time
from tuneloop.providers.formats.usage import Usage

SHAPE = "bedrock"

_NOT_FOR_CHAT = ("embed", "rerank", "image", "canvas", "stability.", "reel")


def read(row: dict[str, Any]) -> LoggedCall | None:
    # A query may have picked only some of the fields.
    has_its_fields = {"modelId", "requestId", "input"} <= row.keys() and as_object(row["input"])
    if row.get("schemaType") != "ModelInvocationLog" and not has_its_fields:
        return None
    model = _model(row.get("modelId"))
    if any(word in (model or "") for word in _NOT_FOR_CHAT):
        raise NotACall("The row is a call to a model that does not chat.")
    if row.get("errorCode"):
        raise failed()
    sent, got = as_object(row.get("input")), as_object(row.get("output"))
    request, reply = _body(sent, "input"), _body(got, "output")
    match request:
        case {"outputConfig": {"textFormat": {"structure": {"jsonSchema": {"schema": schema}}}}}:
            request = request | {"response_format": {"schema": as_object(schema)}}
    call = bodies.read_call(SHAPE, request, reply)
    facts = CallFacts(
        id=call.facts.id or as_id(row.get("requestId")),
        called_at=read_time(row.get("timestamp")),
        model=model or call.facts.model,
        # Bedrock has its own prices, which go by its own names.
        model_version=model if model and not model.startswith("arn:") else call.facts.model_version,
        usage=_usage(sent, got, call.facts.usage),
        latency_ms=_latency_ms(reply),
    )
    return replace(call, facts=facts)


def _body(side: dict[str, Any], name: str) -> Any:
    if side.get(f"{name}BodyS3Path") and not side.get(f"{name}BodyJson"):
        raise no_content(f"Bedrock kept a large body in S3, and logged only its {name}BodyS3Path.")
    return streams.decoded(side.get(f"{name}BodyJson"))


def _model(model_id: Any) -> str | None:
    """The model's own ID, also from an ARN that names one. Any other ARN is kept without its account."""
    if not isinstance(model_id, str) or not model_id.startswith("arn:"):
        return as_id(model_id)
    resource = model_id.split(":", 5)[-1]
    kind, _, name = resource.partition("/")
    return as_id(name if kind in ("foundation-model", "inference-profile") else f"arn:{resource}")


def _usage(sent: dict[str, Any], got: dict[str, Any], in_reply: Usage) -> Usage:
    if (uncached := as_count(sent.get("inputTokenCount"))) is None:
        return in_reply
    cached = as_count(sent.get("cacheReadInputTokenCount")) or in_reply.cache_read_tokens
    written = as_count(sent.get("cacheWriteInputTokenCount")) or in_reply.cache_write_tokens
    completion = as_count(got.get("outputTokenCount")) or in_reply.completion_tokens
    return Usage(uncached + cached + written, completion, cached, written)


def _latency_ms(reply: Any) -> int | None:
    match reply:
        case (
            {"metrics": {"latencyMs": latency}}
            | [*_, {"metadata": {"metrics": {"latencyMs": latency}}}]
            | [*_, {"amazon-bedrock-invocationMetrics": {"invocationLatency": latency}}]
        ):
            return as_count(latency)
    return None
