"""Routes for sources, which the wire calls configs."""

from typing import Annotated

from fastapi import APIRouter
from pydantic import Field, StrictBool, StrictFloat, StrictInt

from tuneloop.api.common import Body, Count, CurrentInstallation, Json, Reader, SourceName, Texts, Writer
from tuneloop.base.errors import Conflict
from tuneloop.installation import Installation
from tuneloop.operations import retention
from tuneloop.pipelines import records
from tuneloop.samples import actions, hashes, sources
from tuneloop.samples.sources import Source
from tuneloop.store.database import Connection

router = APIRouter(prefix="/api/loop/configs", tags=["sources"])

_DEFAULT_SPARES = (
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


@router.get("")
def list_sources(installation: CurrentInstallation, caller: Reader) -> Json:
    with installation.db.reading() as conn:
        return {"configs": [_config(source) for source in sources.list_all(conn, caller.workspace_id)]}


@router.get("/{source:path}")
def get_source(installation: CurrentInstallation, caller: Reader, source: SourceName) -> Json:
    with installation.db.reading() as conn:
        return {"config": _config(sources.get(conn, caller.workspace_id, source))}


@router.post("/{source:path}/preview")
def preview_source(installation: CurrentInstallation, caller: Reader, source: SourceName, body: SourceBody) -> Json:
    """Takes the body of a change, counts the samples that it would erase, and changes nothing."""
    return _cost(installation, caller.workspace_id, source, body)


@router.put("/{source:path}")
def set_source(installation: CurrentInstallation, caller: Writer, source: SourceName, body: SourceBody) -> Json:
    cost = _cost(installation, caller.workspace_id, source, body)
    with installation.db.writing() as conn:
        changed = sources.change(conn, caller.workspace_id, source, caller.name, **body.model_dump(exclude_unset=True))
    overruled = changed.retention_days is None and not (body.keep_reviewed and body.keep_imported)
    return {"config": _config(changed) | cost | ({"note": _DEFAULT_SPARES} if overruled else {})}


def _cost(installation: Installation, workspace_id: str, name: str, body: SourceBody) -> Json:
    actions.read_tags(installation, workspace_id, body.tags, {})
    with installation.db.reading() as conn:
        before = sources.get(conn, workspace_id, name)
        if not before.revision and not body.enabled and body.model_fields_set & {"enabled", "sample_rate"}:
            _refuse_a_pipelines_name(conn, workspace_id, name)
        cost = retention.cost(conn, before, sources.revised(before, **body.model_dump(exclude_unset=True)))
    return {"erases_now": cost.now, "erases_later": cost.later, "warning": cost.sentence}


def _refuse_a_pipelines_name(conn: Connection, workspace_id: str, name: str) -> None:
    """A new source by that name would read as off, while the pipeline's own went on saving."""
    for pipeline in records.of_workspace(conn, workspace_id):
        if name != pipeline.slug and hashes.fold(name.strip()) in (pipeline.slug, hashes.fold(pipeline.settings.name)):
            raise Conflict(
                f"No source is called {name!r}, so nothing was changed. "
                f"The source of the pipeline {pipeline.settings.name} is {pipeline.slug}."
            )


def _config(source: Source) -> Json:
    return {
        "workspace_id": source.workspace_id,
        "deployment_id": source.name,
        "enabled": source.enabled,
        "retention_days": source.days,
        "retention_is_default": source.retention_days is None,
        "keep_reviewed": source.keep_reviewed,
        "keep_imported": source.keep_imported,
        "sample_rate": source.sample_rate,
        "tags": source.tags,
        "switched_by": source.switched_by,
        "switched_at": source.switched_at,
        "revision": source.revision,
    }
