"""The ASGI application: /v1 goes to the gateway, and the rest to FastAPI once its key and body are checked."""

import asyncio
from collections.abc import AsyncIterator, Sequence
from contextlib import asynccontextmanager, nullcontext
from functools import cache
from typing import Any

from fastapi import Depends, FastAPI, Request
from fastapi.exceptions import RequestValidationError
from fastapi.responses import JSONResponse, Response
from pydantic import ValidationError
from starlette.exceptions import HTTPException
from starlette.types import Receive, Scope, Send

from tuneloop.access import keys as access
from tuneloop.api import (
    aliases,
    alternatives,
    arrivals,
    benchmarks,
    bodies,
    comparisons,
    dataset_exports,
    datasets,
    exports,
    graders,
    imports,
    keys,
    monitoring,
    pipelines,
    reports,
    rubrics,
    runs,
    samples,
    sources,
    stats,
    takeover,
    trainings,
)
from tuneloop.base import http, strict_json
from tuneloop.base.errors import Invalid, NotFound, RequestError
from tuneloop.gateway.app import Gateway
from tuneloop.installation import Installation

ROUTERS = [
    module.router
    for module in (
        samples,
        sources,
        datasets,
        pipelines,
        trainings,
        reports,
        benchmarks,
        graders,
        rubrics,
        runs,
        alternatives,
        comparisons,
        exports,
        stats,
        takeover,
        aliases,
        imports,
        dataset_exports,
        keys,
    )
]
_FAULTS_NAMED = 5


class App:
    def __init__(self, installation: Installation) -> None:
        self._installation, self._gateway = installation, Gateway(installation)
        # They take turns: Python runs one thread at a time, and many busy ones would slow every other call.
        self._large_samples = asyncio.Lock()
        # Without FastAPI's own document, its documentation pages are off too: they load their scripts from a CDN.
        self.api = FastAPI(openapi_url=None, lifespan=self._lifespan)
        self.api.state.installation = installation
        self.api.include_router(monitoring.router)
        self.api.add_api_route("/openapi.json", _openapi)
        for router in ROUTERS:
            self.api.include_router(router, dependencies=[Depends(arrivals.arrived)])
        for kind in (RequestError, RequestValidationError, ValidationError, HTTPException, Exception):
            self.api.add_exception_handler(kind, _on_error)

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        path = scope["path"] if scope["type"] == "http" else ""
        if path.startswith("/v1/"):
            await self._gateway(scope, receive, send)
        elif path.startswith("/api/"):
            await self._admit(scope, receive, send)
        else:
            await self.api(scope, receive, send)

    @asynccontextmanager
    async def _lifespan(self, _: FastAPI) -> AsyncIterator[None]:
        await self._gateway.start()
        yield
        await self._gateway.close()

    async def _admit(self, scope: Scope, receive: Receive, send: Send) -> None:
        """No route is reached, and no body read, without a key."""
        headers = dict(scope["headers"])
        try:
            caller = access.authenticate(self._installation.db, http.presented_key(headers))
            body = await bodies.read_checked(headers, receive)
        except RequestError as refusal:
            await _refuse(refusal)(scope, receive, send)
            return
        except http.HungUp:
            return
        # Every body is JSON, whatever `curl -d` calls it.
        headers |= {b"content-type": b"application/json"}
        # NUL becomes U+FFFD in the address as it does in the body, so that a name is the same in both.
        address = {
            "path": strict_json.storable(scope["path"]),
            "query_string": scope["query_string"].replace(b"%00", b"%EF%BF%BD"),
        }
        admitted = {**scope, **address, "headers": list(headers.items()), "state": {"caller": caller}}
        is_large_sample = len(body) > http.LARGE_BODY_BYTES and scope["path"] == "/api/loop/traces"
        try:
            async with self._large_samples if is_large_sample else nullcontext():
                await self.api(admitted, bodies.replaying(body, receive), send)
        finally:
            scope["route"] = admitted.get("route")  # For the log and the metrics.


def _openapi() -> Response:
    return Response(openapi_json(), media_type="application/json")


@cache
def openapi_json() -> str:
    # Few servers are ever asked for it, so the others are spared the time and the memory.
    from tuneloop.api.openapi import document

    return strict_json.dump(document.build(ROUTERS))


async def _on_error(_: Request, error: Exception) -> JSONResponse:
    if isinstance(error, RequestError):
        return _refuse(error)
    if isinstance(error, RequestValidationError | ValidationError):
        return _refuse(Invalid(_describe(error.errors())))
    if isinstance(error, HTTPException) and error.status_code == 405:
        return _refuse(Invalid("This route does not take this method. See /openapi.json.", "METHOD_NOT_ALLOWED"), 405)
    if isinstance(error, HTTPException):
        return _refuse(NotFound("There is no such route. /openapi.json lists them."))
    return _refuse(
        RequestError("tuneloop met a fault of its own. The server's log has the details.", "INTERNAL_ERROR"), 500
    )


def _refuse(refusal: RequestError, status: int | None = None) -> JSONResponse:
    headers = {"Retry-After": str(refusal.facts["retry_after"])} if "retry_after" in refusal.facts else None
    return JSONResponse(strict_json.storable(http.error_body(refusal)), status or http.status_of(refusal), headers)


def _describe(faults: Sequence[Any]) -> str:
    sentences = []
    for fault in faults[:_FAULTS_NAMED]:
        place = [str(part)[:80] for part in fault["loc"]]
        name = ".".join(place[1:] if place[:1] in (["body"], ["query"], ["path"]) else place) or "The body"
        problems = {"extra_forbidden": " is not a known field; leave it out", "missing": " is required"}
        sentences.append(name + problems.get(fault["type"], f": {fault['msg'].removeprefix('Value error, ')}") + ".")
    return " ".join(sentences)
