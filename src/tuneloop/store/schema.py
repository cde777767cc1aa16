"""Opens a database, and brings it to this release's schema."""

from pathlib import Path

import sqlalchemy as sa
from alembic import command
from alembic.config import Config
from alembic.util import CommandError

from tuneloop.errors import Conflict, Unavailable
from tuneloop.store.database import Database


def open_database(path: Path) -> Database:
    try:
        db = Database(path)
    except sa.exc.DatabaseError as error:
        raise Unavailable(f"{path} cannot be opened ({error.orig}).", "DATABASE_UNAVAILABLE") from None
    config = Config()
    config.set_main_option("script_location", "tuneloop.store:migrations")
    try:
        with db.writing(quiet=True) as conn:
            config.attributes["connection"] = conn
            command.upgrade(config, "head")
    except CommandError:
        db.close()
        raise Conflict(f"{path} was written by a newer tuneloop. Upgrade tuneloop to open it.") from None
    return db
