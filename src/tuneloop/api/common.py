"""What every route needs: the installation, the caller and its scope, and the parts that bodies share."""

from typing import Annotated, Any

from fastapi import Depends, Query, Request
from pydantic import BaseModel, ConfigDict, Field, StrictInt, StringConstraints, model_validator

from tuneloop.access.keys import Caller, Scope
from tuneloop.base.errors import Invalid
from tuneloop.installation import Installation

Json = dict[str, Any]
MAX_PAGE = 200
_MAX_INTEGER = 2**31 - 1
_MAX_FIELDS = 100


def few_fields(body: Any) -> Any:
    # pydantic describes every fault, which for a million unknown fields takes a gigabyte. Lists need `fail_fast`.
    if isinstance(body, dict) and len(body) > _MAX_FIELDS:
        raise Invalid(f"The body has more than {_MAX_FIELDS} fields. /openapi.json lists those that it takes.")
    return body


class Body(BaseModel):
    """An unknown field is refused by name."""

    model_config = ConfigDict(extra="forbid")

    @model_validator(mode="before")
    @classmethod
    def _is_small(cls, body: Any) -> Any:
        return few_fields(body)


class ResettingBody(Body):
    """Null stands for a field's default."""

    @model_validator(mode="before")
    @classmethod
    def _null_resets(cls, body: Any) -> Any:
        if not isinstance(body, dict):
            return body
        optional = {name: field for name, field in cls.model_fields.items() if not field.is_required()}
        return body | {name: field.default for name, field in optional.items() if body.get(name, ...) is None}


class Reason(Body):
    reason: Annotated[str, StringConstraints(max_length=1000)] | None = None


async def _installation(request: Request) -> Installation:
    installation: Installation = request.app.state.installation
    return installation


class Needs:
    """Gives a route its caller, if the key has one of these scopes."""

    def __init__(self, *any_of: Scope) -> None:
        self.any_of = any_of

    async def __call__(self, request: Request) -> Caller:
        found: Caller = request.state.caller
        found.require(*self.any_of)
        return found


CurrentInstallation = Annotated[Installation, Depends(_installation)]
Reader = Annotated[Caller, Depends(Needs("loop:read"))]
Writer = Annotated[Caller, Depends(Needs("loop:write"))]
Reviewer = Annotated[Caller, Depends(Needs("inference", "loop:write"))]
Admin = Annotated[Caller, Depends(Needs("admin"))]

Limit = Annotated[int, Query(ge=1, le=MAX_PAGE)]
Offset = Annotated[int, Query(ge=0, le=_MAX_INTEGER)]
Count = Annotated[StrictInt, Field(ge=0, le=_MAX_INTEGER)]
Texts = Annotated[list[str], Field(fail_fast=True)]
Attributes = Annotated[dict[str, str], Field(fail_fast=True)]
Name = Annotated[str, StringConstraints(strip_whitespace=True, min_length=1, max_length=80)]
SourceName = Annotated[str, StringConstraints(strip_whitespace=True, min_length=1, max_length=256)]
