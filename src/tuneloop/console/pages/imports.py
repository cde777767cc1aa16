"""Dropping a file on a pipeline. The browser keeps the file, and sends it as the body of each request."""

import json
from collections.abc import Iterator
from typing import Annotated

from fastapi import APIRouter, Depends
from fastapi.responses import Response, StreamingResponse

from tuneloop.base import http, strict_json
from tuneloop.base.errors import RequestError, TooLarge
from tuneloop.console import context, uploads
from tuneloop.console.context import Context, PageContext
from tuneloop.console.uploads import Upload, UploadSummary
from tuneloop.importing.readers.rows import ColumnOptions
from tuneloop.pipelines.records import Pipeline

router = APIRouter(prefix="/pipelines/{slug}/import")

_TOO_LARGE = (
    f"The console takes files of up to {http.MAX_BODY_BYTES // 2**20} MB. "
    "Split this one, or use `tuneloop import`, which takes any size."
)


async def _upload(ctx: Context, name: str = "") -> Upload:
    ctx.caller.require("loop:write")
    try:
        return Upload(strict_json.storable(name[-200:]), await context.body_of(ctx.request))
    except TooLarge:
        raise TooLarge(_TOO_LARGE) from None


File = Annotated[Upload, Depends(_upload)]


@router.get("")
def import_page(ctx: Context, slug: str) -> Response:
    return ctx.page("pipeline/import", pipeline=ctx.pipeline(slug), limit=http.MAX_BODY_BYTES, too_large=_TOO_LARGE)


@router.post("/preview")
def preview(ctx: Context, slug: str, upload: File) -> Response:
    ctx.pipeline(slug)
    return ctx.page("pipeline/_preview", reading=uploads.preview(ctx.installation, upload, _column_options(ctx)))


@router.post("")
def import_file(ctx: Context, slug: str, upload: File) -> Response:
    return StreamingResponse(_progress(ctx, ctx.pipeline(slug), upload), media_type="application/x-ndjson")


def _progress(ctx: PageContext, pipeline: Pipeline, upload: Upload) -> Iterator[str]:
    """A line after each batch, and a last one with the outcome."""
    reading = UploadSummary()
    try:
        for reading in uploads.run(ctx.installation, pipeline, upload, _column_options(ctx), ctx.query.ticked("good")):
            yield json.dumps({"progress": reading.progress, "rows": reading.rows}) + "\n"
    except RequestError as error:
        reading.error = error.message
    yield json.dumps({"html": ctx.html("pipeline/_imported", pipeline=pipeline, reading=reading)}) + "\n"


def _column_options(ctx: PageContext) -> ColumnOptions:
    return ColumnOptions(*(ctx.query.text(name) for name in ("question", "answer", "system")))
