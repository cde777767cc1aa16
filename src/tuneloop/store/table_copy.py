"""Copies rows between two databases of one schema, which need not be this release's."""

from collections.abc import Sequence
from typing import Any

import sqlalchemy as sa

from tuneloop.store.database import Connection, Database


def empty(conn: Connection, tables: Sequence[sa.Table]) -> None:
    for table in reversed(tables):
        conn.execute(table.delete())


def copy(source: Connection, db: Database, conn: Connection, table: sa.Table, *which: sa.ColumnElement[bool]) -> None:
    """Copies the rows of `table` from `source` into `conn`, a write on `db`."""
    columns = [_as_stored(column) for column in table.columns]
    with source.execute(sa.select(*columns).where(*which).execution_options(yield_per=100)) as rows:
        db.load(conn, table.name, [column.name for column in table.columns], rows)


def _as_stored(column: sa.Column[Any]) -> sa.ColumnElement[Any]:
    return sa.cast(column, sa.Text) if isinstance(column.type, sa.JSON) else sa.type_coerce(column, sa.types.NullType)
