"""Routes for graders."""

from collections import Counter
from dataclasses import replace
from datetime import datetime
from typing import Annotated, Any, Literal

from pydantic import BeforeValidator, Field, StrictFloat
from typing_extensions import TypedDict

from tuneloop.api.common import (
    Body,
    CanRead,
    CanWrite,
    Count,
    Deleted,
    Name,
    ResettingBody,
    Sentence,
    few_fields,
    new_router,
)
from tuneloop.api.datasets import PipelineName, SampleChoiceBody, pipeline_names
from tuneloop.api.samples.replies import Rating
from tuneloop.api.views import From, View, about, same
from tuneloop.evaluation.grader_rules import Pattern, Rule, by_kind
from tuneloop.evaluation.grading import MAX_NAMED, ScopedGrader, table
from tuneloop.pipelines import actions
from tuneloop.prompts.conversation import ToolCall
from tuneloop.samples import records
from tuneloop.samples.feedback import FeedbackStatus
from tuneloop.samples.filters import Tags
from tuneloop.scoring import grading, selection
from tuneloop.store.database import Connection
from tuneloop.store.named_records import Saved

router = new_router("/api/loop", "graders")

_DEFAULT_PREVIEWED, _MAX_PREVIEWED = 20, 200
_SHOWN_CHARACTERS = 2000
_NOT_APPLIED = "The rule does not apply to this question."
_MATCHED = "The pattern that the user's last message must match, in any case, for the rule to apply."

Weight = Annotated[StrictFloat, Field(gt=0, le=1000)]
CheckedRule = Annotated[Rule, BeforeValidator(lambda fields: by_kind(few_fields(fields)))]
GraderIds = Annotated[list[str], Field(max_length=MAX_NAMED, description="IDs or names. If absent, the sample's own.")]


class _GraderFields(ResettingBody):
    weight: Weight = 1
    when: Annotated[Pattern | None, Field(description=_MATCHED)] = None
    tags: Annotated[Tags, Field(description="While no pipeline names it, it grades only samples with one.")] = []


class GraderCreateBody(_GraderFields):
    name: Name
    rule: CheckedRule

    def read(self) -> ScopedGrader:
        grader = ScopedGrader(self.name, self.rule, self.weight, self.when, self.tags)
        grader.check()
        return grader


class GraderEditBody(_GraderFields):
    name: Name | None = None
    rule: CheckedRule | None = None
    expected_revision: Count | None = None


class GraderPreviewBody(GraderCreateBody):
    name: Name = "rule"
    samples: SampleChoiceBody = SampleChoiceBody()


class GradeBody(Body):
    grader_ids: GraderIds | None = None


_content = From[Saved[ScopedGrader]]().part(lambda saved: saved.content)


class Grader(View[Saved[ScopedGrader]]):
    """A weighted rule that calls no model."""

    id: str = same()
    name: str = _content(lambda g: g.name)
    rule: Rule = _content(lambda g: g.rule)
    weight: float = _content(lambda g: g.weight)
    when: str | None = _content(lambda g: g.when, "A pattern that the question must match for the rule to apply.")
    tags: list[str] = _content(lambda g: g.tags)
    revision: int = same()
    used_by: list[PipelineName]
    created_by: str = same()
    created_at: datetime = same()
    updated_at: datetime = same()


class GraderReply(TypedDict):
    grader: Grader


class GraderList(TypedDict):
    graders: list[Grader]


class PreviewedSample(TypedDict):
    trace_id: str
    question: str
    completion: str
    tool_calls: list[ToolCall] | None
    feedback: FeedbackStatus
    result: Literal["passed", "failed", "skipped"]
    reason: Sentence


class GraderPreview(TypedDict):
    passed: int
    failed: int
    skipped: int
    samples: list[PreviewedSample]


class Graded(TypedDict):
    graded: Annotated[bool, about("False where no grader applies. Nothing is written then.")]
    grade: Rating | None


@router.post("/graders")
def create_grader(ctx: CanWrite, body: GraderCreateBody) -> GraderReply:
    """Save a weighted rule as a grader."""
    grader = body.read()
    with ctx.db.writing() as conn:
        return {"grader": _grader(conn, table.create(conn, ctx.workspace_id, grader, ctx.caller.name))}


@router.get("/graders")
def list_graders(ctx: CanRead) -> GraderList:
    """List the graders."""
    with ctx.db.reading() as conn:
        return {"graders": [_grader(conn, saved) for saved in table.all(conn, ctx.workspace_id)]}


@router.post("/graders/preview")
def preview_grader(ctx: CanRead, body: GraderPreviewBody) -> GraderPreview:
    """Try a grader on real samples, without saving it."""
    grader, choice = body.read(), body.samples.read(_DEFAULT_PREVIEWED, _MAX_PREVIEWED)
    with ctx.db.reading() as conn:
        ids = selection.newest_ids(conn, ctx.workspace_id, choice, selection.HAS_ANSWER, selection.covered_by(grader))
        samples = records.by_ids(conn, ids)
    rows: list[PreviewedSample] = []
    for sample in map(samples.__getitem__, ids):
        found = grading.score([grader], sample, sample.given)
        rows.append(
            {
                "trace_id": sample.id,
                "question": sample.prompt.question[:_SHOWN_CHARACTERS],
                "completion": sample.answer.text[:_SHOWN_CHARACTERS],
                "tool_calls": sample.answer.tool_calls or None,
                "feedback": sample.feedback_status,
                "result": "skipped" if found is None else "passed" if found.passed else "failed",
                "reason": found.reason.removeprefix(f"{grader.name}: ") if found else _NOT_APPLIED,
            }
        )
    counted = Counter(row["result"] for row in rows)
    return {"passed": counted["passed"], "failed": counted["failed"], "skipped": counted["skipped"], "samples": rows}


@router.get("/graders/{grader_id}")
def get_grader(ctx: CanRead, grader_id: str) -> GraderReply:
    """Read a grader."""
    with ctx.db.reading() as conn:
        return {"grader": _grader(conn, table.get(conn, ctx.workspace_id, grader_id))}


@router.put("/graders/{grader_id}")
def edit_grader(ctx: CanWrite, grader_id: str, body: GraderEditBody) -> GraderReply:
    """Edit a grader: an absent field is kept."""
    given = {name: getattr(body, name) for name in body.model_fields_set - {"expected_revision"}}
    changes: dict[str, Any] = {name: value for name, value in given.items() if value is not None or name == "when"}
    with ctx.db.writing() as conn:
        saved = table.get(conn, ctx.workspace_id, grader_id)
        grader = replace(saved.content, **changes)
        grader.check()
        return {"grader": _grader(conn, table.edit(conn, saved, grader, body.expected_revision))}


@router.delete("/graders/{grader_id}")
def delete_grader(ctx: CanWrite, grader_id: str) -> Deleted:
    """Delete a grader that no pipeline names."""
    with ctx.db.writing() as conn:
        saved = table.get(conn, ctx.workspace_id, grader_id)
        actions.require_unused(conn, ctx.workspace_id, saved.id)
        table.delete(conn, saved)
    return {"deleted": True}


@router.post("/traces/{trace_id}/grade")
def grade_sample(ctx: CanWrite, trace_id: str, body: GradeBody | None = None) -> Graded:
    """Grade a sample's answer and its alternatives."""
    grades = grading.grade_sample(ctx.installation, ctx.workspace_id, trace_id, body.grader_ids if body else None)
    return {"graded": grades.own is not None, "grade": Rating(grades.own) if grades.own else None}


def _grader(conn: Connection, saved: Saved[ScopedGrader]) -> Grader:
    return Grader(saved, used_by=pipeline_names(actions.testing_with(conn, saved.workspace_id, saved.id)))
