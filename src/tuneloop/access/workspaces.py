"""A workspace owns keys, samples and pipelines, and sees no other's."""

from tuneloop.base import clock
from tuneloop.base.ids import new_id
from tuneloop.store.database import Connection
from tuneloop.store.tables import workspaces

# The operator's own. Only its admins reach into the others.
DEFAULT = "default"


def ensure(conn: Connection, name: str) -> str:
    """The ID of the workspace called `name`, which is made if it is new."""
    if found := conn.execute(workspaces.select().where(workspaces.c.name == name)).first():
        return str(found.id)
    workspace_id = new_id("ws")
    conn.execute(workspaces.insert().values(id=workspace_id, name=name, created_at=clock.now()))
    return workspace_id
