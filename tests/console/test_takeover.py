import re

import pytest

from tests.console.visiting import Session
from tests.support.templated import ASKING, EDITED, QUESTIONS, send, teach_template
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


def test_no_page_is_green_once_the_prompt_has_changed(app):
    session, pages = Session(app.server), ("/", "/pipelines/support", "/pipelines/support/takeover")
    assert all('good dot">Guarded' in session.get(page) for page in pages)
    assert "threshold, at 66.7%" in session.get(pages[2])
    for text in QUESTIONS * 2:
        send(app.server, text, "Translate <b>this</b>.")
    shown = [session.get(page) for page in pages]
    assert all("The prompt has changed" in page and 'dot">Guarded' not in page for page in shown)
    assert all("<mark>Translate &lt;b&gt;this&lt;/b&gt;.</mark>" in page for page in shown[1:])


def test_the_failed_audits_show_both_answers_and_lead_to_their_samples(app):
    session, address = Session(app.server), "/pipelines/support/takeover/audits"
    assert "30 audits" in session.get(address) and session.get(address, page=2).count("<article") == 10
    failed = session.get(address, show="failed")
    shown = ("<mark>about_hard</mark>", "<mark>about_easy</mark>", "confidence −3.000", "Would be passed on")
    assert [failed.count(words) for words in shown] == [10] * 4
    assert "hard case 99" in session.get(re.search(r'"(/samples/\w+)"', failed)[1] + "/card")


def test_a_new_takeover_keeps_the_models_name_and_adopts_near_misses(start):  # noqa: F811
    server, here = start().server, "/pipelines/support/takeover"
    server.pipeline()
    session = Session(server)
    assert 'name="intercept" value="yes" checked' in session.get(here)
    session.post(here, model="paid", mode="shadow", intercept="yes")
    teach_template(server, server.installation)
    send(server, "Where is it", EDITED, "paid")
    assert all(words in session.get(here) for words in (ASKING[-22:], "1 call that nearly fit", "Adopt their prompt"))
    session.post(f"{here}/adopt")
    assert "Stop adopting" in session.get(here)
    session.post(f"{here}/stop-adopting")
    assert "Stop adopting" not in session.get(here)
