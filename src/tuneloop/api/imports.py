"""Routes for importing rows."""

from collections import defaultdict
from typing import Annotated, Any, Literal

from fastapi import APIRouter
from pydantic import Field, StrictBool, StringConstraints

from tuneloop.api.common import Attributes, Body, Count, CurrentInstallation, Json, SourceName, Texts, Writer
from tuneloop.base.errors import Invalid, RequestError
from tuneloop.base.ids import new_id
from tuneloop.importing.importer import ImportResult, end, import_rows
from tuneloop.importing.open_imports import ImportPage
from tuneloop.installation import Installation
from tuneloop.pipelines import records, selection
from tuneloop.samples.capture import MAX_NAME_LENGTH
from tuneloop.samples.filters import Where

router = APIRouter(prefix="/api/loop", tags=["import and export"])

Token = Annotated[str, StringConstraints(min_length=1, max_length=MAX_NAME_LENGTH)]

_MORE_FOLLOWS = (
    "True on every page of an import but the last, with one import_id. No training starts on part of an import. "
    "False with no rows only ends it."
)


class RowsBody(Body):
    rows: list[Any]
    source: SourceName | None = None
    model: Token | None = None
    labels: Texts | None = None
    attributes: Attributes | None = None
    import_id: Token | None = None
    row_offset: Count | None = None
    row_ids: Annotated[list[Token], Field(fail_fast=True)] | None = None
    default_feedback: Literal["good"] | None = None
    more_follows: Annotated[StrictBool | None, Field(description=_MORE_FOLLOWS)] = None


class SourceRowsBody(RowsBody):
    source: SourceName


@router.post("/import")
def import_into_source(installation: CurrentInstallation, caller: Writer, body: SourceRowsBody) -> Json:
    names = {name.strip().lower() for name in (body.source, *(body.labels or []))}
    with installation.db.reading() as conn:
        selected = selection.of_pipelines_taking(conn, caller.workspace_id, names)
    return _import(installation, caller.workspace_id, body, body.source, [], selected)


@router.post("/pipelines/{pipeline_id}/import")
def import_into_pipeline(installation: CurrentInstallation, caller: Writer, pipeline_id: str, body: RowsBody) -> Json:
    with installation.db.reading() as conn:
        pipeline = records.get(conn, caller.workspace_id, pipeline_id)
        selected = selection.where(conn, pipeline)
    return _import(installation, caller.workspace_id, body, body.source or pipeline.slug, [pipeline.slug], selected)


def _import(
    installation: Installation,
    workspace_id: str,
    body: RowsBody,
    source: str,
    own_tags: list[str],
    selected: Where | None,
) -> Json:
    if body.more_follows and not body.import_id:
        raise Invalid("more_follows needs an import_id. Choose one, and send it with every page.")
    if body.import_id and body.more_follows is False and not body.rows:
        end(installation, workspace_id, body.import_id)
        return {"import_id": body.import_id, "source": source} | _reply(ImportResult())
    job = ImportPage(
        workspace_id,
        source,
        body.rows,
        import_id=body.import_id or new_id("imp"),
        row_offset=body.row_offset or 0,
        row_ids=body.row_ids,
        model=body.model,
        tags=[*own_tags, *(body.labels or [])],
        attributes=body.attributes or {},
        good_by_default=body.default_feedback == "good",
        more_follows=bool(body.more_follows),
        selected=selected,
    )
    try:
        result = import_rows(installation, job)
    except RequestError as refusal:
        refusal.facts["import_id"] = job.import_id
        raise
    if body.more_follows is False:  # A sender that does not say so may have more to send.
        installation.import_ended.set()
    return {"import_id": job.import_id, "source": source} | _reply(result)


def _reply(result: ImportResult) -> Json:
    by_code = defaultdict(list)
    for row, refusal in result.refused.items():
        by_code[refusal.code].append(row)
    return {
        "imported": len(result.sample_ids),
        "trace_ids": result.sample_ids,
        "by_shape": result.by_shape,
        "already_present": result.already_present,
        "reviewed": result.reviewed,
        "verdicts_replaced": result.verdicts_replaced,
        "needs_review": result.needs_review,
        "needs_answer": result.needs_answer,
        "columns_read": result.columns_read,
        "columns_not_read": result.columns_not_read,
        "columns_objecting": result.columns_objecting,
        "refused": len(result.refused),
        "refused_why": {code: len(rows) for code, rows in by_code.items()},
        "refused_reasons": [
            {"code": code, "count": len(rows), "sentence": result.refused[rows[0]].message, "rows": rows}
            for code, rows in by_code.items()
        ],
        "refused_rows": [
            {"row": row, "code": why.code, "sentence": why.message} for row, why in result.refused.items()
        ],
        # A call is one transaction, so nothing that was read can be left unsaved.
        "not_saved": 0,
        "not_saved_rows": [],
        "verdicts_not_saved": 0,
        "verdicts_not_saved_rows": [],
        "notes": list(result.notes()),
    }
