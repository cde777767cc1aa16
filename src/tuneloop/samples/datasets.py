"""Datasets: saved filters, evaluated whenever they are read."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, fields
from datetime import datetime
from typing import Any

import sqlalchemy as sa

from tuneloop.base import clock
from tuneloop.base.errors import Conflict, NotFound
from tuneloop.base.ids import new_id
from tuneloop.samples import hashes
from tuneloop.samples.filters import Definition, Where
from tuneloop.store.database import Connection
from tuneloop.store.queries import count
from tuneloop.store.tables import datasets


@dataclass(frozen=True)
class Dataset:
    """A named filter on samples."""

    id: str
    workspace_id: str
    name: str
    definition: Definition
    revision: int
    created_by: str
    created_at: datetime
    updated_at: datetime

    @property
    def where(self) -> Where:
        return self.definition.where(self.workspace_id)


def get(conn: Connection, workspace_id: str, dataset_id: str) -> Dataset:
    found = _load(conn, workspace_id, datasets.c.id == dataset_id)
    if not found:
        raise NotFound(f"No dataset has the ID {dataset_id[:80]!r}. List the datasets to see their IDs.")
    return found[0]


def get_all(conn: Connection, workspace_id: str, dataset_ids: Sequence[str]) -> list[Dataset]:
    return [get(conn, workspace_id, dataset_id) for dataset_id in dataset_ids]


def named_like(conn: Connection, workspace_id: str, text: str) -> list[Dataset]:
    """The most recently changed first."""
    return _load(conn, workspace_id, datasets.c.folded_name.contains(hashes.fold(text), autoescape=True))


def create(conn: Connection, workspace_id: str, name: str, definition: Definition, actor: str) -> Dataset:
    dataset_id = new_id("ds")
    columns = _columns(conn, workspace_id, dataset_id, name, definition)
    made = {"id": dataset_id, "workspace_id": workspace_id, "created_by": actor, "created_at": columns["updated_at"]}
    conn.execute(datasets.insert().values(**columns, **made, revision=1))
    return get(conn, workspace_id, dataset_id)


def edit(
    conn: Connection, dataset: Dataset, name: str | None, changes: Mapping[str, Any], expected_revision: int | None
) -> Dataset:
    definition = Definition.model_validate(dataset.definition.model_dump() | dict(changes))
    if expected_revision not in (None, dataset.revision):
        raise Conflict("The dataset has changed since you read it. Read it again, then edit.", "REVISION_MISMATCH")
    columns = _columns(conn, dataset.workspace_id, dataset.id, name or dataset.name, definition)
    conn.execute(datasets.update().where(datasets.c.id == dataset.id).values(**columns, revision=dataset.revision + 1))
    return get(conn, dataset.workspace_id, dataset.id)


def delete(conn: Connection, dataset: Dataset) -> None:
    conn.execute(datasets.delete().where(datasets.c.id == dataset.id))


def _columns(conn: Connection, workspace_id: str, dataset_id: str, name: str, definition: Definition) -> dict[str, Any]:
    folded = hashes.fold(name)
    others = (datasets.c.workspace_id == workspace_id, datasets.c.id != dataset_id)
    if count(conn, datasets, *others, datasets.c.folded_name == folded):
        raise Conflict("Another dataset has this name. Choose a different one.", "DATASET_NAME_TAKEN")
    stored = definition.model_dump(mode="json")
    return {"name": name, "folded_name": folded, "definition": stored, "updated_at": clock.now()}


def _load(conn: Connection, workspace_id: str, which: sa.ColumnElement[bool]) -> list[Dataset]:
    columns = [datasets.c[field.name] for field in fields(Dataset)]
    query = sa.select(*columns).where(datasets.c.workspace_id == workspace_id, which)
    rows = conn.execute(query.order_by(datasets.c.updated_at.desc())).mappings()
    return [Dataset(**{**row, "definition": Definition.model_validate(row["definition"])}) for row in rows]
