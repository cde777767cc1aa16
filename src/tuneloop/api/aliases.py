"""Routes for aliases."""

from datetime import datetime
from typing import Annotated

from pydantic import StringConstraints
from typing_extensions import TypedDict

from tuneloop.api import runbios
from tuneloop.api.common import Body, CurrentInstallation, Deleted, Reader, Writer, new_router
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
def list_aliases(installation: CurrentInstallation, caller: Reader) -> AliasList:
    """List the aliases."""
    with installation.db.reading() as conn:
        return {"aliases": [Alias(alias) for alias in aliases.list_all(conn, caller.workspace_id)]}


@router.put("/{name:path}")
def set_alias(installation: CurrentInstallation, caller: Writer, name: str, body: AliasBody) -> AliasReply:
    """Point a model name at a version's deployment."""
    origin = installation.redactor.json(body.origin).value
    with installation.db.writing() as conn:
        alias = aliases.point(conn, caller.workspace_id, name, body.target_inference_id, caller.name, origin)
    return {"alias": Alias(alias)}


@router.delete("/{name:path}")
def delete_alias(installation: CurrentInstallation, caller: Writer, name: str) -> Deleted:
    """Delete an alias."""
    with installation.db.writing() as conn:
        aliases.delete(conn, caller.workspace_id, name)
    return {"deleted": True}
