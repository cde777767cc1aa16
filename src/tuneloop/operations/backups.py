"""A backup is a zip file: a snapshot of the database as a SQLite file, and the weights that it refers to."""

import json
import os
import shutil
import zipfile
from collections.abc import Callable
from contextlib import ExitStack, closing
from dataclasses import dataclass, field
from importlib.metadata import version
from pathlib import Path

import sqlalchemy as sa

from tuneloop.base import clock, temp_folders
from tuneloop.base.errors import Conflict, Invalid, Unavailable
from tuneloop.base.settings import Settings
from tuneloop.installation import artifacts_of
from tuneloop.store import schema, tables
from tuneloop.store.artifacts import Artifacts, translate_disk_errors
from tuneloop.store.database import Connection, Database
from tuneloop.store.fsync import sync
from tuneloop.store.queries import count
from tuneloop.store.tables import trainings

FORMAT = 1
MANIFEST = "tuneloop-backup.json"
_TRIES = 3
_LEFT_BY_THE_FIRST_RELEASE = ".tuneloop-backup-????????"  # A copy of the database, from a backup that was killed.

OnProgress = Callable[[str], None]


@dataclass
class Contents:
    """What a backup or a restore copied."""

    samples: int = 0
    weights: int = 0
    without: list[str] = field(default_factory=list)  # Trainings whose weights were missing or damaged.


def back_up(home: Path, settings: Settings, file: Path, on_progress: OnProgress) -> Contents:
    if file.exists():
        raise Conflict(f"{file} exists already. Choose another name.")
    if not file.parent.is_dir():
        raise Invalid(f"There is no folder {file.parent}. Make it, or choose another.")
    if not settings.database_url and not (home / schema.FILE).exists():
        raise Invalid(f"{home} holds no installation. Run this on a server's machine, with its --home.")
    with ExitStack() as stack, translate_disk_errors():
        # Never migrated: an older release may be serving it.
        db = stack.enter_context(closing(schema.connect(home, settings.postgresql_url, checkpoints=False)))
        with db.reading() as conn:
            if schema.revision_of(db, conn) is None:
                raise Invalid(f"{db.name} holds no installation. Check TUNELOOP_DATABASE_URL and --home.")
        for abandoned in file.parent.glob(_LEFT_BY_THE_FIRST_RELEASE):
            shutil.rmtree(abandoned, ignore_errors=True)
        for _ in range(_TRIES):
            with temp_folders.folder(file.parent, "backup") as folder:
                artifacts = artifacts_of(home, settings, folder / "copies")
                contents = _write(db, artifacts, folder, on_progress)
                with db.reading() as conn:
                    released_meanwhile = set(contents.without) - digests(conn).keys()
                if not released_meanwhile:
                    (folder / "backup").rename(file)
                    sync(file.parent)
                    return contents
    raise Unavailable("Weights kept being deleted while they were copied. Try again.")


def digests(conn: Connection) -> dict[str, str]:
    query = sa.select(trainings.c.id, trainings.c.weights_digest).where(trainings.c.has_weights)
    return dict(conn.execute(query).all())


def _write(db: Database, artifacts: Artifacts, folder: Path, on_progress: OnProgress) -> Contents:
    on_progress("Copying the database")
    schema.snapshot(db, folder / schema.FILE)
    with closing(schema.connect(folder, checkpoints=False)) as copy, copy.reading() as conn:
        contents, wanted = Contents(count(conn, tables.samples)), digests(conn)
    with os.fdopen(os.open(folder / "backup", os.O_WRONLY | os.O_CREAT, 0o600), "wb") as output:
        with zipfile.ZipFile(output, "w", strict_timestamps=False) as archive:
            about = {"format": FORMAT, "release": version("tuneloop"), "made_at": clock.now().isoformat()}
            archive.writestr(MANIFEST, json.dumps(about))
            archive.write(folder / schema.FILE, schema.FILE, zipfile.ZIP_DEFLATED, compresslevel=1)
            for number, (training_id, digest) in enumerate(wanted.items(), 1):
                on_progress(f"Copying weights, {number} of {len(wanted)}")
                try:
                    artifacts.check(training_id, digest)
                    for path in sorted(artifacts.adapter(training_id).glob("[!.]*")):
                        archive.write(path, f"weights/{training_id}/{path.name}")
                    contents.weights += 1
                except (Unavailable, FileNotFoundError) as error:
                    if isinstance(error, Unavailable) and error.code != "WEIGHTS_DAMAGED":
                        raise
                    contents.without.append(training_id)
                artifacts.drop_copy(training_id)
        output.flush()
        os.fsync(output.fileno())
    return contents
