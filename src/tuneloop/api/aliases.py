"""Routes for aliases."""

from datetime import datetime
from typing import Annotated

from pydantic import StringConstraints
from typing_extensions import TypedDict

from tuneloop.api import runbios
from tuneloop.api.common import Body, CanRead, CanWrite, Deleted, new_router
from tuneloop.api.views import From, View, same
from tuneloop.pipelines import aliases

router = new_router("/api/inference/aliases", "aliases")
_alias = From[aliases.Alias]()


class AliasBody(Body):
    target_inference_id: str
    origin: Annotated[str, StringConstraints(max_length=200)] | None = None


class Alias(View[aliases.Alias], runbios.Alias):
    workspace_id: str = same()
    name: str = same()
    target_inference_id: str = _alias(lambda a: a.training_id, "A version's deployment ID.")
    previous_target_inference_id: str | None = _alias(lambda a: a.previous_id)
    set_by: str = same()
    origin: str | None = same()
    created_at: datetime = same()
    updated_at: datetime = same()


class AliasReply(TypedDict):
    alias: Alias


class AliasList(TypedDict):
    aliases: list[Alias]


@router.get("")
def list_aliases(ctx: CanRead) -> AliasList:
    """List the aliases."""
    with ctx.db.reading() as conn:
        return {"aliases": [Alias(alias) for alias in aliases.list_all(conn, ctx.workspace_id)]}


@router.put("/{name:path}")
def set_alias(ctx: CanWrite, name: str, body: AliasBody) -> AliasReply:
    """Point a model name at a version's deployment."""
    origin = ctx.installation.redactor.json(body.origin).value
    with ctx.db.writing() as conn:
        alias = aliases.point(conn, ctx.workspace_id, name, body.target_inference_id, ctx.caller.name, origin)
    return {"alias": Alias(alias)}


@router.delete("/{name:path}")
def delete_alias(ctx: CanWrite, name: str) -> Deleted:
    """Delete an alias."""
    with ctx.db.writing() as conn:
        aliases.delete(conn, ctx.workspace_id, name)
    return {"deleted": True}
