"""/openapi.json as a page to read."""

from collections import defaultdict

from fastapi import APIRouter, Response
from starlette.concurrency import run_in_threadpool

from tuneloop.console.context import Context

router = APIRouter()


@router.get("/reference")
async def reference_page(ctx: Context) -> Response:
    document = (await ctx.forward("GET", "/openapi.json")).json
    groups = defaultdict(list)
    for path, operations in document["paths"].items():
        for method, operation in operations.items():
            groups[operation.get("tags", ["server"])[0]].append((method.upper(), path, operation))
    return await run_in_threadpool(ctx.page, "reference", document=document, groups=groups)
