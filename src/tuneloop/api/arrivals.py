"""Holds a request back until the calls that it could be about have been saved."""

from typing import Any

from fastapi import Request

from tuneloop.operations import read_your_writes

_MAX_IDS = 10_000  # A route refuses more.


async def arrived(request: Request) -> None:
    """A dependency of every route of the API. It also turns the ID of a repeated call into that of its sample."""
    installation = request.app.state.installation
    if sample_id := request.path_params.get("trace_id"):
        request.path_params["trace_id"] = await read_your_writes.own_id(installation, sample_id)
        if request.method != "DELETE":  # The spool may hold a repeat of the sample, whose text has to go too.
            return
    elif b'"trace_ids"' in await request.body():
        await read_your_writes.wait_for(installation, _sample_ids_in(await request.json()))
    await read_your_writes.catch_up(installation)


def _sample_ids_in(body: Any) -> list[str]:
    match body:
        case {"samples": {"trace_ids": list(ids)}} | {"source": {"trace_ids": list(ids)}}:
            return [sample_id for sample_id in ids[:_MAX_IDS] if isinstance(sample_id, str)]
    return []
