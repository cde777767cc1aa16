"""What every route needs: the installation, the caller and its scope, and the parts that bodies share."""

from collections.abc import Callable
from typing import Annotated, Any

from fastapi import Depends, Query, Request
from pydantic import BaseModel, ConfigDict, Field, StrictInt, StringConstraints

from tuneloop.access.keys import Caller, Scope
from tuneloop.installation import Installation

Json = dict[str, Any]
MAX_PAGE = 200
_MAX_INTEGER = 2**31 - 1


class Body(BaseModel):
    """An unknown field is refused by name."""

    model_config = ConfigDict(extra="forbid")


class Reason(Body):
    reason: Annotated[str, StringConstraints(max_length=1000)] | None = None


async def _site(request: Request) -> Installation:
    site: Installation = request.app.state.site
    return site


def _with_scope(*any_of: Scope) -> Callable[[Request], Any]:
    async def caller(request: Request) -> Caller:
        found: Caller = request.state.caller
        found.require(*any_of)
        return found

    return caller


Site = Annotated[Installation, Depends(_site)]
Reader = Annotated[Caller, Depends(_with_scope("loop:read"))]
Writer = Annotated[Caller, Depends(_with_scope("loop:write"))]
Reviewer = Annotated[Caller, Depends(_with_scope("inference", "loop:write"))]
Admin = Annotated[Caller, Depends(_with_scope("admin"))]

Limit = Annotated[int, Query(ge=1, le=MAX_PAGE)]
Offset = Annotated[int, Query(ge=0, le=_MAX_INTEGER)]
Count = Annotated[StrictInt, Field(ge=0, le=_MAX_INTEGER)]
Name = Annotated[str, StringConstraints(strip_whitespace=True, min_length=1, max_length=80)]
SourceName = Annotated[str, StringConstraints(strip_whitespace=True, min_length=1, max_length=256)]
