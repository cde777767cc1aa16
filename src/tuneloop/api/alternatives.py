"""Routes for a sample's alternatives, which on the wire are candidates."""

from typing import Annotated, Any

from fastapi import APIRouter
from pydantic import Field, StrictFloat

from tuneloop.api import sample_views
from tuneloop.api.common import CurrentInstallation, Json, Reader, Reason, SourceName, Writer
from tuneloop.base.errors import Invalid
from tuneloop.evaluation.judges.interface import Score
from tuneloop.prompts import conversation
from tuneloop.samples import alternatives, pairs, records
from tuneloop.samples.records import Sample
from tuneloop.scoring import grading

router = APIRouter(prefix="/api/loop/traces/{trace_id}/candidates", tags=["alternatives"])

Mark = Annotated[StrictFloat, Field(ge=0, le=1)]


class AlternativeBody(Reason):
    completion: str | None = None
    tool_calls: list[Any] | None = None
    model: SourceName | None = None
    score: Annotated[Mark | None, Field(description="Yours, which outranks any other. If absent, the graders'.")] = None


class ScoreBody(Reason):
    score: Mark


@router.post("")
def add_alternative(installation: CurrentInstallation, caller: Writer, trace_id: str, body: AlternativeBody) -> Json:
    if body.reason and body.score is None:
        raise Invalid("reason explains a score. Send score too, from 0 to 1.")
    answer = conversation.read_answer({"content": body.completion, "tool_calls": body.tool_calls})
    given = None if body.score is None else Score(body.score, body.reason or "")
    added = grading.post_alternative(installation, caller.workspace_id, trace_id, answer, body.model, given)
    return {"candidate": sample_views.alternative(added)}


@router.get("")
def list_alternatives(installation: CurrentInstallation, caller: Reader, trace_id: str) -> Json:
    with installation.db.reading() as conn:
        sample = records.get(conn, caller.workspace_id, trace_id)
        pair = pairs.of_samples(conn, [trace_id])[trace_id]
    return {
        "candidates": [sample_views.alternative(one) for one in sample.alternatives],
        "pair": pair and {side: _name_of(sample, key) for side, key in pair._asdict().items()},
    }


@router.put("/{candidate_id}")
def score_alternative(
    installation: CurrentInstallation, caller: Writer, trace_id: str, candidate_id: str, body: ScoreBody
) -> Json:
    given = Score(body.score, body.reason or "")
    scored = grading.score_alternative(installation, caller.workspace_id, trace_id, candidate_id, given)
    return {"candidate": sample_views.alternative(scored)}


@router.delete("/{candidate_id}")
def delete_alternative(installation: CurrentInstallation, caller: Writer, trace_id: str, candidate_id: str) -> Json:
    with installation.db.writing() as conn:
        alternatives.delete(conn, records.get(conn, caller.workspace_id, trace_id).id, candidate_id)
    return {"deleted": True}


def _name_of(sample: Sample, key: str) -> str:
    names: dict[str | None, str] = {one.key: one.id for one in sample.alternatives}
    return (names | {sample.answer_key: "correction"} | {sample.given_key: "answer"})[key]
