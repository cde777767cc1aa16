"""Routes from which `tuneloop export` takes a version."""

from typing import Annotated

from fastapi import APIRouter, Query
from fastapi.responses import FileResponse

from tuneloop.api.common import CurrentInstallation, Json, Reader
from tuneloop.operations import version_export

router = APIRouter(prefix="/api/loop/pipelines/{pipeline_id}/export", tags=["exports"])

Version = Annotated[int | None, Query(ge=1, description="The live version if absent.")]


@router.get("")
def get_export(installation: CurrentInstallation, caller: Reader, pipeline_id: str, version: Version = None) -> Json:
    manifest, _ = version_export.describe(installation, caller.workspace_id, pipeline_id, version)
    return {"export": manifest.model_dump()}


@router.get("/{name:path}", response_class=FileResponse)
def get_export_file(
    installation: CurrentInstallation, caller: Reader, pipeline_id: str, name: str, version: Version = None
) -> FileResponse:
    path = version_export.file_of(installation, caller.workspace_id, pipeline_id, version, name)
    return FileResponse(path, media_type="application/octet-stream")
