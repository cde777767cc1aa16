"""A takeover that schema 0002 stored opens with its audits and its alarm, and recovers."""

import json
from contextlib import closing

import sqlalchemy as sa

from tests.operations.test_schema_0001 import old_database  # noqa: F401
from tests.takeover.conftest import TAKEOVER
from tuneloop.base import clock
from tuneloop.operations import background_tasks
from tuneloop.pipelines import drifts
from tuneloop.prompts.conversation import Answer
from tuneloop.store import schema
from tuneloop.store.tables import audit_results, samples

ALARM = "On 2025-01-02 audits showed a drift."


def store_takeover(conn):
    """Six samples become audits, of which two are from before the drift and one is not scored yet."""
    pipeline = conn.execute(
        sa.text("SELECT id, CAST(setup AS TEXT) AS setup FROM pipelines WHERE slug = 'support'")
    ).one()
    setup = json.loads(pipeline.setup) | {"takeover": TAKEOVER | {"mode": "shadow"}}
    live = "UPDATE trainings SET state = 'version', version = 1, live_at = state_since RETURNING id"
    pipelines = sa.table("pipelines", sa.column("slug"), sa.column("live_id"), sa.column("setup", sa.JSON))
    conn.execute(pipelines.update().filter_by(slug="support").values(setup=setup, live_id=conn.scalar(sa.text(live))))
    ids = conn.execute(sa.text("SELECT id FROM samples ORDER BY seq LIMIT 6")).scalars().all()
    names = ("seq", "pipeline_id", "sample_id", "context", "basis", "scored_at", "confidence", "wrong")
    audits = sa.table("audits", *map(sa.column, names), sa.column("answer", sa.JSON))
    for seq, sample_id in enumerate(ids, 1):
        scored = {"basis": "old", "scored_at": 1, "confidence": -0.1, "wrong": seq > 2, "answer": {"text": "about_x"}}
        row = {"seq": seq, "pipeline_id": pipeline.id, "sample_id": sample_id, "context": "a b c"}
        conn.execute(audits.insert().values(row | (scored if seq < 6 else {})))
    called = {"model": "paid", "route": "audit", "created_at": clock.now()}
    conn.execute(samples.update().where(samples.c.id.in_(ids)).values(called))
    state = {"basis": "old", "max_error": 0.2, "shared": [True] * 3, "fits": {}, "mode": "shadow"}
    state |= {"watched_from": 6, "retired_seq": 2, "alarm": ALARM}
    gates = sa.table("gates", sa.column("pipeline_id"), sa.column("state", sa.JSON))
    conn.execute(gates.insert().values(pipeline_id=pipeline.id, state=state))
    return pipeline.id


def test_audits_and_an_alarm_outlast_the_upgrade(serve, old_database, tmp_path):  # noqa: F811
    with closing(schema.connect(tmp_path / "home", old_database["database_url"])) as db, db.writing() as conn:
        schema._migrate(conn, "0002")
        pipeline_id = store_takeover(conn)
    server = serve(**old_database)
    with server.installation.db.reading() as conn:
        kept = conn.execute(sa.select(*audit_results.c["audit_seq", "wrong", "answer"]).order_by("audit_seq")).all()
    assert kept == [(seq, seq > 2, {"text": "about_x"}) for seq in range(1, 6)]
    status = server.call("GET", "/api/loop/pipelines/support/takeover")
    assert (status["state"], status["audits"], ALARM in status["reason"]) == ("drifted", 4, True)

    server.engine.script = lambda weights, prompt: Answer("about_x")
    background_tasks.infer_templates(server.installation)
    background_tasks.run_audits(server.installation)
    with server.installation.db.reading() as conn:
        assert drifts.newest(conn, pipeline_id).is_open
