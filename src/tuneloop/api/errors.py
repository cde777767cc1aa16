"""Turns whatever a route raises into the API's error reply."""

from collections.abc import Sequence
from datetime import datetime
from typing import Annotated, Any, NotRequired

from fastapi import Request
from fastapi.exceptions import RequestValidationError
from fastapi.responses import JSONResponse
from pydantic import ValidationError
from starlette.exceptions import HTTPException
from typing_extensions import TypedDict

from tuneloop.api.common import Json
from tuneloop.api.views import about
from tuneloop.base import http, strict_json
from tuneloop.base.errors import Invalid, NotFound, RequestError

HANDLED = (RequestError, RequestValidationError, ValidationError, HTTPException, Exception)
OWN_FAULT = "tuneloop met a fault of its own. The server's log has the details."
_MAX_ERRORS_NAMED = 5


class Fault(TypedDict):
    code: str
    message: Annotated[str, about("What is wrong, and what to do.")]


class Error(TypedDict):
    error: Fault
    have: NotRequired[Annotated[int, about("With NOT_ENOUGH_SAMPLES.")]]
    need: NotRequired[Annotated[int, about("With NOT_ENOUGH_SAMPLES.")]]
    resumes_at: NotRequired[Annotated[datetime, about("With MONTHLY_LIMIT_REACHED.")]]
    place: NotRequired[Annotated[str, about("The field at fault, in a grader, a rubric, a verdict or an answer.")]]
    signal: NotRequired[Annotated[Json, about("With ALREADY_CORRECTED: the correction, if the key may read it.")]]
    import_id: NotRequired[Annotated[str, about("With an import that was refused.")]]


async def handle(_: Request, error: Exception) -> JSONResponse:
    """FastAPI's handler for every kind of error in `HANDLED`."""
    if isinstance(error, RequestError):
        return to_response(error)
    if isinstance(error, RequestValidationError | ValidationError):
        return to_response(Invalid(_describe(error.errors())))
    if not isinstance(error, HTTPException):
        return to_response(RequestError(OWN_FAULT, "INTERNAL_ERROR"), 500)
    if error.status_code == 405:
        message = "This route does not take this method. See /openapi.json."
        return to_response(Invalid(message, "METHOD_NOT_ALLOWED"), 405)
    return to_response(NotFound("There is no such route. /openapi.json lists them."))


def to_response(error: RequestError, status: int | None = None) -> JSONResponse:
    headers = {"Retry-After": str(error.facts["retry_after"])} if "retry_after" in error.facts else None
    return JSONResponse(strict_json.storable(http.error_body(error)), status or http.status_of(error), headers)


def _describe(errors: Sequence[Any]) -> str:
    """pydantic's first few errors, as sentences that name their fields."""
    sentences = []
    for error in errors[:_MAX_ERRORS_NAMED]:
        place = [str(part)[:80] for part in error["loc"]]
        name = ".".join(place[1:] if place[:1] in (["body"], ["query"], ["path"]) else place) or "The body"
        problems = {"extra_forbidden": " is not a known field; leave it out", "missing": " is required"}
        sentences.append(name + problems.get(error["type"], f": {error['msg'].removeprefix('Value error, ')}") + ".")
    return " ".join(sentences)
