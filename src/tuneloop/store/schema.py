"""Opens a database, and brings it to this release's schema."""

from contextlib import ExitStack
from pathlib import Path

import sqlalchemy as sa
from alembic import command
from alembic.config import Config
from alembic.util import CommandError

from tuneloop.errors import Conflict, Unavailable
from tuneloop.store.database import Database


def open_database(path: Path) -> Database:
    config = Config()
    config.set_main_option("script_location", "tuneloop.store:migrations")
    with ExitStack() as unless_opened:
        try:
            db = Database(path)
            unless_opened.callback(db.close)
            with db.writing(quiet=True) as conn:
                config.attributes["connection"] = conn
                command.upgrade(config, "head")
        except CommandError:
            raise Conflict(f"{path} was written by a newer tuneloop. Upgrade tuneloop to open it.") from None
        except (OSError, sa.exc.DatabaseError) as error:
            cause = error.strerror if isinstance(error, OSError) else error.orig
            advice = "Check that it is tuneloop's database, and that you may write to it."
            raise Unavailable(f"{path} cannot be opened ({cause}). {advice}", "DATABASE_UNAVAILABLE") from None
        unless_opened.pop_all()
    return db
