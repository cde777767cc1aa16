"""Opens a database, and brings it to this release's schema."""

from collections.abc import Iterator
from contextlib import ExitStack, closing, contextmanager
from pathlib import Path

import sqlalchemy as sa
from alembic import command
from alembic.config import Config
from alembic.migration import MigrationContext
from alembic.script import ScriptDirectory

from tuneloop.base.errors import Conflict, Unavailable
from tuneloop.store import table_copy
from tuneloop.store.database import Connection, Database
from tuneloop.store.fsync import sync
from tuneloop.store.sqlite import Sqlite, delete_files

FILE = "tuneloop.db"
SNAPSHOT = "before-upgrade.db"
MIGRATIONS = "tuneloop.store:migrations"


def connect(home: Path, url: str | None = None, *, checkpoints: bool = True) -> Database:
    """Opens the database without migrating it. For `checkpoints`, see `Sqlite`."""
    if url:
        from tuneloop.store.postgresql import PostgreSql

        return PostgreSql(url)
    with _opening(str(home / FILE)):
        return Sqlite(home / FILE, checkpoints=checkpoints)


def open_database(home: Path, url: str | None = None, *, checkpoints: bool = True, snapshots: bool = True) -> Database:
    """Opens the database and migrates it."""
    with ExitStack() as unless_opened:
        db = unless_opened.enter_context(closing(connect(home, url, checkpoints=checkpoints)))
        with _opening(db.name):
            _upgrade(db, home / SNAPSHOT, snapshots)
        unless_opened.pop_all()
    return db


def revision_of(db: Database, conn: Connection) -> str | None:
    """None for a database that is not tuneloop's yet."""
    revision = MigrationContext.configure(conn).get_current_revision()
    if revision and revision not in _revisions():
        raise Conflict(f"{db.name} was written by a newer tuneloop. Upgrade tuneloop to open it.")
    return revision


def snapshot(db: Database, path: Path) -> None:
    """Copies a consistent snapshot of either database into a SQLite file of the same schema. Writes go on meanwhile."""
    delete_files(path)
    path.touch(mode=0o600)
    if isinstance(db, Sqlite):
        db.copy_to(path)
        return
    with db.reading() as source, closing(Sqlite(path, checkpoints=False)) as copy, copy.writing() as conn:
        _migrate(conn, revision_of(db, source) or "base")
        found = sa.MetaData()
        found.reflect(conn)
        tables = [table for table in found.sorted_tables if table.name != "alembic_version"]
        table_copy.empty(conn, tables)
        for table in tables:
            table_copy.copy(source, copy, conn, table)


def _upgrade(db: Database, snapshot_path: Path, snapshots: bool) -> None:
    """In one transaction, so that a failure changes nothing. The snapshot then stays, and otherwise goes."""
    with db.writing(timeout=3600) as conn:
        if (revision := revision_of(db, conn)) != _revisions()[0]:
            db.allow_pauses(conn)
            if revision and snapshots:
                snapshot(db, snapshot_path)
                sync(snapshot_path)
            _migrate(conn, "head")
    delete_files(snapshot_path)


def _config() -> Config:
    config = Config()
    config.set_main_option("script_location", MIGRATIONS)
    return config


def _revisions() -> list[str]:
    """The newest first."""
    return [script.revision for script in ScriptDirectory.from_config(_config()).walk_revisions()]


def _migrate(conn: Connection, revision: str) -> None:
    config = _config()
    config.attributes["connection"] = conn
    command.upgrade(config, revision)


@contextmanager
def _opening(name: str) -> Iterator[None]:
    try:
        yield
    except (OSError, sa.exc.DatabaseError) as error:
        cause = error.strerror if isinstance(error, OSError) else str(error.orig).partition("\n")[0]
        advice = "Check that it is tuneloop's database, and that you may write to it."
        raise Unavailable(f"{name} cannot be opened ({cause}). {advice}", "DATABASE_UNAVAILABLE") from None
