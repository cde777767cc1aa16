from itertools import count

import pytest

from tests.support.spans import export, genai, span
from tests.takeover.conftest import TAKEOVER
from tuneloop.store.queries import count as count_rows
from tuneloop.store.tables import audits, routed_calls, samples

ASKING = "Name the topic of the customer's message. Refunds over $100 need approval. Answer with one label."
SCHEMA = {"type": "json_schema", "json_schema": {"name": "topic", "schema": {"type": "string"}}}
_numbers = count()


def trace(app, *calls, named=None):
    body = export(*map(span, calls))
    assert app.server.call("POST", "/v1/traces", body, headers={"X-Loop-Pipeline": named}) == {}


def paid(question, system=ASKING):
    return genai(question, "about_easy", system, reply_id=f"chatcmpl-{next(_numbers)}")


def through_gateway(app, question, **more):
    messages = [{"role": "system", "content": ASKING}, {"role": "user", "content": question}]
    body = {"model": "paid", "messages": messages} | more
    return app.server.request("POST", "/v1/chat/completions", body, headers={"X-Loop-Pipeline": "support"})


def stored(app):
    """Samples, audits and the takeover's calls."""
    with app.server.installation.db.reading() as conn:
        calls = sum(row.calls for row in conn.execute(routed_calls.select()))
        return count_rows(conn, samples), count_rows(conn, audits), calls


@pytest.mark.slow
def test_traces_alone_give_a_template_and_audits(app):
    app.server.pipeline(takeover=TAKEOVER | {"mode": "shadow", "intercept": True})
    app.audit_all(False)
    trace(app, *(paid(f"{'abc'[number % 3]} {number}") for number in range(12)), named="support")
    app.score_audits()
    assert (stored(app), app.status()["interception"]["state"]) == ((12, 0, 12), "on")

    app.audit_all(True)
    fitting = paid("a 13")
    trace(app, fitting, fitting, paid("an ochre pelican", "Write a verse."))
    trace(app, fitting)
    assert stored(app) == (13, 1, 13) and not app.server.holds("ochre pelican")


@pytest.mark.slow
def test_a_trace_without_the_schema_fits_and_a_relayed_call_is_saved_once(app):
    app.server.pipeline(takeover=TAKEOVER | {"mode": "shadow", "intercept": True})
    app.audit_all(False)
    for number in range(12):
        through_gateway(app, f"{['easy', 'hard', 'odd'][number % 3]} {number}", response_format=SCHEMA)
    app.score_audits()
    app.audit_all(True)
    trace(app, paid("easy 0"))
    assert stored(app) == (12, 0, 12)
    trace(app, paid("easy 12"))
    assert stored(app) == (13, 1, 13)


@pytest.mark.slow
def test_a_versions_answer_is_never_saved_as_the_paid_models(app):
    app.go_live(intercept=True, mode="full")
    app.audit_all(True)
    for number in range(24):
        through_gateway(app, f"easy {number}" if number % 2 else f"easy thing {number}?")
    app.audit_all(False)
    app.score_audits()
    reply = through_gateway(app, "easy one")
    assert reply.headers["X-Loop-Route"] == "kept"
    before = stored(app)
    app.audit_all(True)

    # The gateway has no sample of these, as if its sample rate had left them out.
    by_id, no_id = (genai("easy two", "about_easy", ASKING, reply_id=one) for one in (reply.json()["id"], None))
    by_name = genai("easy two", "about_easy", model="openai/loop-support", reply_id="chatcmpl-x")
    trace(app, by_id, no_id, by_name, paid("easy one"), named="support")
    assert stored(app) == before
    trace(app, paid("easy three"), named="support")
    assert stored(app) == (before[0] + 1, *before[1:])
