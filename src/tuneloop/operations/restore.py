"""Puts a backup into an installation, which may be running, on either database."""

import json
import shutil
import zipfile
import zlib
from collections.abc import Iterator
from contextlib import closing, contextmanager
from dataclasses import dataclass
from pathlib import Path, PurePosixPath
from tempfile import gettempdir

import sqlalchemy as sa

from tuneloop.access import workspaces
from tuneloop.base import clock, temp_folders
from tuneloop.base import home as homes
from tuneloop.base.errors import Conflict, Invalid, Unavailable
from tuneloop.base.settings import Settings
from tuneloop.installation import artifacts_of
from tuneloop.operations import erasure, heartbeat
from tuneloop.operations.backups import FORMAT, MANIFEST, Contents, OnProgress, digests
from tuneloop.samples import duplicate_calls
from tuneloop.store import checksums, schema, secret, table_copy, tables
from tuneloop.store.artifacts import Artifacts, translate_disk_errors
from tuneloop.store.database import Connection, Database
from tuneloop.store.queries import batches, change_count, count, insert_all, upsert
from tuneloop.store.tables import keys, sources, tombstones, trainings
from tuneloop.trainings import weights


def restore(home: Path, settings: Settings, file: Path, on_progress: OnProgress, *, replace: bool) -> Contents:
    """The database changes in one transaction, after its weights are in place."""
    with _unpacked(file, on_progress) as backup, _open(home, settings) as db:
        with db.reading() as conn:
            _refuse_to_overwrite(db, conn, replace)
            before = set(conn.execute(sa.select(trainings.c.id)).scalars())
            wanted = backup.carry_over(conn)
        artifacts = artifacts_of(home, settings, backup.folder / "copies")
        if not replace:
            _refuse_to_share(home, settings, artifacts, wanted)
        contents = backup.put_weights(artifacts, wanted, on_progress)
        on_progress("Copying the database")
        with db.writing(timeout=600) as conn:
            db.allow_pauses(conn)
            _refuse_to_overwrite(db, conn, replace)
            wanted = backup.carry_over(conn)  # Again, for what was deleted or revoked meanwhile.
            with backup.db.reading() as source:
                _replace_rows(source, db, conn)
                contents.samples = count(source, tables.samples)
        unwanted = sorted(before - wanted.keys())
        try:
            if before:  # A running server may have swept away what the old database had no use for.
                backup.put_weights(artifacts, wanted, on_progress)
            while unwanted:
                artifacts.delete(unwanted[-1])
                unwanted.pop()
        except Unavailable as error:
            left = f" and delete the weights of {', '.join(unwanted)}" if unwanted else ""
            message = f"The database has been replaced. {error.message} Then use --weights-only{left}."
            raise Unavailable(message, error.code) from None
    return contents


def restore_weights(home: Path, settings: Settings, file: Path, on_progress: OnProgress) -> Contents:
    """Puts back those that the installation needs and has lost, and changes nothing else."""
    with _unpacked(file, on_progress) as backup, _open(home, settings) as db:
        with db.reading() as conn:
            wanted = digests(conn)
        return backup.put_weights(artifacts_of(home, settings, backup.folder / "copies"), wanted, on_progress)


@contextmanager
def _open(home: Path, settings: Settings) -> Iterator[Database]:
    home.mkdir(mode=0o700, parents=True, exist_ok=True)
    snapshots = settings.snapshot_before_upgrade
    with closing(schema.open_database(home, settings.postgresql_url, checkpoints=False, snapshots=snapshots)) as db:
        heartbeat.refuse_other_stores(db, heartbeat.store_of(homes.id_of(home), settings))
        yield db


def _refuse_to_share(home: Path, settings: Settings, artifacts: Artifacts, wanted: dict[str, str]) -> None:
    """Refuses storage that has these weights already: two installations would delete each other's."""
    if (settings.artifacts_url or homes.read_address(home)) and wanted.keys() & set(artifacts.training_ids()):
        raise Conflict(
            f"{settings.artifacts_url or artifacts.root} holds these weights already, for another installation. "
            "Choose another TUNELOOP_ARTIFACTS_URL or --home; or, if that one is gone for good, give --replace."
        )


@dataclass(frozen=True)
class _Backup:
    folder: Path
    db: Database

    def carry_over(self, present: Connection) -> dict[str, str]:
        """Applies later deletions and revocations to the backup. Returns the digests of the weights that it needs."""
        with self.db.writing(durable=False) as conn:
            _carry_over(present, conn)
            return digests(conn)

    def put_weights(self, artifacts: Artifacts, wanted: dict[str, str], on_progress: OnProgress) -> Contents:
        contents = Contents()
        for number, (training_id, digest) in enumerate(wanted.items(), 1):
            on_progress(f"Checking weights, {number} of {len(wanted)}")
            if artifacts.holds(training_id, digest):
                continue
            try:
                checksums.verify(source := self.folder / "weights" / training_id, digest)
            except Unavailable:
                contents.without.append(training_id)
                continue
            artifacts.root.mkdir(mode=0o700, exist_ok=True)
            draft = artifacts.adapter(training_id).with_name("restoring")
            shutil.copytree(source, draft, dirs_exist_ok=True)
            artifacts.adopt(training_id, artifacts.stage(training_id, draft))
            artifacts.drop_copy(training_id)
            contents.weights += 1
        return contents


@contextmanager
def _unpacked(file: Path, on_progress: OnProgress) -> Iterator[_Backup]:
    """The backup in a temporary folder, with its database brought to this release's schema."""
    on_progress("Reading the backup")
    with translate_disk_errors(), temp_folders.folder(Path(gettempdir()), "restore") as folder:
        _extract(file, folder)
        with closing(_upgraded(file, folder)) as db:
            with db.reading() as conn:
                if any(PurePosixPath(name).name != name or name in ("", "..") for name in digests(conn)):
                    raise _unreadable(file)
            yield _Backup(folder, db)


def _upgraded(file: Path, folder: Path) -> Database:
    try:
        with closing(schema.connect(folder, checkpoints=False)) as db, db.reading() as conn:
            if schema.revision_of(db, conn) is None:
                raise _unreadable(file)
    except Conflict:
        raise _newer(file) from None
    except Unavailable:
        raise _unreadable(file) from None
    return schema.open_database(folder, checkpoints=False, snapshots=False)


def _extract(file: Path, folder: Path) -> None:
    if not file.is_file():
        raise Invalid(f"There is no file {file}. Give one that `tuneloop backup` wrote.")
    try:
        with zipfile.ZipFile(file) as archive:
            if json.loads(archive.read(MANIFEST))["format"] > FORMAT:
                raise _newer(file)
            needed, free = sum(member.file_size for member in archive.infolist()), shutil.disk_usage(folder).free
            if needed > free:
                message = f"Unpacking {file} takes {needed / 2**30:.1f} GB. Set TMPDIR to a folder with that much room."
                raise Unavailable(message, "DISK_FULL")
            weights = [name for name in archive.namelist() if name.startswith("weights/")]
            archive.extractall(folder, [schema.FILE, *weights])
    except (zipfile.BadZipFile, zlib.error, EOFError, RuntimeError, KeyError, TypeError, ValueError):
        raise _unreadable(file) from None


def _unreadable(file: Path) -> Invalid:
    return Invalid(f"{file} is damaged, or is not a backup. Give one that `tuneloop backup` wrote.")


def _newer(file: Path) -> Conflict:
    return Conflict(f"{file} was written by a newer tuneloop. Upgrade tuneloop to restore it.")


def _refuse_to_overwrite(db: Database, conn: Connection, replace: bool) -> None:
    held = (tables.samples, tables.pipelines, tables.datasets, tables.benchmarks, tables.sources)
    if not replace and any(conn.execute(sa.select(1).select_from(table).limit(1)).first() for table in held):
        raise Conflict(f"{db.name} is in use. Restore into an empty one, or give --replace to discard what it holds.")


def _replace_rows(source: Connection, db: Database, conn: Connection) -> None:
    """Replaces the tables' rows with the backup's. Running processes keep their own rows, and reload everything."""
    changes, last_lease = change_count(conn), conn.execute(sa.select(sa.func.max(trainings.c.lease))).scalar() or 0
    own_key = tables.keys.c.process_id.is_not(None)
    their_keys = [row._asdict() for row in conn.execute(tables.keys.select().where(own_key))]
    kept = (tables.processes, tables.spool_reports, tables.changes)
    replaced = [table for table in tables.metadata.sorted_tables if table not in kept]
    table_copy.empty(conn, replaced)
    for table in replaced:
        table_copy.copy(source, db, conn, table, ~own_key if table is tables.keys else sa.true())
    if their_keys:
        workspace_id = workspaces.ensure(conn, workspaces.DEFAULT)
        insert_all(conn, tables.keys, [key | {"workspace_id": workspace_id} for key in their_keys])
    conn.execute(tables.changes.update().values(count=max(changes, change_count(source)) + 1))
    conn.execute(trainings.update().values(lease=trainings.c.lease + last_lease))


def _carry_over(present: Connection, backup: Connection) -> None:
    """Writes what a restore must not undo into the unpacked backup, so no deleted text reaches the installation.

    It is safe to repeat.
    """
    if present.execute(tombstones.select().limit(1)).first():  # Only their IDs need the secret that made them.
        secret.keep_as_replaced(backup, secret.read(present))
    _keep_deletions(present, backup)
    _keep_revocations(present, backup)
    _keep_sources(present, backup)
    for row in present.execute(tables.saved_calls.select()):
        upsert(backup, tables.saved_calls, row._asdict())


def _keep_deletions(present: Connection, backup: Connection) -> None:
    affected: set[str] = set()
    for batch in batches(present.execute(tombstones.select())):
        theirs = sa.select(tombstones.c.sample_id).where(tombstones.c.sample_id.in_([row.sample_id for row in batch]))
        known = set(backup.execute(theirs).scalars())
        if since := [row for row in batch if row.sample_id not in known]:
            insert_all(backup, tombstones, [row._asdict() for row in since])
            sample_ids = list(dict.fromkeys(duplicate_calls.resolve(backup, [row.sample_id for row in since])))
            duplicate_calls.add_tombstones(backup, sample_ids, clock.now())
            users = erasure.erase_deleted(backup, sample_ids)
            affected.update(past.pipeline.id for past in users)
    for pipeline_id in affected:
        weights.release_due(backup, pipeline_id)


def _keep_revocations(present: Connection, backup: Connection) -> None:
    """A key that the backup lacks is added as revoked: a later restore, or TUNELOOP_API_KEY, could bring it back."""
    for name, key in _with_workspace_names(present, keys, keys.c.revoked_at.is_not(None)):
        revoking = keys.update().where(keys.c.digest == key["digest"]).values(revoked_at=key["revoked_at"])
        if not backup.execute(revoking).rowcount:
            backup.execute(keys.insert(), key | {"workspace_id": workspaces.ensure(backup, name)})
    backup.execute(tables.sessions.delete())  # Some have signed out since.


def _keep_sources(present: Connection, backup: Connection) -> None:
    """Keeps the present sources' settings, which are the latest decision on what may be saved, and for how long."""
    ids: dict[str, str] = dict(backup.execute(sa.select(*tables.workspaces.c["name", "id"])).all())
    for name, source in _with_workspace_names(present, sources):
        if name in ids:
            upsert(backup, sources, source | {"workspace_id": ids[name]})


def _with_workspace_names(
    conn: Connection, table: sa.Table, *which: sa.ColumnElement[bool]
) -> list[tuple[str, dict[str, object]]]:
    """A backup of another installation has other IDs for the same workspaces."""
    names: dict[str, str] = dict(conn.execute(sa.select(*tables.workspaces.c["id", "name"])).all())
    return [(names[row.workspace_id], row._asdict()) for row in conn.execute(table.select().where(*which))]
