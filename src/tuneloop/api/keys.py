"""Routes for keys."""

from dataclasses import asdict
from typing import Annotated

from fastapi import APIRouter
from pydantic import Field, StringConstraints

from tuneloop.access import keys
from tuneloop.access.keys import Scope
from tuneloop.api.common import Admin, Body, CurrentInstallation, Json, Name
from tuneloop.samples.tags import SLUG

router = APIRouter(prefix="/api/keys", tags=["keys"])


class KeyBody(Body):
    name: Name
    scopes: Annotated[list[Scope], Field(min_length=1, fail_fast=True)] = ["inference"]
    workspace: Annotated[str, StringConstraints(pattern=f"^{SLUG.pattern}$")] | None = None


@router.post("")
def create_key(installation: CurrentInstallation, caller: Admin, body: KeyBody) -> Json:
    with installation.db.writing() as conn:
        key, secret = keys.create(conn, caller, body.name, body.scopes, body.workspace)
    return {"key": asdict(key), "secret": secret}


@router.get("")
def list_keys(installation: CurrentInstallation, caller: Admin) -> Json:
    with installation.db.reading() as conn:
        return {"keys": [asdict(key) for key in keys.visible_to(conn, caller)]}


@router.delete("/{key_id}")
def revoke_key(installation: CurrentInstallation, caller: Admin, key_id: str) -> Json:
    with installation.db.writing() as conn:
        return {"key": asdict(keys.revoke(conn, caller, key_id))}
