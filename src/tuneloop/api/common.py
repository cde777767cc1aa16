"""What every route needs: a router, a context with its scope, and the parts that requests and replies share."""

import inspect
from collections.abc import Callable
from dataclasses import dataclass
from typing import Annotated, Any, Literal

from fastapi import APIRouter, Depends, Query, Request
from fastapi.routing import APIRoute
from pydantic import BaseModel, ConfigDict, Field, StrictInt, StringConstraints, model_validator
from typing_extensions import TypedDict

from tuneloop.access.keys import Caller, Scope
from tuneloop.api import runbios
from tuneloop.api.views import about
from tuneloop.base.errors import Invalid
from tuneloop.installation import Installation
from tuneloop.store.database import Database

Json = dict[str, Any]
MAX_PAGE = 200
_MAX_INTEGER = 2**31 - 1
_MAX_FIELDS = 100


class _Route(APIRoute):
    """Its docstring's first line is its summary, and its return type is documented but not validated."""

    def __init__(self, path: str, endpoint: Callable[..., Any], **options: Any) -> None:
        summary, _, description = (inspect.getdoc(endpoint) or "").partition("\n")
        # Validation would be slow, and could fail a request whose change has been committed.
        options["response_model"] = Any
        super().__init__(path, endpoint, **options)
        self.summary, self.description = summary.removesuffix("."), description.strip()


def new_router(prefix: str, tag: str) -> APIRouter:
    """A router whose routes describe themselves in /openapi.json by their names, docstrings and return types."""
    return APIRouter(prefix=prefix, tags=[tag], route_class=_Route)


def answers_with(media_type: str) -> dict[int | str, Json]:
    """The `responses` of a route whose reply is not JSON."""
    return {200: {"content": {media_type: {}}}}


def few_fields(body: Any) -> Any:
    """Refuses a body with very many fields, before pydantic sees it."""
    # pydantic describes every error, which for a million unknown fields takes a gigabyte. Lists need `fail_fast`.
    if isinstance(body, dict) and len(body) > _MAX_FIELDS:
        raise Invalid(f"The body has more than {_MAX_FIELDS} fields. /openapi.json lists those that it takes.")
    return body


class Body(BaseModel):
    """A request's JSON body. An unknown field is refused by name."""

    model_config = ConfigDict(extra="forbid")

    @model_validator(mode="before")
    @classmethod
    def _is_small(cls, body: Any) -> Any:
        return few_fields(body)


class ResettingBody(Body):
    """A body in which null resets a field to its default."""

    @model_validator(mode="before")
    @classmethod
    def _null_resets(cls, body: Any) -> Any:
        if not isinstance(body, dict):
            return body
        optional = {name: field for name, field in cls.model_fields.items() if not field.is_required()}
        return body | {name: field.default for name, field in optional.items() if body.get(name, ...) is None}


class Reason(Body):
    reason: Annotated[str, StringConstraints(max_length=1000)] | None = None


@dataclass(frozen=True)
class RouteContext:
    """What a route works with: the installation, and who is asking."""

    installation: Installation
    caller: Caller

    @property
    def db(self) -> Database:
        return self.installation.db

    @property
    def workspace_id(self) -> str:
        return self.caller.workspace_id


class RequireScope:
    """A dependency that gives a route its context, if the key has one of these scopes."""

    def __init__(self, *any_of: Scope) -> None:
        self.any_of = any_of

    async def __call__(self, request: Request) -> RouteContext:
        request.state.caller.require(*self.any_of)
        return RouteContext(request.app.state.installation, request.state.caller)


CanRead = Annotated[RouteContext, Depends(RequireScope("loop:read"))]
CanWrite = Annotated[RouteContext, Depends(RequireScope("loop:write"))]
CanReview = Annotated[RouteContext, Depends(RequireScope("inference", "loop:write"))]
IsAdmin = Annotated[RouteContext, Depends(RequireScope("admin"))]

Limit = Annotated[int, Query(ge=1, le=MAX_PAGE)]
Offset = Annotated[int, Query(ge=0, le=_MAX_INTEGER)]
Count = Annotated[StrictInt, Field(ge=0, le=_MAX_INTEGER)]
Texts = Annotated[list[str], Field(fail_fast=True)]
Attributes = Annotated[dict[str, str], Field(fail_fast=True)]
Name = Annotated[str, StringConstraints(strip_whitespace=True, min_length=1, max_length=80)]
SourceName = Annotated[str, StringConstraints(strip_whitespace=True, min_length=1, max_length=256)]

Total = Annotated[int, about("How many match, on all pages together.")]
Sentence = Annotated[str, about("For people to read. Its wording may change.")]


class Deleted(TypedDict):
    deleted: Literal[True]


class Named(TypedDict):
    id: str
    name: str


class Storage(runbios.Storage):
    bytes: int
    objects: int
    where: Literal["platform"] | None

    @classmethod
    def of(cls, size: int, objects: int) -> "Storage":
        return cls(bytes=size, objects=objects, where="platform" if objects else None)
