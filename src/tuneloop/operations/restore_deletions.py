"""What a restore must not undo. It is written into the unpacked backup, so no deleted text reaches the installation."""

import sqlalchemy as sa

from tuneloop.access import workspaces
from tuneloop.base import clock
from tuneloop.operations import erasure
from tuneloop.samples import duplicate_calls
from tuneloop.store import secret, tables
from tuneloop.store.database import Connection
from tuneloop.store.queries import batches, insert_all, upsert
from tuneloop.store.tables import keys, sources, tombstones
from tuneloop.trainings import weights


def carry_over(present: Connection, backup: Connection) -> None:
    """From the installation as it is into a write on the backup. It is safe to repeat."""
    if present.execute(tombstones.select().limit(1)).first():  # Only their IDs need the secret that made them.
        secret.keep_as_replaced(backup, secret.read(present))
    _deletions(present, backup)
    _revocations(present, backup)
    _sources(present, backup)
    for row in present.execute(tables.saved_calls.select()):
        upsert(backup, tables.saved_calls, row._asdict())


def _deletions(present: Connection, backup: Connection) -> None:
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


def _revocations(present: Connection, backup: Connection) -> None:
    """A key that the backup lacks is added as revoked: a later restore, or TUNELOOP_API_KEY, could bring it back."""
    for name, key in _with_workspace_names(present, keys, keys.c.revoked_at.is_not(None)):
        revoking = keys.update().where(keys.c.digest == key["digest"]).values(revoked_at=key["revoked_at"])
        if not backup.execute(revoking).rowcount:
            backup.execute(keys.insert(), key | {"workspace_id": workspaces.ensure(backup, name)})
    backup.execute(tables.sessions.delete())  # Some have signed out since.


def _sources(present: Connection, backup: Connection) -> None:
    """Their settings are the newest word on what may be saved, and for how long."""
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
