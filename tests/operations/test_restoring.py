"""A restore undoes no deletion, no revocation and no withdrawal of consent."""

import sqlite3
import zipfile
from contextlib import closing

import pytest
import sqlalchemy as sa

from tests.console.visiting import Session
from tests.support.lessons import lesson, teach, train_on, trainings, user
from tests.support.samples import capture, listed, with_key
from tests.support.server import serving
from tests.support.waiting import eventually
from tuneloop.base.errors import Unavailable
from tuneloop.operations import background_tasks, backups, call_records, restore
from tuneloop.store import schema, tables
from tuneloop.trainings import rows

pytestmark = pytest.mark.slow

PRIVATE = "the zebra is behind the piano"


def back_up(server, file):
    backups.back_up(server.home, server.installation.settings, file, print)
    return file


def replace_with(server, file, tell=print):
    return restore.restore(server.home, server.installation.settings, file, tell, replace=True)


def in_the_first_schema(file):
    with zipfile.ZipFile(file) as archive:
        manifest, newer = archive.read(backups.MANIFEST), archive.extract(schema.FILE, file.parent / "newer")
    (older := file.parent / "older").mkdir()
    with closing(schema.connect(older)) as db, db.writing() as conn:
        schema._migrate(conn, "0001")
    with closing(sqlite3.connect(older / schema.FILE)) as conn:
        conn.execute("ATTACH ? AS newer", [newer])
        for (table,) in conn.execute("SELECT name FROM main.sqlite_master WHERE type = 'table'").fetchall():
            if table not in ("alembic_version", "changes", "sqlite_sequence"):
                columns = ", ".join(f'"{one[1]}"' for one in conn.execute(f"PRAGMA main.table_info({table})"))
                conn.execute(f"INSERT INTO main.{table} SELECT {columns} FROM newer.{table}")
        conn.commit()
    with zipfile.ZipFile(file, "w") as archive:
        archive.writestr(backups.MANIFEST, manifest)
        archive.write(older / schema.FILE, schema.FILE)
    return file


@pytest.mark.parametrize("written", [lambda file: file, in_the_first_schema])
def test_what_was_deleted_revoked_or_switched_off_since_a_backup_stays_so(server, tmp_path, written):
    server.pipeline(enabled=False)
    kept, deleted = capture(server), capture(server, PRIVATE, request_id="first")
    working, revoked = with_key(server, "loop:read"), with_key(server, "loop:read")
    signed_out = Session(working)
    file, cookies = written(back_up(server, tmp_path / "backup.zip")), signed_out.http.cookies.copy()
    later = capture(server, f"Again, {PRIVATE}", request_id="second")
    for sample_id in (deleted, later):
        server.loop.delete_trace(sample_id)
    server.call("DELETE", f"/api/keys/{revoked.key_id}")
    signed_out.post("/sign-out")
    server.call("PUT", "/api/loop/configs/support", {"enabled": False})
    discarded = with_key(server, "loop:read")

    assert replace_with(server, file).samples == 1
    eventually(lambda: discarded.request("GET", "/api/loop/stats").status_code == 401)
    assert [one.request("GET", "/api/loop/stats").status_code for one in (working, revoked)] == [200, 401]
    assert signed_out.request("GET", "/", cookies=cookies).status_code == 401
    assert capture(server) is None
    server.call("PUT", "/api/loop/configs/support", {"enabled": True})
    assert capture(server, PRIVATE, request_id="first") is None
    assert capture(server, f"Again, {PRIVATE}", request_id="second") is None
    assert listed(server) == [kept] and not server.holds(PRIVATE)


def test_a_deletion_and_a_revocation_during_a_restore_hold(server, tmp_path):
    server.pipeline(enabled=False)
    sample_id, key = capture(server, PRIVATE), with_key(server, "loop:read")

    def meanwhile(said):
        if said == "Copying the database":
            server.loop.delete_trace(sample_id)
            server.call("DELETE", f"/api/keys/{key.key_id}")

    replace_with(server, back_up(server, tmp_path / "backup.zip"), meanwhile)
    revoked = [one["id"] for one in server.call("GET", "/api/keys")["keys"] if one["revoked_at"]]
    assert (listed(server), revoked) == ([], [key.key_id])


def test_a_restored_version_that_learned_a_deleted_sample_is_rebuilt_and_older_weights_stay_gone(server, tmp_path):
    server.pipeline()
    teach(server, lesson("cards", 100))
    server.work()
    second = train_on(server, "loans")
    file = back_up(server, tmp_path / "backup.zip")
    with server.installation.db.reading() as conn:
        learned = rows.of_training(conn, trainings(server)[0]["run_id"], "train")[0].sample_id
    assert server.loop.delete_trace(learned)["rebuilds"]
    server.work()

    replace_with(server, file)
    assert learned not in listed(server) and server.installation.artifacts.training_ids() == [second["run_id"]]
    server.work()
    background_tasks.tidy(server.installation)
    assert server.installation.artifacts.training_ids() == [trainings(server)[2]["run_id"]]


@pytest.mark.parametrize("own", [True, False])
def test_a_spooled_call_outlasts_a_restore_or_is_reported(serve, upstream, tmp_path, monkeypatch, caplog, own):
    server = serve(upstreams=upstream.settings)
    server.pipeline(enabled=False)
    caplog.set_level("WARNING", "tuneloop")
    installation, file = server.installation, tmp_path / "backup.zip"
    if own:
        back_up(server, file)
    else:
        with serving(tmp_path / "other") as other:
            back_up(other, file)

    def refuse(*_):
        raise Unavailable("The database is away.")

    with monkeypatch.context() as patch:
        for name in ("save", "save_late"):
            patch.setattr(call_records, name, refuse)
        sample_id = server.loop.chat("support", user(PRIVATE), model="teacher").sample_id
        eventually(lambda: installation.unsaved.spool.records)
        restore.restore(installation.home, installation.settings, file, print, replace=True)
    assert listed_once_saved(server) == [sample_id] * own
    assert ("their workspace is not in this database: 1" in caplog.text) != own


def listed_once_saved(server):
    with server.installation.db.reading() as conn:
        return list(conn.execute(sa.select(tables.samples.c.id)).scalars())
