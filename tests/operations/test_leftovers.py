"""Files that hold text or weights: who can read them, and that none is left behind."""

import os
import subprocess
import sys

import psutil
import pytest
from s3fs import S3FileSystem

from tests.support import databases
from tests.support.lessons import train_on
from tests.support.waiting import eventually
from tuneloop.base import metrics, temp_folders
from tuneloop.operations import background_tasks, backups
from tuneloop.store import schema

pytestmark = pytest.mark.slow

# Says where it has got to, and stops there.
HALTING_BACKUP = """
import sys
from pathlib import Path
from tuneloop.operations import backups
from tuneloop.base.settings import Settings
def tell(said):
    if "weights" in said:
        print(said, flush=True)
        sys.stdin.read()
backups.back_up(Path(sys.argv[1]), Settings(), Path(sys.argv[2]), tell)
"""


@pytest.mark.sqlite
@pytest.mark.parametrize("power_cut", [False, True])
def test_a_backup_that_is_killed_leaves_no_copy(server, tmp_path, power_cut):
    server.pipeline()
    train_on(server, "cards")
    (folder := tmp_path / "backups").mkdir()
    command = [sys.executable, "-c", HALTING_BACKUP, server.home, folder / "first.zip"]
    with subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE) as backing_up:
        assert backing_up.stdout.readline()
        with temp_folders.folder(folder, "export"):  # It leaves alone what is in use.
            (copy,) = folder.glob(f"*/{schema.FILE}")
        assert copy.parent.stat().st_mode & 0o077 == 0
        for cleaner in psutil.Process(backing_up.pid).children() if power_cut else ():
            cleaner.kill()
        backing_up.kill()
    if power_cut:
        assert copy.exists()
        (folder / ".tuneloop-backup-ab12cd_4").mkdir()
        (folder / "tuneloop-backup-mine").mkdir()
        backups.back_up(server.home, server.installation.settings, folder / "second.zip", print)
        assert sorted(path.name for path in folder.iterdir()) == ["second.zip", "tuneloop-backup-mine"]
    else:
        eventually(lambda: not any(folder.iterdir()))


def test_what_a_killed_upgrade_left_goes_at_the_next_start(tmp_path):
    for suffix in ("", "-wal", "-shm", "-journal"):
        (tmp_path / f"{schema.SNAPSHOT}{suffix}").write_text("A customer's words")
    schema.open_database(tmp_path).close()
    assert not list(tmp_path.glob(f"{schema.SNAPSHOT}*"))


def test_in_a_home_that_others_can_enter_they_can_read_no_text_key_or_weights(serve, tmp_path):
    (home := tmp_path / "home").mkdir(mode=0o755)
    server = serve()
    server.pipeline()
    train_on(server, "cards")
    server.loop.create_dataset("all")
    assert server.cli("datasets", "export", "all", "--out", home / "all.jsonl").returncode == 0
    open_to_others = {path.name for path in home.iterdir() if path.stat().st_mode & 0o077}
    assert {name for name in open_to_others if not name.endswith(".lock")} <= {"id"}


def test_weights_and_backups_reach_the_disk_with_their_names(server, tmp_path, monkeypatch):
    synced, fsync = set(), os.fsync
    monkeypatch.setattr(os, "fsync", lambda file: synced.add(os.fstat(file).st_ino) or fsync(file))
    server.pipeline()
    adapter = server.installation.artifacts.adapter(train_on(server, "cards")["run_id"])
    backups.back_up(server.home, server.installation.settings, tmp_path / "backup.zip", print)
    paths = [*adapter.iterdir(), adapter, *adapter.parents[:3], tmp_path / "backup.zip", tmp_path]
    assert [path for path in paths if path.stat().st_ino not in synced] == []


def test_a_delete_that_s3_refuses_key_by_key_is_reported_and_tried_again(serve, bucket, monkeypatch, caplog):
    async def refused(*_):
        return []  # As s3fs reports it.

    def failures():
        return metrics.REGISTRY.get_sample_value("tuneloop_weights_not_deleted_total")

    server = serve(artifacts_url=bucket)
    server.pipeline()
    train_on(server, "cards")
    before = failures()
    with monkeypatch.context() as patch:
        patch.setattr(S3FileSystem, "_bulk_delete", refused)
        server.loop.delete_pipeline("support")
    assert failures() == before + 1 and f"{bucket} did not delete" in caplog.text
    background_tasks.tidy(server.installation)
    assert databases.s3().names_under(bucket) == []
