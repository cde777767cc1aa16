"""Routes for aliases."""

from typing import Annotated

from fastapi import APIRouter
from pydantic import StringConstraints

from tuneloop.api.common import Body, CurrentInstallation, Json, Reader, Writer
from tuneloop.pipelines import aliases
from tuneloop.pipelines.aliases import Alias

router = APIRouter(prefix="/api/inference/aliases", tags=["aliases"])


class AliasBody(Body):
    target_inference_id: str
    origin: Annotated[str, StringConstraints(max_length=200)] | None = None


@router.get("")
def list_aliases(installation: CurrentInstallation, caller: Reader) -> Json:
    with installation.db.reading() as conn:
        return {"aliases": [_alias(alias) for alias in aliases.list_all(conn, caller.workspace_id)]}


@router.put("/{name:path}")
def set_alias(installation: CurrentInstallation, caller: Writer, name: str, body: AliasBody) -> Json:
    origin = installation.redactor.json(body.origin).value
    with installation.db.writing() as conn:
        return {
            "alias": _alias(
                aliases.point(conn, caller.workspace_id, name, body.target_inference_id, caller.name, origin)
            )
        }


@router.delete("/{name:path}")
def delete_alias(installation: CurrentInstallation, caller: Writer, name: str) -> Json:
    with installation.db.writing() as conn:
        aliases.delete(conn, caller.workspace_id, name)
    return {"deleted": True}


def _alias(alias: Alias) -> Json:
    return {
        **{
            name: getattr(alias, name)
            for name in ("workspace_id", "name", "set_by", "origin", "created_at", "updated_at")
        },
        "target_inference_id": alias.training_id,
        "previous_target_inference_id": alias.previous_id,
        "shadows_inference_id": None,
    }
