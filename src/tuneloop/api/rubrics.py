"""Routes for rubrics, which on the wire are judges."""

from dataclasses import asdict, replace
from typing import Annotated, Any

from fastapi import APIRouter
from pydantic import Field, StringConstraints

from tuneloop.api.common import Body, Count, CurrentInstallation, Json, Name, Reader, ResettingBody, SourceName, Writer
from tuneloop.api.datasets import named
from tuneloop.api.graders import saved_fields
from tuneloop.base.errors import Conflict
from tuneloop.evaluation import judge_agreement, rubrics
from tuneloop.evaluation.rubrics import DEFAULT, DEFAULT_ID, Dimension, Rubric, shelf
from tuneloop.installation import Installation
from tuneloop.pipelines import actions, model_names
from tuneloop.store.database import Connection
from tuneloop.store.named_records import Saved
from tuneloop.store.queries import to_json

router = APIRouter(prefix="/api/loop/judges", tags=["rubrics"])


class DimensionBody(Body):
    key: Annotated[str, StringConstraints(strip_whitespace=True, to_lower=True, max_length=200)]
    description: Annotated[str, StringConstraints(strip_whitespace=True, min_length=1, max_length=1000)]


Instructions = Annotated[str, StringConstraints(strip_whitespace=True, max_length=rubrics.MAX_INSTRUCTIONS_LENGTH)]
Dimensions = Annotated[list[DimensionBody], Field(min_length=1, max_length=rubrics.MAX_DIMENSIONS)]


class _Fields(ResettingBody):
    instructions: Instructions = ""
    model: Annotated[SourceName | None, Field(description="If null, the judge.model of the settings.")] = None

    def over(self, installation: Installation, workspace_id: str, present: Rubric) -> Rubric:
        given: dict[str, Any] = {name: getattr(self, name) for name in self.model_fields_set - {"expected_revision"}}
        changes = {name: value for name, value in given.items() if value is not None or name == "model"}
        if "dimensions" in changes:
            changes["dimensions"] = [Dimension(one.key, one.description) for one in changes["dimensions"]]
        rubric = replace(present, **changes)
        rubric.check()
        if self.model:
            model_names.resolve(installation, workspace_id, self.model)
        return rubric


class CreateBody(_Fields):
    name: Name
    dimensions: Dimensions


class EditBody(_Fields):
    name: Name | None = None
    dimensions: Dimensions | None = None
    expected_revision: Count | None = None


@router.post("")
def create_rubric(installation: CurrentInstallation, caller: Writer, body: CreateBody) -> Json:
    rubric = body.over(installation, caller.workspace_id, DEFAULT)
    with installation.db.writing() as conn:
        return {"judge": _rubric(installation, conn, shelf.create(conn, caller.workspace_id, rubric, caller.name))}


@router.get("")
def list_rubrics(installation: CurrentInstallation, caller: Reader) -> Json:
    with installation.db.reading() as conn:
        own = [_rubric(installation, conn, saved) for saved in shelf.all(conn, caller.workspace_id)]
        return {"judges": [_default(installation, conn, caller.workspace_id), *own]}


@router.get("/{judge_id}")
def get_rubric(installation: CurrentInstallation, caller: Reader, judge_id: str) -> Json:
    with installation.db.reading() as conn:
        if rubrics.names_default(judge_id):
            return {"judge": _default(installation, conn, caller.workspace_id)}
        return {"judge": _rubric(installation, conn, shelf.get(conn, caller.workspace_id, judge_id))}


@router.put("/{judge_id}")
def edit_rubric(installation: CurrentInstallation, caller: Writer, judge_id: str, body: EditBody) -> Json:
    with installation.db.reading() as conn:
        saved = _own(conn, caller.workspace_id, judge_id)
    # Finding a model may ask the hub, so it is done outside the write.
    rubric = body.over(installation, caller.workspace_id, saved.content)
    with installation.db.writing() as conn:
        if actions.testing_with(conn, caller.workspace_id, saved.id):
            rubrics.require_model(rubric, installation.settings)
        expected = saved.revision if body.expected_revision is None else body.expected_revision
        edited = shelf.edit(conn, shelf.get(conn, caller.workspace_id, saved.id), rubric, expected)
        return {"judge": _rubric(installation, conn, edited)}


@router.delete("/{judge_id}")
def delete_rubric(installation: CurrentInstallation, caller: Writer, judge_id: str) -> Json:
    with installation.db.writing() as conn:
        saved = _own(conn, caller.workspace_id, judge_id)
        actions.require_unused(conn, caller.workspace_id, saved.id)
        shelf.delete(conn, saved)
    return {"deleted": True}


@router.get("/{judge_id}/agreement")
def get_agreement(installation: CurrentInstallation, caller: Reader, judge_id: str) -> Json:
    with installation.db.reading() as conn:
        _, rubric = rubrics.find(conn, caller.workspace_id, judge_id)
        rubric = rubric.pinned(installation.settings)
        found, outside = (judge_agreement.measure(conn, caller.workspace_id, one) for one in (rubric, rubric.unpinned))
    if not rubric.model or not outside.pairs:
        return _agreement(found) | {"outside": None}
    summary = f"{found.sentence} That is {rubric.model}. Counted apart, for outside programs: {outside.sentence}"
    return _agreement(found) | {"summary": summary, "outside": _agreement(outside)}


def _agreement(found: judge_agreement.Agreement) -> Json:
    low, high = found.interval or (None, None)
    return {
        **asdict(found),
        "pairs": found.pairs,
        "enough_pairs": found.enough,
        "min_pairs": judge_agreement.MIN_PAIRS,
        "agreement": found.share,
        "agreement_low": low,
        "agreement_high": high,
        "kappa": found.kappa,
        "summary": found.sentence,
    }


def _own(conn: Connection, workspace_id: str, judge_id: str) -> Saved[Rubric]:
    if rubrics.names_default(judge_id):
        raise Conflict("The stock rubric cannot be changed. Create one of your own.")
    return shelf.get(conn, workspace_id, judge_id)


def _rubric(installation: Installation, conn: Connection, saved: Saved[Rubric]) -> Json:
    return saved_fields(conn, saved) | {"model_used": saved.content.pinned(installation.settings).model}


def _default(installation: Installation, conn: Connection, workspace_id: str) -> Json:
    users = named(actions.testing_with(conn, workspace_id, DEFAULT_ID))
    never_saved = dict.fromkeys(("created_by", "created_at", "updated_at"))
    fixed = {"id": DEFAULT_ID, "revision": 1, "used_by": users, "model_used": installation.settings.judge.model}
    return {**to_json(DEFAULT), **fixed, **never_saved}
