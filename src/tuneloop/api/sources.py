"""Routes for sources, which the wire calls configs."""

from typing import Annotated

from fastapi import APIRouter
from pydantic import Field, StrictBool, StrictFloat, StrictInt

from tuneloop.api.common import Body, Json, Reader, Site, SourceName, Texts, Writer
from tuneloop.samples import sources
from tuneloop.samples.sources import Source

router = APIRouter(prefix="/api/loop/configs", tags=["sources"])


class SourceBody(Body):
    """A field that is left out keeps its value."""

    enabled: StrictBool = False
    retention_days: Annotated[StrictInt, Field(ge=1, le=sources.MAX_RETENTION_DAYS)] | None = None
    keep_reviewed: StrictBool = False
    sample_rate: Annotated[StrictFloat, Field(ge=0, le=1)] = 1
    tags: Texts = []


@router.get("")
def list_sources(site: Site, caller: Reader) -> Json:
    with site.db.reading() as conn:
        return {"configs": [_config(source) for source in sources.list_all(conn, caller.workspace_id)]}


@router.get("/{source:path}")
def get_source(site: Site, caller: Reader, source: SourceName) -> Json:
    with site.db.reading() as conn:
        return {"config": _config(sources.get(conn, caller.workspace_id, source))}


@router.put("/{source:path}")
def set_source(site: Site, caller: Writer, source: SourceName, body: SourceBody) -> Json:
    changes = body.model_dump(exclude_unset=True)
    with site.db.writing() as conn:
        return {"config": _config(sources.change(conn, caller.workspace_id, source, caller.name, **changes))}


def _config(source: Source) -> Json:
    return {
        "workspace_id": source.workspace_id,
        "deployment_id": source.name,
        "enabled": source.enabled,
        "retention_days": source.retention_days or sources.DEFAULT_RETENTION_DAYS,
        "retention_is_default": source.retention_days is None,
        "keep_reviewed": source.keep_reviewed,
        "sample_rate": source.sample_rate,
        "tags": source.tags,
        "switched_by": source.switched_by,
        "switched_at": source.switched_at,
    }
