"""Routes for graders."""

from dataclasses import replace
from typing import Annotated, Any

from fastapi import APIRouter
from pydantic import BeforeValidator, Field, StrictFloat

from tuneloop.api import sample_views
from tuneloop.api.choices import SampleChoice
from tuneloop.api.common import Body, Count, CurrentInstallation, Json, Name, Reader, ResettingBody, Writer, few_fields
from tuneloop.api.datasets import named
from tuneloop.evaluation.grader_rules import Pattern, Rule, by_kind
from tuneloop.evaluation.grading import MAX_NAMED, ScopedGrader, shelf
from tuneloop.pipelines import actions
from tuneloop.samples import records
from tuneloop.samples.filters import Tags
from tuneloop.scoring import grading, selection
from tuneloop.store.database import Connection
from tuneloop.store.named_records import Saved
from tuneloop.store.queries import to_json

router = APIRouter(prefix="/api/loop", tags=["graders"])

_PREVIEWED, _MOST_PREVIEWED = 20, 200
_SHOWN_CHARACTERS = 2000
_NOT_APPLIED = "The rule does not apply to this question."
_MATCHED = "The pattern that the user's last message must match, in any case, for the rule to apply."

Weight = Annotated[StrictFloat, Field(gt=0, le=1000)]
CheckedRule = Annotated[Rule, BeforeValidator(lambda fields: by_kind(few_fields(fields)))]
GraderIds = Annotated[list[str], Field(max_length=MAX_NAMED, description="IDs or names. If absent, the sample's own.")]


class _Fields(ResettingBody):
    weight: Weight = 1
    when: Annotated[Pattern | None, Field(description=_MATCHED)] = None
    tags: Annotated[Tags, Field(description="While no pipeline names it, it grades only samples with one.")] = []


class CreateBody(_Fields):
    name: Name
    rule: CheckedRule

    def read(self) -> ScopedGrader:
        grader = ScopedGrader(self.name, self.rule, self.weight, self.when, self.tags)
        grader.check()
        return grader


class EditBody(_Fields):
    name: Name | None = None
    rule: CheckedRule | None = None
    expected_revision: Count | None = None


class PreviewBody(CreateBody):
    name: Name = "rule"
    samples: SampleChoice = SampleChoice()


class GradeBody(Body):
    grader_ids: GraderIds | None = None


@router.post("/graders")
def create_grader(installation: CurrentInstallation, caller: Writer, body: CreateBody) -> Json:
    grader = body.read()
    with installation.db.writing() as conn:
        return {"grader": saved_fields(conn, shelf.create(conn, caller.workspace_id, grader, caller.name))}


@router.get("/graders")
def list_graders(installation: CurrentInstallation, caller: Reader) -> Json:
    with installation.db.reading() as conn:
        return {"graders": [saved_fields(conn, saved) for saved in shelf.all(conn, caller.workspace_id)]}


@router.post("/graders/preview")
def preview_grader(installation: CurrentInstallation, caller: Reader, body: PreviewBody) -> Json:
    grader, choice = body.read(), body.samples.read(_PREVIEWED, _MOST_PREVIEWED)
    with installation.db.reading() as conn:
        ids = selection.newest_ids(
            conn, caller.workspace_id, choice, selection.HAS_ANSWER, selection.covered_by(grader)
        )
        samples = records.by_ids(conn, ids)
    rows = []
    for sample in map(samples.__getitem__, ids):
        found = grading.score([grader], sample, sample.given)
        rows.append(
            {
                "trace_id": sample.id,
                "question": sample.prompt.question[:_SHOWN_CHARACTERS],
                "completion": sample.answer.text[:_SHOWN_CHARACTERS],
                "tool_calls": sample.answer.tool_calls or None,
                "feedback": sample.standing,
                "result": "skipped" if found is None else "passed" if found.passed else "failed",
                "reason": found.reason.removeprefix(f"{grader.name}: ") if found else _NOT_APPLIED,
            }
        )
    counted = {word: sum(row["result"] == word for row in rows) for word in ("passed", "failed", "skipped")}
    return counted | {"samples": rows}


@router.get("/graders/{grader_id}")
def get_grader(installation: CurrentInstallation, caller: Reader, grader_id: str) -> Json:
    with installation.db.reading() as conn:
        return {"grader": saved_fields(conn, shelf.get(conn, caller.workspace_id, grader_id))}


@router.put("/graders/{grader_id}")
def edit_grader(installation: CurrentInstallation, caller: Writer, grader_id: str, body: EditBody) -> Json:
    given = {name: getattr(body, name) for name in body.model_fields_set - {"expected_revision"}}
    changes: dict[str, Any] = {name: value for name, value in given.items() if value is not None or name == "when"}
    with installation.db.writing() as conn:
        saved = shelf.get(conn, caller.workspace_id, grader_id)
        grader = replace(saved.content, **changes)
        grader.check()
        return {"grader": saved_fields(conn, shelf.edit(conn, saved, grader, body.expected_revision))}


@router.delete("/graders/{grader_id}")
def delete_grader(installation: CurrentInstallation, caller: Writer, grader_id: str) -> Json:
    with installation.db.writing() as conn:
        saved = shelf.get(conn, caller.workspace_id, grader_id)
        actions.require_unused(conn, caller.workspace_id, saved.id)
        shelf.delete(conn, saved)
    return {"deleted": True}


@router.post("/traces/{trace_id}/grade")
def grade_sample(
    installation: CurrentInstallation, caller: Writer, trace_id: str, body: GradeBody | None = None
) -> Json:
    grades = grading.grade_sample(installation, caller.workspace_id, trace_id, body.grader_ids if body else None)
    return {"graded": grades.own is not None, "grade": sample_views.rating(grades.own)}


def saved_fields(conn: Connection, saved: Saved[Any]) -> Json:
    return {
        "id": saved.id,
        **to_json(saved.content),
        "revision": saved.revision,
        "used_by": named(actions.testing_with(conn, saved.workspace_id, saved.id)),
        "created_by": saved.created_by,
        "created_at": saved.created_at,
        "updated_at": saved.updated_at,
    }
