import errno
import random
import re
import sqlite3
import threading
from contextlib import closing, nullcontext
from functools import partial
from pathlib import Path
from unittest import mock

import pytest

from tests.support.lessons import lesson, teach
from tests.support.samples import capture, error_of, listed
from tuneloop.operations import background_tasks
from tuneloop.prompts.conversation import Answer
from tuneloop.store.sqlite import Sqlite


def test_every_part_of_a_sample_goes(server):
    neighbour = capture(server, "plum otter")
    fields = {"completion": "Heron answer", "metadata": {"note": "heron"}, "request_id": "heron-request"}
    sample_id = capture(server, "Heron question " * 2000, conversation_id="heron-chat", **fields)
    for correction in ("Heron first", "Heron second " * 2000):
        server.loop.signal(sample_id, "corrected", correction=correction, reason="heron", attributes={"bird": "heron"})
    assert server.holds("heron")
    assert server.loop.delete_trace(sample_id)["erased"]
    assert not server.holds("eron")
    assert error_of(server.request("DELETE", f"/api/loop/traces/{sample_id}")) == (404, "NOT_FOUND")
    retried = capture(server, "Heron question " * 2000, conversation_id="heron-chat", **fields)
    assert retried is None, "a retry does not bring it back"
    assert listed(server) == [neighbour]


@pytest.mark.slow
def test_a_report_and_a_benchmark_forget(server):
    server.pipeline()
    frozen = teach(server, lesson("refund", 90, start=100))[:20]
    benchmark = server.loop.create_benchmark("Frozen", {"kind": "traces", "trace_ids": frozen}, check="exact")
    # The base model repeats each question, so a report's answers hold the sample's text too.
    server.engine.script = lambda weights, prompt: None if weights.adapter else Answer(prompt.question)
    server.work()
    (run,) = server.loop.list_training_runs()["runs"]
    for side, rebuilds in (("held_back", 0), ("train", 1)):
        sample = server.loop.list_traces(attempt=run["id"], split=side)["traces"][0]
        text = sample["messages"][0]["content"]
        assert server.holds(text)
        reply = server.loop.delete_trace(sample["id"])
        assert (len(reply["rebuilds"]), reply["erased_from_benchmarks"], server.holds(text)) == (rebuilds, [], [])
    assert server.loop.list_evaluation_items(run["evaluation_id"])["items"]

    erased_from = server.loop.delete_trace(frozen[0])["erased_from_benchmarks"]
    assert erased_from == [{"benchmark_id": benchmark["id"], "name": "Frozen"}]
    assert server.holds("refund case 100") == []


@pytest.mark.sqlite
def test_deleting_waits_for_a_reader_that_still_sees_the_sample(server):
    sample_id = capture(server, "saffron heron")
    with closing(sqlite3.connect(server.installation.db.path, check_same_thread=False)) as reader:
        reader.executescript("BEGIN; SELECT * FROM samples")
        threading.Timer(0.3, reader.rollback).start()
        assert server.loop.delete_trace(sample_id)["erased"]
        assert not server.holds("saffron heron")


@pytest.mark.sqlite
def test_a_reader_that_stays_is_reported_and_tidying_finishes_the_job(server, monkeypatch):
    sample_id, db = capture(server, "saffron heron"), server.installation.db
    monkeypatch.setattr(db, "wipe_deleted", partial(db.wipe_deleted, timeout=0))
    with db.reading() as conn:
        conn.exec_driver_sql("SELECT * FROM samples").all()
        reply = server.loop.delete_trace(sample_id)
        assert (reply["deleted"], reply["erased"], listed(server)) == (True, False, [])
    background_tasks.tidy(server.installation)
    assert not server.holds("saffron heron")


def write(db, statement):
    with db.writing() as conn:
        conn.exec_driver_sql(statement)


def churn(db, live, dice, steps):
    """Grows, shrinks and deletes rows, of sizes that share a page and sizes that overflow it."""
    for _ in range(steps // 10):
        with db.writing() as conn:
            for _ in range(10):
                number = dice.choice(live)
                text = f"<{number}>" * dice.choice([1, 2, 8, 20, 60, 200, 1500])
                conn.exec_driver_sql("UPDATE notes SET text = ?, name = ? WHERE id = ?", (text, text[:99], number))
                conn.exec_driver_sql("DELETE FROM notes WHERE id = ?", (live.pop(),))


@pytest.mark.slow
def test_no_stale_copy_outlives_rebalancing_a_checkpoint_or_a_restart(tmp_path):
    dice, path = random.Random(1), tmp_path / "notes.db"
    live = dice.sample(range(3000), 3000)

    def remnants():
        found = {
            int(number) for file in tmp_path.iterdir() for number in re.findall(rb"<(\d+)><\1>", file.read_bytes())
        }
        return found - set(live)

    with closing(Sqlite(path)) as db:
        with db.writing() as conn:
            conn.exec_driver_sql("CREATE TABLE notes (id INTEGER PRIMARY KEY, name UNIQUE, text, flag)")
            conn.exec_driver_sql("CREATE TABLE filler (bytes)")
            rows = [(n, f"<{n}>" * 2, f"<{n}>" * dice.choice([2, 8, 20, 60])) for n in range(3000)]
            conn.exec_driver_sql("INSERT INTO notes VALUES (?, ?, ?, 0)", rows)
        churn(db, live, dice, 1000)
    assert remnants(), "secure_delete alone leaves copies, or this test proves nothing"

    with closing(Sqlite(path)) as db:
        log_unreadable = mock.patch.object(Path, "open", side_effect=OSError(errno.EMFILE, "Too many open files"))
        for steps, checkpoint in ((0, None), (10, None), (400, None), (700, nullcontext()), (700, log_unreadable)):
            churn(db, live, dice, steps)
            for size in (5_000_000, 1) * bool(checkpoint):  # The first fills the log, and the second starts it over.
                with checkpoint:
                    write(db, f"INSERT INTO filler VALUES (zeroblob({size}))")
            with db.reading() as conn:
                before = conn.exec_driver_sql("SELECT * FROM notes").all()
            assert db.wipe_deleted()
            assert not remnants()
            with closing(sqlite3.connect(path)) as fresh:
                assert fresh.execute("PRAGMA integrity_check").fetchall() == [("ok",)]
                assert fresh.execute("SELECT * FROM notes").fetchall() == before
            write(db, "UPDATE notes SET flag = NOT flag")
            assert not remnants(), "writing cached pages again brings nothing back"
