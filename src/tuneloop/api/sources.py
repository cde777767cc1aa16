"""Routes for sources, which the wire calls configs."""

from datetime import datetime
from typing import Annotated

from pydantic import Field, StrictBool, StrictFloat, StrictInt
from typing_extensions import TypedDict

from tuneloop.api.common import Body, CanRead, CanWrite, Count, SourceName, Texts, new_router
from tuneloop.api.views import ABSENT, Absent, From, Inline, View, about, same
from tuneloop.base.errors import Conflict
from tuneloop.installation import Installation
from tuneloop.operations import retention
from tuneloop.pipelines import records
from tuneloop.samples import actions, hashes, sources
from tuneloop.store.database import Connection

router = new_router("/api/loop/configs", "sources")
_source = From[sources.Source]()

_DEFAULT_RETENTION_NOTE = (
    "The default retention always spares imported and reviewed samples. To let them expire, set the days too."
)


class SourceBody(Body):
    """A field that is left out keeps its value."""

    enabled: StrictBool = False
    retention_days: Annotated[
        Annotated[StrictInt, Field(ge=1, le=sources.MAX_RETENTION_DAYS)] | None,
        Field(description="Null is the default: 30 days, which spare imported and reviewed samples."),
    ] = None
    keep_reviewed: Annotated[StrictBool, Field(description="If false, no sample outlasts retention_days.")] = True
    keep_imported: Annotated[StrictBool, Field(description="If false, imported samples expire like others.")] = True
    sample_rate: Annotated[StrictFloat, Field(ge=0, le=1)] = 1
    tags: Texts = []
    expected_revision: Annotated[Count | None, Field(description="0 adds a source, and changes none.")] = None


class Source(View[sources.Source]):
    """Where samples come from; the unit of consent."""

    workspace_id: str = same()
    deployment_id: str = _source(lambda s: s.name, "Its name.")
    enabled: bool = same()
    retention_days: int = _source(lambda s: s.days)
    retention_is_default: bool = _source(lambda s: s.retention_days is None)
    keep_reviewed: bool = same()
    keep_imported: bool = same()
    sample_rate: float = same()
    tags: list[str] = same()
    switched_by: str | None = same()
    switched_at: datetime | None = same()
    revision: int = same("0 if nobody has set it up.")


class SourceCost(TypedDict):
    """The stored samples that a change of retention erases, beyond those that were due already."""

    erases_now: Annotated[int, about("Those that go within about a minute.")]
    erases_later: Annotated[int, about("Younger ones that go sooner than they would have, or would have stayed.")]
    warning: Annotated[str | None, about("Both counts as a sentence, or null if it erases none.")]


class ChangedSource(Source):
    cost: Inline[SourceCost]
    note: Annotated[str, about("Why a setting that was sent has no effect.")] | Absent


class ChangedSourceReply(TypedDict):
    config: ChangedSource


class SourceReply(TypedDict):
    config: Source


class SourceList(TypedDict):
    configs: list[Source]


@router.get("")
def list_sources(ctx: CanRead) -> SourceList:
    """List the sources."""
    with ctx.db.reading() as conn:
        return {"configs": [Source(source) for source in sources.list_all(conn, ctx.workspace_id)]}


@router.get("/{source:path}")
def get_source(ctx: CanRead, source: SourceName) -> SourceReply:
    """Read a source's consent and retention."""
    with ctx.db.reading() as conn:
        return {"config": Source(sources.get(conn, ctx.workspace_id, source))}


@router.post("/{source:path}/preview")
def preview_source(ctx: CanRead, source: SourceName, body: SourceBody) -> SourceCost:
    """Count the samples that a change of a source would erase.

    It takes the body of the change, and changes nothing.
    """
    return _erasure_cost(ctx.installation, ctx.workspace_id, source, body)


@router.put("/{source:path}")
def set_source(ctx: CanWrite, source: SourceName, body: SourceBody) -> ChangedSourceReply:
    """Switch a source on or off, or change what it keeps."""
    cost = _erasure_cost(ctx.installation, ctx.workspace_id, source, body)
    with ctx.db.writing() as conn:
        changed = sources.change(conn, ctx.workspace_id, source, ctx.caller.name, **body.model_dump(exclude_unset=True))
    overruled = changed.retention_days is None and not (body.keep_reviewed and body.keep_imported)
    return {"config": ChangedSource(changed, cost=cost, note=_DEFAULT_RETENTION_NOTE if overruled else ABSENT)}


def _erasure_cost(installation: Installation, workspace_id: str, name: str, body: SourceBody) -> SourceCost:
    actions.read_tags(installation, workspace_id, body.tags, {})
    with installation.db.reading() as conn:
        before = sources.get(conn, workspace_id, name)
        if not before.revision and not body.enabled and body.model_fields_set & {"enabled", "sample_rate"}:
            _refuse_a_pipelines_name(conn, workspace_id, name)
        cost = retention.impact(conn, before, sources.revised(before, **body.model_dump(exclude_unset=True)))
    return {"erases_now": cost.now, "erases_later": cost.later, "warning": cost.sentence}


def _refuse_a_pipelines_name(conn: Connection, workspace_id: str, name: str) -> None:
    """A new source by that name would read as off, while the pipeline's own went on saving."""
    for pipeline in records.of_workspace(conn, workspace_id):
        if name != pipeline.slug and hashes.fold(name.strip()) in (pipeline.slug, hashes.fold(pipeline.settings.name)):
            raise Conflict(
                f"No source is called {name!r}, so nothing was changed. "
                f"The source of the pipeline {pipeline.settings.name} is {pipeline.slug}."
            )
