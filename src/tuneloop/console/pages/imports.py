"""Dropping files on a pipeline. The browser keeps them, and sends them end to end as the body of each request."""

import json
from collections.abc import Iterator
from itertools import accumulate
from typing import Annotated

from fastapi import APIRouter, Depends
from fastapi.responses import Response, StreamingResponse

from tuneloop.base import http, strict_json
from tuneloop.base.errors import Invalid, RequestError, TooLarge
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


async def _uploads(ctx: Context) -> list[Upload]:
    """The query has each file's `name`, and the `size` of each but the last."""
    ctx.caller.require("loop:write")
    try:
        body = await context.body_of(ctx.request)
    except TooLarge:
        raise TooLarge(_TOO_LARGE) from None
    names, sizes = ctx.query.getlist("name") or [""], ctx.query.getlist("size")
    if len(sizes) != len(names) - 1 or not all(size.isdecimal() and len(size) < 12 for size in sizes):
        raise Invalid("The files' sizes do not match their names. Drop them again.")
    starts = [*accumulate(map(int, sizes), initial=0), len(body)]
    return [Upload(strict_json.storable(name[-200:]), body[starts[n] : starts[n + 1]]) for n, name in enumerate(names)]


Files = Annotated[list[Upload], Depends(_uploads)]


@router.get("")
def import_page(ctx: Context, slug: str) -> Response:
    return ctx.page("pipeline/import", pipeline=ctx.pipeline(slug), limit=http.MAX_BODY_BYTES, too_large=_TOO_LARGE)


@router.post("/preview")
def preview(ctx: Context, slug: str, files: Files) -> Response:
    ctx.pipeline(slug)
    return ctx.page("pipeline/_preview", reading=uploads.preview(ctx.installation, files, _column_options(ctx)))


@router.post("")
def import_file(ctx: Context, slug: str, files: Files) -> Response:
    return StreamingResponse(_progress(ctx, ctx.pipeline(slug), files), media_type="application/x-ndjson")


def _progress(ctx: PageContext, pipeline: Pipeline, files: list[Upload]) -> Iterator[str]:
    """A line after each batch, and a last one with the outcome."""
    reading = UploadSummary()
    try:
        for reading in uploads.run(ctx.installation, pipeline, files, _column_options(ctx), ctx.query.ticked("good")):
            yield json.dumps({"progress": reading.progress, "rows": reading.rows}) + "\n"
    except RequestError as error:
        reading.error = error.message
    yield json.dumps({"html": ctx.html("pipeline/_imported", pipeline=pipeline, reading=reading)}) + "\n"


def _column_options(ctx: PageContext) -> ColumnOptions:
    return ColumnOptions(*(ctx.query.text(name) for name in ("question", "answer", "system")))
