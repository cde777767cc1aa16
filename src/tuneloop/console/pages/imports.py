"""Dropping a file on a pipeline. The browser keeps the file, and sends it as the body of each request."""

import json
from collections.abc import Iterator
from typing import Annotated

from fastapi import APIRouter, Depends
from fastapi.responses import Response, StreamingResponse

from tuneloop.base import http, strict_json
from tuneloop.base.errors import RequestError, TooLarge
from tuneloop.console import uploads, visits
from tuneloop.console.pages.pipelines import named
from tuneloop.console.uploads import Reading, Upload
from tuneloop.console.visits import Visit, Visitor
from tuneloop.importing.readers.rows import ColumnOptions
from tuneloop.pipelines.records import Pipeline

router = APIRouter(prefix="/pipelines/{slug}/import")

_TOO_LARGE = (
    f"The console takes files of up to {http.MAX_BODY_BYTES // 2**20} MB. "
    "Split this one, or use `tuneloop import`, which takes any size."
)


async def _upload(visit: Visitor, name: str = "") -> Upload:
    visit.caller.require("loop:write")
    try:
        return Upload(strict_json.storable(name[-200:]), await visits.body_of(visit.request))
    except TooLarge:
        raise TooLarge(_TOO_LARGE) from None


File = Annotated[Upload, Depends(_upload)]


@router.get("")
def import_page(visit: Visitor, slug: str) -> Response:
    return visit.page("pipeline/import", pipeline=named(visit, slug), limit=http.MAX_BODY_BYTES, too_large=_TOO_LARGE)


@router.post("/preview")
def preview(visit: Visitor, slug: str, upload: File) -> Response:
    named(visit, slug)
    return visit.page("pipeline/_preview", reading=uploads.preview(visit.installation, upload, _naming(visit)))


@router.post("")
def import_file(visit: Visitor, slug: str, upload: File) -> Response:
    return StreamingResponse(_progress(visit, named(visit, slug), upload), media_type="application/x-ndjson")


def _progress(visit: Visit, pipeline: Pipeline, upload: Upload) -> Iterator[str]:
    """A line after each batch, and a last one with the outcome."""
    reading = Reading()
    try:
        for reading in uploads.run(visit.installation, pipeline, upload, _naming(visit), visit.query.ticked("good")):
            yield json.dumps({"progress": reading.progress, "rows": reading.rows}) + "\n"
    except RequestError as refusal:
        reading.fault = refusal.message
    yield json.dumps({"html": visit.html("pipeline/_imported", pipeline=pipeline, reading=reading)}) + "\n"


def _naming(visit: Visit) -> ColumnOptions:
    return ColumnOptions(*(visit.query.text(name) for name in ("question", "answer", "system")))
