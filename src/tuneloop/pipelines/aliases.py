"""Aliases: names of one's own choosing that point at a version."""

import re
from dataclasses import asdict, dataclass
from datetime import datetime

import sqlalchemy as sa

from tuneloop.base import clock
from tuneloop.base.errors import Conflict, Invalid, NotFound
from tuneloop.store.database import Connection
from tuneloop.store.queries import count, upsert
from tuneloop.store.tables import aliases, trainings

_NAME = re.compile(r"[A-Za-z0-9][A-Za-z0-9._:/-]{0,127}")


@dataclass(frozen=True)
class Alias:
    """A model name that stays with one version."""

    workspace_id: str
    name: str
    training_id: str
    previous_id: str | None
    set_by: str
    origin: str | None
    created_at: datetime
    updated_at: datetime


def list_all(conn: Connection, workspace_id: str) -> list[Alias]:
    query = aliases.select().where(aliases.c.workspace_id == workspace_id).order_by(aliases.c.name)
    return [Alias(**row._mapping) for row in conn.execute(query)]


def point(conn: Connection, workspace_id: str, name: str, training_id: str, actor: str, origin: str | None) -> Alias:
    """Creates an alias, or moves it to another version."""
    if not _NAME.fullmatch(name):
        raise Invalid("An alias is up to 128 letters, digits and . _ : / -, and starts with a letter or digit.")
    versions = (trainings.c.workspace_id == workspace_id, trainings.c.version.is_not(None))
    has_weights = conn.scalar(sa.select(trainings.c.has_weights).where(*versions, trainings.c.id == training_id))
    if has_weights is None:
        raise NotFound("No deployment has this ID. A pipeline's versions each give theirs.")
    if not has_weights:
        raise Conflict("This version's weights have been deleted. Choose a later one.", "DEPLOYMENT_NOT_RUNNING")
    if count(conn, trainings, *versions, trainings.c.id == name):
        raise Conflict("This name is a deployment's ID. Choose another.", "ALIAS_NAME_IS_A_DEPLOYMENT")
    now = clock.now()
    before = next((alias for alias in list_all(conn, workspace_id) if alias.name == name), None)
    previous_id, created_at = (before.training_id, before.created_at) if before else (None, now)
    alias = Alias(workspace_id, name, training_id, previous_id, actor, origin, created_at, now)
    upsert(conn, aliases, asdict(alias))
    return alias


def delete(conn: Connection, workspace_id: str, name: str) -> None:
    if not conn.execute(
        aliases.delete().where(aliases.c.workspace_id == workspace_id, aliases.c.name == name)
    ).rowcount:
        raise NotFound("No alias has this name. List the aliases to see them.")
