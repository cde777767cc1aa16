"""Routes for sources, which the wire calls configs."""

from typing import Annotated

from fastapi import APIRouter
from pydantic import Field, StrictBool, StrictFloat, StrictInt

from tuneloop.api.common import Body, Json, Reader, Site, SourceName, Texts, Writer
from tuneloop.samples import editing, sources
from tuneloop.samples.sources import Source

router = APIRouter(prefix="/api/loop/configs", tags=["sources"])

_STILL_SAVED = (
    "This stops captures through the API only. Calls that name this pipeline in X-Loop-Pipeline are still saved, since "
    "the header is its own consent, and so are calls to its takeover. To stop that, remove the header or the takeover."
)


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
    editing.read_tags(site, caller.workspace_id, body.tags, {})
    with site.db.writing() as conn:
        changed = sources.change(conn, caller.workspace_id, source, caller.name, **changes)
    still_saved = not changed.enabled and sources.is_slug(site.db, caller.workspace_id, source)
    return {"config": _config(changed) | ({"note": _STILL_SAVED} if still_saved else {})}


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
