"""Routes for keys."""

from typing import Annotated

from pydantic import Field, StringConstraints
from typing_extensions import TypedDict

from tuneloop.access import keys
from tuneloop.access.keys import Key, Scope
from tuneloop.api.common import Body, IsAdmin, Name, new_router
from tuneloop.api.views import about
from tuneloop.samples.tags import SLUG

router = new_router("/api/keys", "keys")


class KeyBody(Body):
    name: Name
    scopes: Annotated[list[Scope], Field(min_length=1, fail_fast=True)] = ["inference"]
    workspace: Annotated[str, StringConstraints(pattern=f"^{SLUG.pattern}$")] | None = None


class KeyReply(TypedDict):
    key: Key


class NewKey(KeyReply):
    secret: Annotated[str, about("The key itself. It is never shown again.")]


class KeyList(TypedDict):
    keys: list[Key]


@router.post("")
def create_key(ctx: IsAdmin, body: KeyBody) -> NewKey:
    """Make a key, and show it once."""
    with ctx.db.writing() as conn:
        key, secret = keys.create(conn, ctx.caller, body.name, body.scopes, body.workspace)
    return {"key": key, "secret": secret}


@router.get("")
def list_keys(ctx: IsAdmin) -> KeyList:
    """List the keys, without their secrets."""
    with ctx.db.reading() as conn:
        return {"keys": keys.visible_to(conn, ctx.caller)}


@router.delete("/{key_id}")
def revoke_key(ctx: IsAdmin, key_id: str) -> KeyReply:
    """Revoke a key."""
    with ctx.db.writing() as conn:
        return {"key": keys.revoke(conn, ctx.caller, key_id)}
