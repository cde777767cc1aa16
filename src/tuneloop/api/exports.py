"""Routes from which `tuneloop export` takes a version."""

from typing import Annotated

from fastapi import Query
from fastapi.responses import FileResponse
from typing_extensions import TypedDict

from tuneloop.api.common import CanRead, answers_with, new_router
from tuneloop.export.manifest import Manifest
from tuneloop.operations import version_export

router = new_router("/api/loop/pipelines/{pipeline_id}/export", "exports")

Version = Annotated[int | None, Query(ge=1, description="The live version if absent.")]


class ExportReply(TypedDict):
    export: Manifest


@router.get("")
def get_export(ctx: CanRead, pipeline_id: str, version: Version = None) -> ExportReply:
    """List the files of a version's export."""
    manifest, _ = version_export.describe(ctx.installation, ctx.workspace_id, pipeline_id, version)
    return {"export": manifest}


@router.get("/{name:path}", responses=answers_with("application/octet-stream"))
def get_export_file(ctx: CanRead, pipeline_id: str, name: str, version: Version = None) -> FileResponse:
    """Download one file of a version's export."""
    path = version_export.file_of(ctx.installation, ctx.workspace_id, pipeline_id, version, name)
    return FileResponse(path, media_type="application/octet-stream")
