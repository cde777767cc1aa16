import re

import pytest

from tests.console.visiting import Session
from tests.takeover.conftest import start  # noqa: F401
from tuneloop.console.pages import review

pytestmark = pytest.mark.slow

PRICES = {"compute_cents_per_hour": 3600, "cents_per_million_tokens": {"paid": {"input": 1e6, "output": 1e6}}}


@pytest.fixture
def app(start):  # noqa: F811
    return start(prices=PRICES).go_live()


def test_each_day_has_its_own_error_and_savings(app, wait):
    wait(days=1)
    app.send_audits(*["easy"] * 4)
    wrong = app.server.loop.list_traces(limit=1)["traces"][0]["id"]
    app.server.call("POST", f"/api/loop/traces/{wrong}/signals", {"verdict": "corrected", "correction": "about_other"})
    app.send_audits("hard")
    assert [app.call("easy")[0] for _ in range(2)] == ["v1", "v1"]

    status = app.status()
    first, second = status["days"][-2:]
    assert (first["audited_error"], second["audited_error"]) == (0, 0.25)
    assert first["saved_cents"] < 0 < second["saved_cents"] < 24
    assert sum(day["saved_cents"] for day in status["days"]) == pytest.approx(status["saved_cents"], abs=0.001)
    page = Session(app.server).get("/pipelines/support/takeover")
    assert "Error: 25%" in page and "Kept: 100%" in page


def test_hard_calls_come_first_however_the_list_is_paged(app, monkeypatch):
    for topic in ("hard", "easy", "hard", "hard", "hard", "easy"):
        app.call(topic)
    monkeypatch.setattr(review, "_ROWS_AT_A_TIME", 3)
    session, rows = Session(app.server), []
    while len(rows) < 9:
        after = {"after": rows[-1][0], "hard": bool(rows[-1][1])} if rows else {}
        rows += re.findall(
            r'<li data-id="(\S+)" data-feedback="\w+"( data-hard)?', session.get("/review/more", **after)
        )
        session.post("/review/good", id=rows[-1][0])
    newest = app.server.loop.list_traces(limit=9)["traces"]
    assert [sample_id for sample_id, _ in rows] == [
        one["id"] for one in sorted(newest, key=lambda one: one["route"] != "unsure")
    ]


def test_the_playground_asks_the_version_itself(app):
    session, calls = Session(app.server), app.status()["calls"]
    answers = session.post("/pipelines/support/playground", left="nobody", right="v1", question="hard one")["html"]
    assert "No model is called" in answers and "about_easy" in answers
    assert app.status()["calls"] == calls
