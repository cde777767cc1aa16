"""Samples as they go on the wire, where a sample is a trace, feedback is a signal and a tag is a label."""

from collections.abc import Mapping

from tuneloop.api.common import Json
from tuneloop.samples.alternatives import Alternative, Rating
from tuneloop.samples.feedback import Feedback, Verdict
from tuneloop.samples.filters import PICK_SCORE
from tuneloop.samples.missed_calls import DAYS, Missed
from tuneloop.samples.records import Sample
from tuneloop.samples.scores import passes
from tuneloop.samples.tags import Tag
from tuneloop.trainings.sample_states import SampleState

WIRE_VERDICTS: dict[Verdict, str] = {"good": "accepted", "bad": "rejected", "corrected": "edited", "gold": "gold"}


def trace(sample: Sample) -> Json:
    prompt, judgement = sample.prompt, sample.judgement
    return {
        "id": sample.id,
        "workspace_id": sample.workspace_id,
        "deployment_id": sample.source,
        "origin": sample.origin,
        "model": sample.model,
        "model_version": sample.model_version,
        "route": sample.route,
        "conversation_id": sample.conversation_id,
        "request_id": sample.request_id,
        "messages": prompt.messages,
        "tools": prompt.tools,
        "tool_choice": prompt.tool_choice,
        "response_format": prompt.response_format,
        "completion": sample.answer.text,
        "tool_calls": sample.answer.tool_calls or None,
        "prompt_tokens": sample.prompt_tokens,
        "completion_tokens": sample.completion_tokens,
        "latency_ms": sample.latency_ms,
        "metadata": sample.metadata,
        "redaction_report": sample.all_redactions,
        "feedback": sample.standing,
        "signals": signals(sample),
        "labels": labels(sample.tags),
        "judge": judgement and {"score": judgement.score, "picked": judgement.score >= PICK_SCORE},
        "grade": rating(sample.grade),
        "candidates": [alternative(one) for one in sample.alternatives],
        "created_at": sample.created_at,
    }


def signals(sample: Sample) -> list[Json]:
    given = [signal(one) for one in sample.all_feedback]
    if judgement := sample.judgement:
        scored = {"id": f"{sample.id}-score", "trace_id": sample.id, "source": "judge", "verdict": "scored"}
        scored_at = {"created_at": sample.judged_at, "metadata": {"scores": judgement.dimensions}}
        picked = judgement.score >= PICK_SCORE
        given.insert(0, {**scored, **scored_at, "score": judgement.score, "picked": picked, "reason": judgement.reason})
    return given


def signal(feedback: Feedback) -> Json:
    correction = feedback.correction
    return {
        "id": feedback.id,
        "trace_id": feedback.sample_id,
        "verdict": WIRE_VERDICTS[feedback.verdict],
        "source": "human",
        "imported": feedback.imported,
        "outranked": feedback.outranked,
        "correction": correction.text if correction else None,
        "correction_tool_calls": correction.tool_calls or None if correction else None,
        "reason": feedback.reason,
        "author": feedback.author,
        "metadata": feedback.metadata,
        "redaction_report": feedback.redactions,
        "created_at": feedback.created_at,
    }


def rating(found: Rating | None) -> Json | None:
    if found is None:
        return None
    said = {"source": "human" if found.by == "person" else found.by, "reason": found.reason}
    return {"score": found.score, "passed": passes(found.score), **said, "dimensions": found.dimensions}


def alternative(one: Alternative) -> Json:
    return {
        "id": one.id,
        "trace_id": one.sample_id,
        "completion": one.answer.text,
        "tool_calls": one.answer.tool_calls or None,
        "model": one.model,
        "origin": "generated" if one.generated else "posted",
        "rating": rating(one.rating),
        "created_at": one.created_at,
    }


def labels(tags: list[Tag]) -> list[Json]:
    return [{"key": tag.key, "label": tag.value, "parent": tag.parent} for tag in tags]


def state(found: SampleState) -> Json:
    return {
        "state": found.state,
        "attempt_no": found.training_number,
        "version_no": found.version,
        "reason": found.reason,
    }


def by_wire_verdict(counts: Mapping[str, int]) -> dict[str, int]:
    return {wire: counts[verdict] for verdict, wire in WIRE_VERDICTS.items() if verdict in counts}


def not_recorded(misses: list[Missed]) -> Json:
    rows = [{"tag": one.slug, "reason": one.reason, "calls": one.calls, "last_at": one.last_at} for one in misses]
    return {"days": DAYS, "not_recorded": rows}
