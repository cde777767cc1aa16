import json
import shutil
import sqlite3
import threading
import time
import zipfile
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from importlib.resources import files
from unittest import mock

import pytest
from alembic.script import ScriptDirectory

from tests.support import databases
from tests.support.lessons import ask, said, train_on, trainings
from tests.support.routes import furnish
from tests.support.samples import capture, everything_stored, listed, with_key
from tests.support.server import serving
from tuneloop.base.errors import Conflict, Invalid, RequestError
from tuneloop.base.settings import Settings
from tuneloop.operations import backups, heartbeat, restore
from tuneloop.store import processes, schema

pytestmark = pytest.mark.slow

AWKWARD = "tab\t, newline\n, \\N, \\., 東京 🙂, \u2028 and 'quotes\""


def quiet(_):
    pass


def back_up(server, file):
    return backups.back_up(server.home, server.installation.settings, file, quiet)


def lasting(server):
    """All but what belongs to a running process."""
    stored = everything_stored(server)
    keys = [row for row in stored["keys"] if "command line" not in row]
    return stored | {"keys": keys, "processes": None, "spool_reports": None, "changes": None}


def test_everything_goes_from_sqlite_to_postgresql_and_s3_and_back(serve, tmp_path, bucket):
    server = serve(database_url=None)
    furnish(server, with_key(server, "admin"))
    server.pipeline()
    capture(server, AWKWARD, feedback={"verdict": "corrected", "correction": AWKWARD})
    back_up(server, tmp_path / "first.zip")

    scaled = {"database_url": databases.postgresql().new_database(), "artifacts_url": bucket}
    restore.restore(tmp_path / "any", Settings(**scaled), tmp_path / "first.zip", quiet, replace=False)
    with serving(tmp_path / "scaled", **scaled) as moved:
        assert lasting(moved) == lasting(server)
        assert said(ask(moved, "walrus please", "walrus")) == "about_walrus"
        assert train_on(moved, "loans")["version"] == 1
        assert back_up(moved, tmp_path / "second.zip").weights == 2
        expected = lasting(moved)

    restore.restore(tmp_path / "laptop", Settings(), tmp_path / "second.zip", quiet, replace=False)
    with serving(tmp_path / "laptop", database_url=None) as back:
        assert lasting(back) == expected
        assert said(ask(back, "loans please")) == "about_loans"


def test_a_restore_shares_no_weights_with_another_installation_and_puts_none_out_of_reach(serve, tmp_path):
    shared = {"artifacts_url": str(tmp_path / "mounted")}
    server = serve(database_url=databases.postgresql().new_database(), **shared)
    server.pipeline()
    train_on(server, "cards")
    back_up(server, file := tmp_path / "backup.zip")
    with pytest.raises(Conflict, match="holds these weights already"):
        restore.restore(tmp_path / "trial", Settings(**shared), file, quiet, replace=False)

    def beat(_):
        with server.installation.db.writing() as conn:
            processes.beat(conn, next(iter(processes.running(conn))).id)

    with mock.patch.object(heartbeat, "time", sleep=beat), pytest.raises(Conflict, match="weights elsewhere"):
        restore.restore_weights(
            server.home, Settings(database_url=server.installation.settings.database_url), file, quiet
        )


def test_a_backup_under_traffic_is_one_moment(server, tmp_path):
    server.pipeline()
    stopping = threading.Event()

    def traffic():
        while not stopping.is_set():
            capture(server, feedback={"verdict": "good"})

    before = capture(server, feedback={"verdict": "good"})
    with ThreadPoolExecutor(1) as pool:
        flowing = pool.submit(traffic)
        contents = back_up(server, tmp_path / "backup.zip")
        stopping.set()
        flowing.result()
    restore.restore(tmp_path / "new", Settings(), tmp_path / "backup.zip", quiet, replace=False)
    with serving(tmp_path / "new", database_url=None) as restored:
        stored = everything_stored(restored)
        assert {len(stored[name]) for name in ("samples", "sample_texts", "feedback")} == {contents.samples}
        assert restored.loop.stats()["traces"] == contents.samples and restored.loop.get_trace(before)


def test_a_running_installation_is_replaced_only_when_asked(server, tmp_path):
    server.pipeline()
    first, file = train_on(server, "cards"), tmp_path / "backup.zip"
    variables = {"TUNELOOP_DATABASE_URL": server.installation.settings.postgresql_url or ""}
    made = server.cli("backup", file, "--home", server.home, "--json", **variables)
    assert json.loads(made.stdout) == {"file": str(file), "samples": 100, "weights": 1, "without": []}
    assert file.stat().st_mode & 0o077 == 0 and sorted(one.name for one in tmp_path.iterdir()) == [file.name, "home"]
    train_on(server, "loans")

    with pytest.raises(Conflict, match="--replace"):
        restore.restore(server.home, server.installation.settings, file, quiet, replace=False)
    with pytest.raises(Conflict, match="exists already"):
        back_up(server, file)
    assert server.cli("restore", file, "--home", server.home, "--replace", **variables).returncode == 0
    assert (len(listed(server)), server.installation.artifacts.training_ids()) == (100, [first["run_id"]])
    assert server.cli("status", "--home", server.home, TUNELOOP_API_KEY="").returncode == 0
    assert train_on(server, "taxes")["lineage"]["new_samples"] == 95
    assert [one["version"] for one in trainings(server)] == [1, 2]


def test_lost_weights_are_named_and_come_back_alone(server, tmp_path):
    server.pipeline()
    training_id = train_on(server, "cards")["run_id"]
    back_up(server, tmp_path / "whole.zip")
    later = capture(server)
    shutil.rmtree(server.installation.artifacts.root)
    assert back_up(server, tmp_path / "lacking.zip").without == [training_id]
    for name, lacking in (("lacking.zip", [training_id]), ("whole.zip", [])):
        assert (
            restore.restore_weights(server.home, server.installation.settings, tmp_path / name, quiet).without
            == lacking
        )
    assert (said(ask(server, "cards please")), listed(server)[0]) == ("about_cards", later)


def rewritten(file, name, change):
    with zipfile.ZipFile(file) as archive:
        members = {one: archive.read(one) for one in archive.namelist()}
    with zipfile.ZipFile(file, "w") as archive:
        for one, content in (members | {name: change(members[name])}).items():
            archive.writestr(one, content)


def from_a_newer_release(database):
    with closing(sqlite3.connect(":memory:")) as conn:
        conn.deserialize(database[:18] + b"\1\1" + database[20:])  # Out of write-ahead mode, which memory lacks.
        conn.executescript("UPDATE alembic_version SET version_num = '9999'")
        return conn.serialize()


def flip_a_byte(file):
    content = bytearray(file.read_bytes())
    content[len(content) // 3] ^= 0xFF
    file.write_bytes(content)


def test_a_backup_that_cannot_be_used_changes_nothing(server, tmp_path):
    server.pipeline()
    capture(server)
    back_up(server, tmp_path / "whole.zip")
    capture(server)
    before, file = everything_stored(server), tmp_path / "spoilt.zip"
    for spoil, words in [
        (lambda: file.unlink(), "no file"),
        (lambda: file.write_bytes(b""), "not a backup"),
        (lambda: file.write_bytes(file.read_bytes()[:-100]), "damaged"),
        (lambda: flip_a_byte(file), "damaged"),
        (lambda: rewritten(file, schema.FILE, lambda _: b""), "damaged"),
        (lambda: rewritten(file, schema.FILE, lambda _: b"text" * 999), "damaged"),
        (lambda: rewritten(file, backups.MANIFEST, lambda _: b'{"format": 2}'), "newer tuneloop"),
        (lambda: rewritten(file, schema.FILE, from_a_newer_release), "newer tuneloop"),
    ]:
        shutil.copy(tmp_path / "whole.zip", file)
        spoil()
        with pytest.raises(RequestError, match=words) as refused:
            restore.restore(server.home, server.installation.settings, file, quiet, replace=True)
        assert str(file) in refused.value.message and everything_stored(server) == before


def test_there_is_nothing_to_back_up_in_an_empty_home(tmp_path):
    with pytest.raises(Invalid, match="holds no installation"):
        backups.back_up(tmp_path, Settings(), tmp_path / "backup.zip", quiet)
    assert not list(tmp_path.iterdir())


NEXT_MIGRATION = """
from pathlib import Path
from alembic import op
revision, down_revision = "next", {head!r}
def upgrade():
    op.execute("DELETE FROM feedback")
    assert not Path({broken!r}).exists()
"""


def test_an_upgrade_takes_a_snapshot_that_stays_only_if_it_fails(tmp_path, monkeypatch):
    home, broken, today = tmp_path / "home", tmp_path / "broken", schema.MIGRATIONS
    with serving(home) as server:
        server.pipeline()
        capture(server, feedback={"verdict": "good"})
        before = lasting(server)
    shutil.copytree(files("tuneloop.store") / "migrations", tmp_path / "migrations")
    head = ScriptDirectory(tmp_path / "migrations").get_current_head()
    (tmp_path / "migrations" / "versions" / "next.py").write_text(NEXT_MIGRATION.format(head=head, broken=str(broken)))

    def started_with(migrations, folder=home, **settings):
        monkeypatch.setattr(schema, "MIGRATIONS", str(migrations))
        with serving(folder, **settings) as server:
            return lasting(server)

    broken.touch()
    with pytest.raises(AssertionError):
        started_with(tmp_path / "migrations")
    (tmp_path / "copy").mkdir()
    shutil.copy(home / schema.SNAPSHOT, tmp_path / "copy" / schema.FILE)
    assert started_with(today) == started_with(today, tmp_path / "copy", database_url=None) == before

    broken.unlink()
    # On PostgreSQL the write pauses for as long as the snapshot takes.
    monkeypatch.setattr("tuneloop.store.postgresql._IDLE_WRITE_TIMEOUT", "1s")
    snapshot = schema.snapshot
    monkeypatch.setattr(schema, "snapshot", lambda *given: (snapshot(*given), time.sleep(1.5)))
    assert started_with(tmp_path / "migrations") == before | {"feedback": []}
    assert not (home / schema.SNAPSHOT).exists()
    with pytest.raises(Conflict, match="newer tuneloop"):
        started_with(today)


def test_a_database_that_cannot_be_reached_or_used_is_named_without_its_password(tmp_path):
    postgresql = databases.postgresql()
    for url, words in [
        ("mysql://user:made-up-password@127.0.0.1/db", "must look like postgresql://"),
        ("postgresql://user:p@made-up-password@127.0.0.1/db", "%40"),
        ("made-up-password", "must look like postgresql://"),
        (postgresql.url("absent"), "does not exist"),
        (postgresql.new_database("ENCODING 'LATIN1' TEMPLATE template0"), "UTF8"),
    ]:
        with pytest.raises(RequestError, match=words) as refused:
            schema.open_database(tmp_path, url)
        assert "made-up-password" not in refused.value.message and "\n" not in refused.value.message
