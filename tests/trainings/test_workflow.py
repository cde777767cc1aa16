"""The real workflow runner and background chores, on the scripted engine."""

import re
import sqlite3
import threading

import pytest
import sqlalchemy as sa

from tests.support.lessons import lesson, teach, trainings
from tests.support.scripted_engine import ScriptedEngine
from tests.support.server import serving
from tests.support.waiting import eventually
from tuneloop.base.errors import Unavailable
from tuneloop.trainings.run import steps, workflow

pytestmark = pytest.mark.slow


class EndlessEngine(ScriptedEngine):
    def train(self, job, on_step, keep_going):
        self.began.set()
        eventually(lambda: not keep_going())
        return super().train(job, on_step, keep_going)


def test_a_training_starts_by_itself_and_goes_on_after_a_restart(tmp_path):
    endless = EndlessEngine()
    endless.began = threading.Event()
    with serving(tmp_path, endless, background=True) as server:
        server.pipeline()
        teach(server, lesson("cards", 100))
        assert endless.began.wait(60)
    with serving(tmp_path, background=True) as server:
        eventually(lambda: server.loop.get_pipeline("support")["live_version"])
        (training,) = trainings(server)
        timeline = server.loop.get_training_run(training["run_id"])["timeline"]
        states = ["built", "training", "training", "checkpoint_ready", "evaluating", "promoted"]
        assert [event["to_state"] for event in timeline] == states
        assert not [name for name in server.holds("cards case") if not name.startswith("tuneloop.db")]


@pytest.mark.sqlite
def test_a_workflow_whose_outcome_cannot_be_recorded_holds_up_no_training(serve, monkeypatch):
    def then_fill_the_disk(shift, step=steps.STEPS["test"]):
        step(shift)
        monkeypatch.setitem(steps.STEPS, "test", step)
        full.set()

    def refuse_outcomes(conn, cursor, statement, *_):
        if full.is_set() and re.match(r"(INSERT INTO|UPDATE) \S*(operation_outputs|workflow_status)", statement):
            refused.append(statement)
            raise sqlite3.OperationalError("disk I/O error")

    full, refused = threading.Event(), []
    monkeypatch.setattr(workflow, "DROPPED_AFTER_SECONDS", 2)
    monkeypatch.setitem(steps.STEPS, "test", then_fill_the_disk)
    server = serve(background=True)
    sa.event.listen(sa.Engine, "before_cursor_execute", refuse_outcomes)
    try:
        server.pipeline()
        teach(server, lesson("cards", 100))
        eventually(lambda: len(refused) > 1)
        full.clear()
        eventually(lambda: server.loop.get_pipeline("support")["live_version"], 30)
        teach(server, lesson("loans", 100))
        eventually(lambda: server.loop.get_pipeline("support")["live_version"] == 2, 30)
    finally:
        sa.event.remove(sa.Engine, "before_cursor_execute", refuse_outcomes)


@pytest.mark.sqlite
def test_a_damaged_queue_is_named_and_stays_in_the_home_folder(tmp_path):
    home = tmp_path / "what?ever"
    with serving(home, background=True):
        assert list(tmp_path.iterdir()) == [home]
    (home / "workflows.db").write_bytes(b"not a database" * 1000)
    with pytest.raises(Unavailable, match="delete it"), serving(home, background=True):
        pass
