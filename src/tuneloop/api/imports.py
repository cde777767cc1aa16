"""Routes for importing rows."""

from collections import Counter
from typing import Annotated, Any, Literal

from pydantic import Field, StrictBool, StringConstraints
from typing_extensions import TypedDict

from tuneloop.api import runbios
from tuneloop.api.common import Attributes, Body, CanWrite, Count, RouteContext, Sentence, SourceName, Texts, new_router
from tuneloop.api.views import From, View, about, same
from tuneloop.base.errors import Invalid, RequestError
from tuneloop.base.ids import new_id
from tuneloop.importing.importer import ImportResult, end, import_rows
from tuneloop.importing.open_imports import ImportPage
from tuneloop.pipelines import records, selection
from tuneloop.samples.capture import MAX_NAME_LENGTH
from tuneloop.samples.filters import Where

router = new_router("/api/loop", "import and export")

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


class RefusedRow(TypedDict):
    row: Annotated[int, about("Counted from row_offset plus 1.")]
    code: str
    sentence: Sentence


class RefusedGroup(TypedDict):
    code: str
    count: int
    sentence: Sentence
    rows: list[int]


def _refused_by_code(result: ImportResult) -> list[RefusedGroup]:
    groups: dict[str, RefusedGroup] = {}
    for row, error in result.refused:
        group = groups.setdefault(error.code, {"code": error.code, "count": 0, "sentence": error.message, "rows": []})
        group["count"] += 1
        group["rows"].append(row)
    return list(groups.values())


_result = From[ImportResult]()


class Imported(View[ImportResult], runbios.Imported):
    import_id: Annotated[str, about("Send the same rows under it again, and no copy is made.")]
    source: str
    imported: int = _result(lambda r: len(r.sample_ids))
    trace_ids: list[str] = _result(lambda r: r.sample_ids, "Of the new samples, in the order of the rows.")
    by_shape: dict[str, int] = _result(lambda r: r.by_shape)
    already_present: int = same()
    skipped: int = same("Rows of a log that are no calls to a chat model.")
    reviewed: int = same()
    verdicts_replaced: int = same()
    needs_review: int = same()
    needs_answer: int = same()
    columns_read: list[str] = same()
    columns_not_read: list[str] = same()
    columns_objecting: list[str] = same("Unread columns that kept a row from being marked good.")
    refused: int = _result(lambda r: len(r.refused))
    refused_why: dict[str, int] = _result(lambda r: Counter(error.code for _, error in r.refused))
    refused_reasons: list[RefusedGroup] = _result(_refused_by_code)
    refused_rows: list[RefusedRow] = _result(
        lambda r: [{"row": row, "code": error.code, "sentence": error.message} for row, error in r.refused]
    )
    notes: list[str] = _result(lambda r: list(r.notes()))


@router.post("/import")
def import_into_source(ctx: CanWrite, body: SourceRowsBody) -> Imported:
    """Import rows as samples of a source."""
    names = {name.strip().lower() for name in (body.source, *(body.labels or []))}
    with ctx.db.reading() as conn:
        selected = selection.of_pipelines_taking(conn, ctx.workspace_id, names)
    return _import(ctx, body, body.source, [], selected)


@router.post("/pipelines/{pipeline_id}/import")
def import_into_pipeline(ctx: CanWrite, pipeline_id: str, body: RowsBody) -> Imported:
    """Import rows as samples of a pipeline."""
    with ctx.db.reading() as conn:
        pipeline = records.get(conn, ctx.workspace_id, pipeline_id)
        selected = selection.where(conn, pipeline)
    return _import(ctx, body, body.source or pipeline.slug, [pipeline.slug], selected)


def _import(ctx: RouteContext, body: RowsBody, source: str, own_tags: list[str], selected: Where | None) -> Imported:
    if body.more_follows and not body.import_id:
        raise Invalid("more_follows needs an import_id. Choose one, and send it with every page.")
    if body.import_id and body.more_follows is False and not body.rows:
        end(ctx.installation, ctx.workspace_id, body.import_id)
        return Imported(ImportResult(), import_id=body.import_id, source=source)
    job = ImportPage(
        ctx.workspace_id,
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
        result = import_rows(ctx.installation, job)
    except RequestError as error:
        error.facts["import_id"] = job.import_id
        raise
    if body.more_follows is False:  # A sender that does not say so may have more to send.
        ctx.installation.import_ended.set()
    return Imported(result, import_id=job.import_id, source=source)
