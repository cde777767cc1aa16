"""Routes for a sample's alternatives, which on the wire are candidates."""

from typing import Annotated, Any

from pydantic import Field, StrictFloat
from typing_extensions import TypedDict

from tuneloop.api.common import CanRead, CanWrite, Deleted, Reason, SourceName, new_router
from tuneloop.api.samples.replies import Alternative
from tuneloop.base.errors import Invalid
from tuneloop.evaluation.judges.interface import Score
from tuneloop.prompts import conversation
from tuneloop.samples import alternatives, pairs, records
from tuneloop.samples.records import Sample
from tuneloop.scoring import grading

router = new_router("/api/loop/traces/{trace_id}/candidates", "alternatives")

UnitScore = Annotated[StrictFloat, Field(ge=0, le=1)]


class AlternativeBody(Reason):
    completion: str | None = None
    tool_calls: list[Any] | None = None
    model: SourceName | None = None
    score: Annotated[
        UnitScore | None, Field(description="Yours, which outranks any other. If absent, the graders'.")
    ] = None


class ScoreBody(Reason):
    score: UnitScore


class AlternativeReply(TypedDict):
    candidate: Alternative


class Pair(TypedDict):
    """What dpo would learn. Each side is `answer`, `correction` or an alternative's ID."""

    chosen: str
    rejected: str


class AlternativeList(TypedDict):
    candidates: list[Alternative]
    pair: Pair | None


@router.post("")
def add_alternative(ctx: CanWrite, trace_id: str, body: AlternativeBody) -> AlternativeReply:
    """Post another answer to a sample's question."""
    if body.reason and body.score is None:
        raise Invalid("reason explains a score. Send score too, from 0 to 1.")
    answer = conversation.read_answer({"content": body.completion, "tool_calls": body.tool_calls})
    given = None if body.score is None else Score(body.score, body.reason or "")
    added = grading.post_alternative(ctx.installation, ctx.workspace_id, trace_id, answer, body.model, given)
    return {"candidate": Alternative(added)}


@router.get("")
def list_alternatives(ctx: CanRead, trace_id: str) -> AlternativeList:
    """List a sample's alternatives and its pair."""
    with ctx.db.reading() as conn:
        sample = records.get(conn, ctx.workspace_id, trace_id)
        pair = pairs.of_samples(conn, [trace_id])[trace_id]
    return {
        "candidates": [Alternative(alternative) for alternative in sample.alternatives],
        "pair": {"chosen": _name_of(sample, pair.chosen), "rejected": _name_of(sample, pair.rejected)}
        if pair
        else None,
    }


@router.put("/{candidate_id}")
def score_alternative(ctx: CanWrite, trace_id: str, candidate_id: str, body: ScoreBody) -> AlternativeReply:
    """Give an alternative your own score."""
    given = Score(body.score, body.reason or "")
    scored = grading.score_alternative(ctx.installation, ctx.workspace_id, trace_id, candidate_id, given)
    return {"candidate": Alternative(scored)}


@router.delete("/{candidate_id}")
def delete_alternative(ctx: CanWrite, trace_id: str, candidate_id: str) -> Deleted:
    """Delete an alternative."""
    with ctx.db.writing() as conn:
        alternatives.delete(conn, records.get(conn, ctx.workspace_id, trace_id).id, candidate_id)
    return {"deleted": True}


def _name_of(sample: Sample, key: str) -> str:
    """What the wire calls the answer with this hash: `answer`, `correction` or an alternative's ID."""
    names: dict[str | None, str] = {other.key: other.id for other in sample.alternatives}
    return (names | {sample.answer_key: "correction"} | {sample.given_key: "answer"})[key]
