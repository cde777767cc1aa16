"""Routes from which `tuneloop export` takes a version."""

from typing import Annotated

from fastapi import APIRouter, Query
from fastapi.responses import FileResponse

from tuneloop.api.common import Json, Reader, Site
from tuneloop.operations import version_export

router = APIRouter(prefix="/api/loop/pipelines/{pipeline_id}/export", tags=["exports"])

Version = Annotated[int | None, Query(ge=1, description="The live version if absent.")]


@router.get("")
def get_export(site: Site, caller: Reader, pipeline_id: str, version: Version = None) -> Json:
    manifest, _ = version_export.describe(site, caller.workspace_id, pipeline_id, version)
    return {"export": manifest.model_dump()}


@router.get("/{name:path}", response_class=FileResponse)
def get_export_file(site: Site, caller: Reader, pipeline_id: str, name: str, version: Version = None) -> FileResponse:
    path = version_export.file_of(site, caller.workspace_id, pipeline_id, version, name)
    return FileResponse(path, media_type="application/octet-stream")
