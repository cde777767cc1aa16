"""Holds a request back until the calls that it could be about have been saved."""

from typing import Any

from fastapi import Request

from tuneloop.operations import read_your_writes

_MOST_IDS = 10_000  # A route refuses more.


async def arrived(request: Request) -> None:
    """A dependency of every route of the API, which is then given its sample's own ID."""
    installation = request.app.state.installation
    if sample_id := request.path_params.get("trace_id"):
        request.path_params["trace_id"] = await read_your_writes.own_id(installation, sample_id)
        if request.method != "DELETE":  # The spool may hold a repeat of the sample, whose text has to go too.
            return
    elif b'"trace_ids"' in await request.body():
        await read_your_writes.wait_for(installation, _chosen(await request.json()))
    await read_your_writes.catch_up(installation)


def _chosen(body: Any) -> list[str]:
    match body:
        case {"samples": {"trace_ids": list(ids)}} | {"source": {"trace_ids": list(ids)}}:
            return [one for one in ids[:_MOST_IDS] if isinstance(one, str)]
    return []
