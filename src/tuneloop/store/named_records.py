"""Things that a workspace keeps under a name of their own and edits by revision: graders and rubrics."""

from dataclasses import dataclass
from datetime import datetime
from typing import Any, Generic, TypeVar

import sqlalchemy as sa

from tuneloop.base import clock
from tuneloop.base.errors import Conflict, Invalid, NotFound, Unprocessable
from tuneloop.base.ids import new_id
from tuneloop.store.database import Connection
from tuneloop.store.queries import from_json, to_json

T = TypeVar("T")

MAX_KEPT = 200


@dataclass(frozen=True)
class Saved(Generic[T]):
    """A stored grader or rubric."""

    id: str
    workspace_id: str
    content: T
    revision: int
    created_by: str
    created_at: datetime
    updated_at: datetime


@dataclass(frozen=True)
class NamedRecords(Generic[T]):
    """Lists, creates, edits and deletes the records of one table. `kind` is a dataclass with a `name`."""

    table: sa.Table
    kind: type[T]
    noun: str
    id_prefix: str

    def all(self, conn: Connection, workspace_id: str, *which: sa.ColumnElement[bool]) -> list[Saved[T]]:
        """Oldest first."""
        query = self.table.select().where(self.table.c.workspace_id == workspace_id, *which)
        found = conn.execute(query.order_by(self.table.c.created_at, self.table.c.id))
        rows: list[dict[str, Any]] = [row._asdict() | {"content": from_json(self.kind, row.content)} for row in found]
        return [Saved(**row) for row in rows]

    def get(self, conn: Connection, workspace_id: str, id_or_name: str) -> Saved[T]:
        by_id = self.all(conn, workspace_id, self.table.c.id == id_or_name)
        found = by_id or self._named(conn, workspace_id, id_or_name)
        if not found:
            raise NotFound(f"No {self.noun} has the ID or name {id_or_name[:80]!r}. List them, or create it first.")
        return found[0]

    def create(self, conn: Connection, workspace_id: str, content: T, actor: str) -> Saved[T]:
        if len(self.all(conn, workspace_id)) >= MAX_KEPT:
            raise Unprocessable(f"A workspace has at most {MAX_KEPT} {self.noun}s. Delete one.", "TOO_MANY")
        made = {"id": new_id(self.id_prefix), "workspace_id": workspace_id, "created_by": actor}
        columns = self._columns(conn, workspace_id, made["id"], content)
        conn.execute(self.table.insert().values(**made, **columns, created_at=columns["updated_at"], revision=1))
        return self.get(conn, workspace_id, made["id"])

    def edit(self, conn: Connection, saved: Saved[T], content: T, expected_revision: int | None) -> Saved[T]:
        if expected_revision not in (None, saved.revision):
            message = f"The {self.noun} has changed since you read it. Read it again, then edit."
            raise Conflict(message, "REVISION_MISMATCH")
        columns = self._columns(conn, saved.workspace_id, saved.id, content) | {"revision": saved.revision + 1}
        conn.execute(self.table.update().where(self.table.c.id == saved.id).values(columns))
        return self.get(conn, saved.workspace_id, saved.id)

    def delete(self, conn: Connection, saved: Saved[T]) -> None:
        conn.execute(self.table.delete().where(self.table.c.id == saved.id))

    def _named(self, conn: Connection, workspace_id: str, name: str) -> list[Saved[T]]:
        everything = self.all(conn, workspace_id)
        return [saved for saved in everything if vars(saved.content)["name"].casefold() == name.strip().casefold()]

    def _columns(self, conn: Connection, workspace_id: str, own_id: str, content: T) -> dict[str, Any]:
        name = vars(content)["name"]
        if "/" in name or not name.strip("."):
            raise Invalid("name stands for the ID in an address, so it cannot have a slash, or be only dots.")
        if any(other.id != own_id for other in self._named(conn, workspace_id, name)):
            raise Conflict(f"Another {self.noun} has this name. Choose a different one.", "NAME_TAKEN")
        return {"content": to_json(content), "updated_at": clock.now()}
