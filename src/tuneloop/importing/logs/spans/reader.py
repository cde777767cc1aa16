"""Finds a span's convention, and reads its call."""

from collections.abc import Callable
from dataclasses import replace
from datetime import timedelta

from tuneloop.importing.dialects.replies import failed
from tuneloop.importing.logs.call import CallFacts, LoggedCall, NotACall
from tuneloop.importing.logs.spans import genai, names, openinference, openllmetry, tokens, vercel
from tuneloop.importing.logs.spans.span import Content, Json, Span, of_row
from tuneloop.providers.formats import broken_answers

# Begins the ID of a call whose span lacks the provider's.
SPAN_ID_PREFIX = "span-"

_READERS: dict[str, Callable[[Span], Content]] = {
    "opentelemetry": genai.read,
    "openllmetry": openllmetry.read,
    "openinference": openinference.read,
    "vercel_ai": vercel.read,
}
_ANSWERS = (
    "gen_ai.output.messages",
    "gen_ai.completion.0.role",
    "llm.output_messages.0.message.role",
    "ai.response.text",
    "ai.response.toolCalls",
)


def read(row: Json) -> LoggedCall | None:
    if (span := of_row(row)) is None:
        return None
    shape = _convention(span)
    if shape is None or span.is_outer:
        raise NotACall("The span is not a call to a chat model, or only wraps one.")
    if span.failed:
        raise failed()
    content = _READERS[shape](span)
    facts = _facts(span, content.facts)
    why_broken = _why_broken(span, content, facts) or (None if content.answer else "The answer is empty.")
    conversation_id = span.text(*names.CONVERSATION)
    return LoggedCall(shape, content.prompt, content.answer, facts, why_broken, conversation_id=conversation_id)


def has_answer(row: Json) -> bool:
    """Whether a row of `otlp.span_rows` is a model's own span, with its text."""
    attributes = row["attributes"]
    return not attributes.keys().isdisjoint(_ANSWERS) and _convention(Span(attributes)) is not None


def _convention(span: Span) -> str | None:
    """None unless it is a model's own span. It goes by the attributes, since packages change their convention."""
    operation, kind = span.text("gen_ai.operation.name"), span.text("openinference.span.kind")
    if operation_id := span.text("ai.operationId"):
        return "vercel_ai" if operation_id.endswith(vercel.OPERATIONS) else None
    if (operation and operation not in genai.OPERATIONS) or (kind and kind.upper() != "LLM"):
        return None
    if span.text("llm.request.type") not in (None, "chat", "completion"):
        return None
    if "gen_ai.input.messages" in span.attributes:
        return "opentelemetry"
    if "ai.prompt.messages" in span.attributes:
        return "vercel_ai"
    if kind or any(name.startswith("llm.input_messages.") for name in span.attributes):
        return "openinference"
    if any(name.startswith(("gen_ai.completion.0.", "gen_ai.prompt.0.")) for name in span.attributes):
        return "openllmetry"
    return "opentelemetry" if operation else "openllmetry" if span.text("llm.request.type") else None


def _facts(span: Span, known: CallFacts) -> CallFacts:
    version = known.model_version or span.text("gen_ai.response.model", "ai.response.model", "llm.model_name")
    took = (span.ended - span.began) / timedelta(milliseconds=1) if span.began and span.ended else -1
    return CallFacts(
        id=known.id or span.text("gen_ai.response.id", "ai.response.id") or (span.id and SPAN_ID_PREFIX + span.id),
        called_at=span.began,
        model=known.model or span.text("gen_ai.request.model", "ai.model.id") or version,
        model_version=version,
        usage=known.usage if known.usage.prompt_tokens is not None else tokens.read(span),
        latency_ms=round(took) if took >= 0 else None,
        job_name=span.text(*names.JOB),
    )


def _why_broken(span: Span, content: Content, facts: CallFacts) -> str | None:
    listed = span.attributes.get("gen_ai.response.finish_reasons")
    first = listed[0] if isinstance(listed, list) and listed else listed
    other = span.text("llm.finish_reason", "llm.response.finish_reason", "llm.response.stop_reason")
    reasons = [reason for reason in (*content.finish_reasons, first, other) if reason]
    limit = span.count("gen_ai.request.max_tokens")
    if not reasons and limit and facts.usage.completion_tokens == limit:
        reasons.append("length")
    prompt = content.prompt
    if span.text("gen_ai.output.type") == "json":  # Such a span leaves the schema out.
        prompt = replace(prompt, response_format={"type": "json_object"})
    return broken_answers.why_broken(prompt, content.answer, *({"finish_reason": reason} for reason in reasons))
