"""Routes for exporting a dataset."""

from collections.abc import Iterator
from itertools import islice
from typing import Annotated, Literal

from fastapi import Query
from fastapi.responses import StreamingResponse
from typing_extensions import TypedDict

from tuneloop.api.common import CanRead, Sentence, answers_with, new_router
from tuneloop.api.views import about
from tuneloop.models.interface import Method
from tuneloop.operations import dataset_export, trl_export
from tuneloop.samples import datasets

router = new_router("/api/loop", "import and export")

_CHUNK_CHARACTERS = 2**16


class LeftOut(TypedDict):
    code: trl_export.SkipReason
    samples: int
    sentence: Sentence


class ExportSummary(TypedDict):
    format: Method
    samples: int
    rows: Annotated[int, about("For kto a correction makes two.")]
    left_out: list[LeftOut]


@router.get("/datasets/{dataset_id}/export", responses=answers_with("application/x-ndjson"))
def export_dataset(
    ctx: CanRead,
    dataset_id: str,
    format: Annotated[
        Literal["jsonl", Method], Query(description="jsonl imports back; a method is for TRL.")
    ] = "jsonl",
    limit: Annotated[int | None, Query(ge=1, lt=2**31)] = None,
) -> StreamingResponse:
    """Download a dataset, also for TRL."""
    with ctx.db.reading() as conn:
        dataset = datasets.get(conn, ctx.workspace_id, dataset_id)
    if format == "jsonl":
        rows = dataset_export.rows(ctx.db, dataset, limit)
    else:
        rows = islice(trl_export.rows(ctx.db, dataset, format), limit)
    name = dataset.id if format == "jsonl" else f"{dataset.id}.{format}"
    return StreamingResponse(
        _in_chunks(map(dataset_export.as_line, rows)),
        media_type="application/x-ndjson; charset=utf-8",
        headers={"X-Loop-Stored-Elsewhere": "0", "Content-Disposition": f'attachment; filename="{name}.jsonl"'},
    )


@router.get("/datasets/{dataset_id}/export/summary")
def summarise_export(ctx: CanRead, dataset_id: str, format: Method) -> ExportSummary:
    """Count what a TRL export has and lacks."""
    with ctx.db.reading() as conn:
        dataset = datasets.get(conn, ctx.workspace_id, dataset_id)
    found = trl_export.summary(ctx.db, dataset, format)
    left_out: list[LeftOut] = [
        {"code": why, "samples": samples, "sentence": trl_export.SENTENCES[why]}
        for why, samples in found.left_out.most_common()
    ]
    return {"format": format, "samples": found.samples, "rows": found.rows, "left_out": left_out}


def _in_chunks(lines: Iterator[str]) -> Iterator[str]:
    """Joins lines into chunks, since each chunk of a stream costs a trip to a worker thread."""
    chunk = ""
    for line in lines:
        chunk += line
        if len(chunk) >= _CHUNK_CHARACTERS:
            yield chunk
            chunk = ""
    yield chunk
