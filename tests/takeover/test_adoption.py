import random
from dataclasses import replace
from datetime import UTC, datetime, timedelta

import pytest
import sqlalchemy as sa

from tests.support.lessons import trainings
from tests.takeover.conftest import small_answer
from tuneloop.base import clock
from tuneloop.base.errors import Conflict
from tuneloop.jobs import adoption, first_audits
from tuneloop.jobs.first_audits import StoredCall
from tuneloop.operations import background_tasks
from tuneloop.prompts.conversation import Answer, Prompt
from tuneloop.samples import capture
from tuneloop.samples.capture import NewSample
from tuneloop.store import tables
from tuneloop.trainings import advice

SYSTEM = "Sort each support ticket into the queue that should handle it, and name only that queue."


def store(server, size, model="paid", system=SYSTEM, **changes):
    """Calls from a log that is newest first. Returns their IDs, oldest first."""
    installation, rows = server.installation, []
    with installation.db.reading() as conn:
        workspace_id = conn.execute(sa.select(tables.workspaces.c.id)).scalar_one()
    for age in range(size):
        topic = ("easy", "easy", "hard")[age % 3]
        asked = [
            {"role": "system", "content": system},
            {"role": "user", "content": f"{topic} case {len(model) * 1000 + age}"},
        ]
        logged = {"origin": "imported", "model": model, "called_at": clock.now() - timedelta(minutes=age)} | changes
        new = NewSample(workspace_id, "logs", Prompt(asked), Answer(f"about_{topic}"), **logged)
        rows.append(capture.prepare(installation.redactor, installation.secret, new))
    with installation.db.writing() as conn:
        server.workspace_id = workspace_id
        return capture.insert(conn, rows)[::-1]


def adopt(server, ids, name="Triage", model=None):
    return adoption.adopt(
        server.installation, server.workspace_id, name=name, model=model, sample_ids=ids, max_error=0.2, actor="me"
    )


def column(server, name, order=None):
    with server.installation.db.reading() as conn:
        return list(conn.execute(sa.select(name).order_by(order)).scalars())


def audited(server):
    return column(server, tables.audits.c.sample_id, tables.audits.c.seq)


@pytest.mark.slow
def test_a_log_alone_gives_a_version_and_shadow_figures_with_no_upstream(serve):
    server = serve()
    ids, cheap = store(server, 150, "paid-2025-01-01"), store(server, 10, "cheap")
    made = adopt(server, ids + cheap, model="paid")
    assert (made.samples, made.audits, audited(server)) == (160, 60, ids[-60:])
    assert 'models = ["paid"]' in made.notes[-1] and any("10, from cheap" in note for note in made.notes)

    server.start_trainings()
    assert server.call("GET", "/api/loop/pipelines/triage/takeover")["advice"].startswith("Wait for the training")
    server.work()
    server.engine.script = small_answer
    background_tasks.run_audits(server.installation)
    status = server.call("GET", "/api/loop/pipelines/triage/takeover")
    assert (status["state"], status["mode"], status["interception"]["state"]) == ("ready", "shadow", "on")
    assert (status["audits"], status["expected_share"] > 0.6, status["audited_error"]) == (60, True, 0)
    assert set(column(server, tables.training_rows.c.sample_id)) == set(ids[:90])
    test = server.loop.get_evaluation(trainings(server, "triage")[0]["evaluation_id"])
    assert test["against_model"]["model_passed"] == 30
    with server.installation.db.reading() as conn:
        assert advice.on_methods(server.installation, conn, made.pipeline, 1).rows["sft"] == 90

    edit = lambda **changes: server.request("PUT", "/api/loop/pipelines/triage", {"takeover": changes})  # noqa: E731
    assert edit(max_error=0.1).ok and "TAKEOVER_MODEL_UNKNOWN" in edit(mode="guarded").text


@pytest.mark.slow
def test_the_threshold_and_the_logged_audits_stay_when_live_calls_complete_the_template(app):
    server = app.server
    server.engine.script = lambda *_: None
    adopt(server, store(server, 150))
    server.work()
    server.engine.script = small_answer
    app.score_audits()
    server.call("PUT", "/api/loop/pipelines/triage", {"takeover": {"mode": "guarded"}})
    app.audit_all(False)
    before, routes = column(server, tables.templates.c.content), []
    for number in range(8):
        asked = [{"role": "system", "content": SYSTEM}, {"role": "user", "content": f"easy case {number}"}]
        reply = server.request("POST", "/v1/chat/completions", {"model": "paid", "messages": asked})
        routes.append(reply.headers["X-Loop-Route"])
        background_tasks.infer_templates(server.installation)
    assert routes == ["kept"] * 8 and column(server, tables.templates.c.content) != before
    app.score_audits()
    status = server.call("GET", "/api/loop/pipelines/triage/takeover")
    assert (status["state"], status["audits"]) == ("keeping", 60)


def test_an_interrupted_adoption_starts_no_training_and_continues_without_copies(serve, monkeypatch):
    server = serve()
    ids = store(server, 150)
    with monkeypatch.context() as patch, pytest.raises(ZeroDivisionError):
        patch.setattr(first_audits, "draw", lambda *_: 1 / 0)
        adopt(server, ids)
    assert not server.start_trainings()
    first = adopt(server, ids)
    assert (first.audits, first.pipeline.settings.takeover.model, adopt(server, ids)) == (60, "paid", first)


def test_another_job_cannot_take_the_name_and_another_pipeline_keeps_its_samples(serve):
    server = serve()
    server.pipeline("All", tags=["triage"], takeover={"model": "HuggingFaceTB/SmolLM2-135M-Instruct"})
    ids = store(server, 150)
    adopt(server, ids)
    for name in ("Triage", "All"):
        with pytest.raises(Conflict):
            adopt(server, store(server, 5, "other"), name)
    server.call("POST", f"/api/loop/traces/{ids[-1]}/signals", {"verdict": "good"})
    have = lambda slug: server.call("GET", f"/api/loop/pipelines/{slug}")["pipeline"]["minimums"]["have"]  # noqa: E731
    assert (have("all"), have("triage")) == (1, 90)


def test_a_table_gives_no_audits_and_a_plain_prompt_needs_the_header(serve):
    server = serve()
    made = adopt(server, store(server, 150, system="Sort it.", called_at=None))
    notes = " ".join(made.notes)
    assert made.audits == 0 and "no fair draw" in notes and "X-Loop-Pipeline: triage" in notes


def test_the_pipeline_keeps_calls_no_longer_than_their_source_did(serve):
    server = serve()
    server.call("PUT", "/api/loop/configs/logs", {"enabled": True, "retention_days": 7})
    made = adopt(server, store(server, 150, origin="captured"))
    assert (made.audits, "It keeps new calls for 7 days." in made.notes) == (60, True)


def test_the_pipeline_spares_no_reviewed_call_if_its_source_did_not(serve):
    server = serve()
    server.call("PUT", "/api/loop/configs/logs", {"enabled": True, "retention_days": 30, "keep_reviewed": False})
    adopt(server, store(server, 20, origin="captured"))
    assert server.call("GET", "/api/loop/configs/triage")["config"]["keep_reviewed"] is False


def test_a_name_that_would_select_other_jobs_samples_is_refused(serve):
    server = serve()
    ids = store(server, 20, tags=["own"])
    store(server, 5, "other", "Write a verse.", tags=["verse"])
    for name in ("Verse", "Logs"):
        with pytest.raises(Conflict, match="other jobs"):
            adopt(server, ids, name)
    assert adopt(server, ids, "Own").samples == 20


def call(number, **changes):
    at = datetime(2026, 1, 1, tzinfo=UTC) + timedelta(minutes=number)
    fair = StoredCall(str(number), "logs", None, "paid", at, str(number), True, True, True, False, True)
    return replace(fair, **changes)


@pytest.mark.parametrize("seed", range(20))
def test_the_draw_is_of_later_unpicked_calls_and_leaves_enough_to_train_on(seed):
    rng = random.Random(seed)
    picked = [{"route": "unsure"}, {"by_paid_model": False}, {"was_made": False}, {"is_unexpired": False}]
    picked.append({"source": "reviews", "came_reviewed": True})
    size, questions = rng.choice([50, 500, 3000]), rng.choice([310, 10**6])
    flaws = [rng.choice(picked) if rng.random() < 0.2 else {} for _ in range(size)]
    calls = [call(n, question_key=str(rng.randrange(questions)), **flaw) for n, flaw in enumerate(flaws)]
    drawn = [int(one.id) for one in first_audits.draw(calls, 0.05, 300)]
    left = {one.question_key for one in calls if int(one.id) not in set(drawn)}
    assert drawn == sorted(drawn) and not any(flaws[n] for n in drawn) and all(n > size / 2 for n in drawn)
    assert len(left) >= 300 or not drawn
    assert size < 3000 or questions == 310 or len(drawn) == 500


def test_another_takeovers_audits_all_count_and_a_verdict_changes_no_draw():
    guarded = [call(n, route="unsure" if n % 2 else "audit", teaches=bool(n % 2)) for n in range(200)]
    assert first_audits.draw(guarded, 0.05, 300) == guarded[::2]
    plain = [call(n) for n in range(3000)]
    judged = [replace(one, came_reviewed=True, teaches=False) if n % 9 == 0 else one for n, one in enumerate(plain)]
    assert len({tuple(one.id for one in first_audits.draw(calls, 0.05, 300)) for calls in (plain, judged)}) == 1
