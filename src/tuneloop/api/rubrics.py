"""Routes for rubrics, which on the wire are judges."""

from dataclasses import replace
from datetime import datetime
from typing import Annotated, Any

from pydantic import Field, StringConstraints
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
    SourceName,
    new_router,
)
from tuneloop.api.datasets import PipelineName, pipeline_names
from tuneloop.api.views import From, View, about, same
from tuneloop.base.errors import Conflict
from tuneloop.evaluation import judge_agreement, rubrics
from tuneloop.evaluation.rubrics import DEFAULT, DEFAULT_ID, Dimension, table
from tuneloop.installation import Installation
from tuneloop.pipelines import actions, model_names
from tuneloop.store.database import Connection
from tuneloop.store.named_records import Saved

router = new_router("/api/loop/judges", "rubrics")


class DimensionBody(Body):
    key: Annotated[str, StringConstraints(strip_whitespace=True, to_lower=True, max_length=200)]
    description: Annotated[str, StringConstraints(strip_whitespace=True, min_length=1, max_length=1000)]


Instructions = Annotated[str, StringConstraints(strip_whitespace=True, max_length=rubrics.MAX_INSTRUCTIONS_LENGTH)]
Dimensions = Annotated[list[DimensionBody], Field(min_length=1, max_length=rubrics.MAX_DIMENSIONS)]


class _RubricFields(ResettingBody):
    instructions: Instructions = ""
    model: Annotated[SourceName | None, Field(description="If null, the judge.model of the settings.")] = None

    def applied_to(self, installation: Installation, workspace_id: str, present: rubrics.Rubric) -> rubrics.Rubric:
        """The rubric with this body's changes, checked."""
        given: dict[str, Any] = {name: getattr(self, name) for name in self.model_fields_set - {"expected_revision"}}
        changes = {name: value for name, value in given.items() if value is not None or name == "model"}
        if "dimensions" in changes:
            changes["dimensions"] = [Dimension(item.key, item.description) for item in changes["dimensions"]]
        rubric = replace(present, **changes)
        rubric.check()
        if self.model:
            model_names.resolve(installation, workspace_id, self.model)
        return rubric


class RubricCreateBody(_RubricFields):
    name: Name
    dimensions: Dimensions


class RubricEditBody(_RubricFields):
    name: Name | None = None
    dimensions: Dimensions | None = None
    expected_revision: Count | None = None


class FrozenRubric(View[rubrics.Rubric]):
    name: str = same()
    instructions: str = same()
    dimensions: list[Dimension] = same()
    model: str | None = same()


class Rubric(FrozenRubric):
    """Instructions and dimensions for the LLM judge. The stock one has the ID `default`."""

    id: str
    model_used: Annotated[str | None, about("Its own model, or else that of the settings.")]
    revision: int = 1
    used_by: list[PipelineName]
    created_by: str | None = None
    created_at: datetime | None = None
    updated_at: datetime | None = None


class RubricReply(TypedDict):
    judge: Rubric


class RubricList(TypedDict):
    judges: list[Rubric]


_agreement = From[judge_agreement.Agreement]()
_interval = _agreement.optional(lambda a: a.interval)


class AgreementFigures(View[judge_agreement.Agreement]):
    """With too few pairs the figures are null."""

    pairs: int = same()
    enough_pairs: bool = _agreement(lambda a: a.enough)
    min_pairs: int = judge_agreement.MIN_PAIRS
    agreement: float | None = _agreement(lambda a: a.share)
    agreement_low: float | None = _interval(lambda ends: ends[0], "The lower end of a 95% interval.")
    agreement_high: float | None = _interval(lambda ends: ends[1])
    kappa: float | None = same("Cohen's: 0 is what chance would give.")
    both_passed: int = same()
    both_failed: int = same()
    only_judge_passed: int = same()
    only_person_passed: int = same()
    summary: Sentence = _agreement(lambda a: a.sentence)


class Agreement(AgreementFigures):
    """Of the rubric's model, or of outside programs where it has none."""

    outside: Annotated[AgreementFigures | None, about("Of outside programs, where it has a model too.")]


@router.post("")
def create_rubric(ctx: CanWrite, body: RubricCreateBody) -> RubricReply:
    """Save instructions and dimensions for the LLM judge."""
    rubric = body.applied_to(ctx.installation, ctx.workspace_id, DEFAULT)
    with ctx.db.writing() as conn:
        return {"judge": _rubric(ctx.installation, conn, table.create(conn, ctx.workspace_id, rubric, ctx.caller.name))}


@router.get("")
def list_rubrics(ctx: CanRead) -> RubricList:
    """List the rubrics, the stock one first."""
    with ctx.db.reading() as conn:
        own = [_rubric(ctx.installation, conn, saved) for saved in table.all(conn, ctx.workspace_id)]
        return {"judges": [_stock_rubric(ctx.installation, conn, ctx.workspace_id), *own]}


@router.get("/{judge_id}")
def get_rubric(ctx: CanRead, judge_id: str) -> RubricReply:
    """Read a rubric."""
    with ctx.db.reading() as conn:
        if rubrics.names_default(judge_id):
            return {"judge": _stock_rubric(ctx.installation, conn, ctx.workspace_id)}
        return {"judge": _rubric(ctx.installation, conn, table.get(conn, ctx.workspace_id, judge_id))}


@router.put("/{judge_id}")
def edit_rubric(ctx: CanWrite, judge_id: str, body: RubricEditBody) -> RubricReply:
    """Edit a rubric: an absent field is kept."""
    with ctx.db.reading() as conn:
        saved = _editable(conn, ctx.workspace_id, judge_id)
    # Finding a model may ask the hub, so it is done outside the write.
    rubric = body.applied_to(ctx.installation, ctx.workspace_id, saved.content)
    with ctx.db.writing() as conn:
        if actions.testing_with(conn, ctx.workspace_id, saved.id):
            rubrics.require_model(rubric, ctx.installation.settings)
        expected = saved.revision if body.expected_revision is None else body.expected_revision
        edited = table.edit(conn, table.get(conn, ctx.workspace_id, saved.id), rubric, expected)
        return {"judge": _rubric(ctx.installation, conn, edited)}


@router.delete("/{judge_id}")
def delete_rubric(ctx: CanWrite, judge_id: str) -> Deleted:
    """Delete a rubric that no pipeline names."""
    with ctx.db.writing() as conn:
        saved = _editable(conn, ctx.workspace_id, judge_id)
        actions.require_unused(conn, ctx.workspace_id, saved.id)
        table.delete(conn, saved)
    return {"deleted": True}


@router.get("/{judge_id}/agreement")
def get_agreement(ctx: CanRead, judge_id: str) -> Agreement:
    """Measure how often a rubric's judge agrees with people."""
    with ctx.db.reading() as conn:
        _, rubric = rubrics.find(conn, ctx.workspace_id, judge_id)
        rubric = rubric.pinned(ctx.installation.settings)
        found, outside = (judge_agreement.measure(conn, ctx.workspace_id, judge) for judge in (rubric, rubric.unpinned))
    if not rubric.model or not outside.pairs:
        return Agreement(found, outside=None)
    summary = f"{found.sentence} That is {rubric.model}. Counted apart, for outside programs: {outside.sentence}"
    return Agreement(found, summary=summary, outside=AgreementFigures(outside))


def _editable(conn: Connection, workspace_id: str, judge_id: str) -> Saved[rubrics.Rubric]:
    if rubrics.names_default(judge_id):
        raise Conflict("The stock rubric cannot be changed. Create one of your own.")
    return table.get(conn, workspace_id, judge_id)


def _rubric(installation: Installation, conn: Connection, saved: Saved[rubrics.Rubric]) -> Rubric:
    return Rubric(
        saved.content,
        id=saved.id,
        model_used=saved.content.pinned(installation.settings).model,
        revision=saved.revision,
        used_by=pipeline_names(actions.testing_with(conn, saved.workspace_id, saved.id)),
        created_by=saved.created_by,
        created_at=saved.created_at,
        updated_at=saved.updated_at,
    )


def _stock_rubric(installation: Installation, conn: Connection, workspace_id: str) -> Rubric:
    users = pipeline_names(actions.testing_with(conn, workspace_id, DEFAULT_ID))
    return Rubric(DEFAULT, id=DEFAULT_ID, model_used=installation.settings.judge.model, used_by=users)
