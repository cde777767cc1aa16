"""From an empty installation to a live version and back, in a browser."""

import re
import threading
import tomllib

import pytest
from playwright.sync_api import expect

from tests.console.visiting import click, file_of, sign_in, toast
from tests.support.lessons import ask, lesson, said, teach, train_on, trainings
from tests.support.server import serving
from tuneloop.models.interface import Step
from tuneloop.pipelines import records
from tuneloop.prompts.conversation import Answer

pytestmark = pytest.mark.slow

TICKETS = "Tickets of May\n\nTicket;Team\n" + "".join(
    f"{word} number {number};{team}\n" for number in range(50) for word, team in (("Parcel", "post"), ("Bill", "money"))
)


def test_a_newcomer_gets_from_an_empty_install_to_a_live_version(page, tmp_path, wait):
    home = tmp_path / "home"
    with serving(home, floors={}) as server:
        page.goto(server.url)
        page.get_by_label("Key", exact=True).fill("tl-wrong")
        click(page, "Sign in")
        sentence = server.request("GET", "/api/keys", key="tl-wrong").json()["error"]["message"]
        expect(page.get_by_role("alert")).to_have_text(sentence.replace("`", ""))
        sign_in(page, server)
        click(page, "Create a pipeline")
        page.get_by_label("Name").fill("Support")
        page.keyboard.press("Enter")
        click(page, "Import a file")

        page.locator("[type=file]").set_input_files(file_of("tickets.csv", TICKETS))
        expect(page.locator("#reading")).to_contain_text("name them with “Question column” and “Answer column”")
        expect(page.locator("#start")).to_be_disabled()
        assert {"Ticket", "Team"} <= {one.get_attribute("value") for one in page.locator("#columns option").all()}
        page.get_by_label("Question column").fill("Ticket")
        page.get_by_label("Answer column").fill("Team")
        page.keyboard.press("Enter")
        expect(page.locator("#reading tbody tr").first).to_have_text(
            "row 4 Parcel number 0 post None", use_inner_text=True
        )
        assert server.loop.stats()["traces"] == 0
        page.locator("#start").click()
        expect(page.get_by_role("heading", name="Imported 100 samples")).to_be_focused()

        click(page, "Review them")
        page.get_by_label("Select all").check()
        click(page, "Mark good", confirm=True)
        expect(toast(page)).to_have_text("Marked 100 samples good.")
        expect(page.get_by_role("heading", name="Nothing waits for review")).to_be_visible()

        page.goto(f"{server.url}/pipelines/support")
        expect(page.get_by_text("100 of 300 usable samples")).to_be_visible()
        expect(page.get_by_text(str(home / "tuneloop.toml"))).to_be_visible()
        advice, port = page.get_by_label("the lower floors", exact=True).inner_text(), server.url.rpartition(":")[2]
    expect(toast(page)).to_have_text(f"No tuneloop answers at {server.url}. Start it with tuneloop serve.")

    # The advice is followed as written, and the open page finds the server again by itself.
    with serving(home, port=int(port), **tomllib.loads(advice)) as server:
        wait(seconds=5)
        server.work()
        expect(page.get_by_role("heading", name="v1 is live")).to_be_visible()
        expect(toast(page)).to_be_empty()
        click(page, "Read its test")
        expect(page.locator(".gauges .met")).to_have_count(6)
        expect(page.locator(".question").first.locator("mark").first).to_have_text(re.compile("post|money"))
        click(page, "Try it")
        page.get_by_label("Question").fill("Bill for June")
        page.keyboard.press("Control+Enter")
        expect(page.locator("#answers .text")).to_have_text(["I am not sure.", "money"])
        assert said(ask(server, "Parcel lost")) == "post"


def test_a_training_is_watched_decided_on_and_rolled_back(page, server, monkeypatch):
    server.pipeline()
    train_on(server, "apples")
    server.call("PUT", "/api/loop/pipelines/support", {"promotion": {"policy": "manual"}})
    teach(server, lesson("pears", 40))
    sign_in(page, server, "/pipelines/support")
    click(page, "Train now")
    expect(page.get_by_role("heading", name="Training #2")).to_be_visible()

    seen, train = threading.Event(), server.engine.train

    def slowly(job, on_step, keep_going):
        on_step(Step(1, 3, 1.0, None))
        seen.wait(60)
        return train(job, on_step, keep_going)

    monkeypatch.setattr(server.engine, "train", slowly)
    newest = trainings(server)[-1]["run_id"]
    server.engine.script = lambda weights, prompt: Answer("about_pears") if newest in str(weights.adapter) else None
    worker = threading.Thread(target=server.work)
    worker.start()
    try:
        expect(page.get_by_text("Step 1 of 3, loss 1.000")).to_be_visible()
        expect(page.locator(".chart circle")).to_have_count(1)
    finally:
        seen.set()
        worker.join()

    expect(page.locator(".gauges .missed")).to_have_count(3)
    expect(page.get_by_role("group", name="What got worse").locator("tbody tr")).to_contain_text(["about_apples"])
    expect(page.locator(".question").first).to_contain_text("Lost")
    page.get_by_label("Which questions").select_option("Won")
    click(page, "Show")
    expect(page.locator(".question").first).to_contain_text("pears case")

    click(page, "Put it live anyway")
    click(page, "Go back")
    assert said(ask(server, "apples")) == "about_apples"
    click(page, "Put it live anyway", confirm=True)
    expect(page.get_by_text("Live as v2", exact=True)).to_be_visible()
    assert said(ask(server, "apples")) == "about_pears"
    click(page, "Roll back", confirm=True)
    expect(toast(page)).to_have_text("Rolled back.")
    assert said(ask(server, "apples")) == "about_apples"

    page.goto(f"{server.url}/pipelines/support/versions")
    click(page, "Compare")
    expect(page.locator("#compare")).to_contain_text("30 lower")


def test_a_refused_form_says_why_and_keeps_what_was_typed(page, server):
    server.pipeline()
    sign_in(page, server, "/pipelines/support/settings")
    page.get_by_label("What it is for").fill("Sorts tickets")
    page.get_by_label("Schedule").select_option("Weekly")
    page.get_by_label("Day").select_option("Sunday")
    page.get_by_label("Epochs").fill("99")
    click(page, "Save")
    expect(page.get_by_role("alert")).to_contain_text("“Epochs” must be from 1 to 15")
    expect(page.get_by_label("Epochs")).to_be_focused()
    page.get_by_label("Epochs").fill("3")
    click(page, "Save")
    expect(toast(page)).to_have_text("Saved.")
    saved = server.call("GET", "/api/loop/pipelines/support")["pipeline"]
    assert (saved["use_case"], saved["training"]["epochs"]) == ("Sorts tickets", 3)
    assert saved["train_when"]["schedule"] == {"every": "week", "weekday": 0, "hour_utc": 0}

    server.call("PUT", "/api/loop/pipelines/support", {"use_case": "Changed elsewhere"})
    click(page, "Save")
    expect(page.get_by_role("alert")).to_be_visible()
    assert server.call("GET", "/api/loop/pipelines/support")["pipeline"]["use_case"] == "Changed elsewhere"


def test_saving_the_settings_untouched_changes_none(page, server):
    dataset = server.loop.create_dataset("Old", tags=["old"])["id"]
    server.pipeline(
        challenger_model={"id": "HuggingFaceTB/SmolLM2-360M-Instruct"},
        tags=["a", "b"],
        datasets=[dataset],
        conditions={"feedback": ["good"], "from": "2026-01-31T09:30:00+02:00", "to": "2027-01-01", "model": "m"},
        train_when={"schedule": {"every": "week", "weekday": 0, "hour_utc": 7}},
        promotion={"policy": "k_of_n", "k": 1},
        training={"learning_rate": 1e-6, "lora_rank": 8, "replay_percent": 0, "seed": 0},
        auto_scoring={"enabled": False},
        takeover={"model": "HuggingFaceTB/SmolLM2-360M-Instruct", "max_error": 0.07, "audit_percent": 1.5},
        max_versions=4,
    )

    def settings():
        with server.installation.db.reading() as conn:
            return records.everywhere(conn)[0].settings

    before = settings()
    sign_in(page, server)
    for tab in ("settings", "takeover"):
        page.goto(f"{server.url}/pipelines/support/{tab}")
        click(page, "Save")
        expect(toast(page)).to_have_text("Saved.")
        assert settings() == before


def test_datasets_benchmarks_sources_and_keys(page, server):
    server.pipeline()
    teach(server, lesson("apples", 25))
    sign_in(page, server, "/datasets")
    click(page, "New dataset")
    expect(page.locator("output")).to_contain_text("It holds 25 samples")
    page.get_by_label("Bad").check()
    expect(page.locator("output")).to_contain_text("It holds 0 samples")
    page.get_by_label("Good").check()
    page.get_by_label("Name").fill("Judged")
    click(page, "Save")
    with page.expect_download() as download:
        click(page, "Export")
    assert len(download.value.path().read_text().splitlines()) == 25

    click(page, "Samples")
    page.get_by_label("Select all").check()
    click(page, "Make a benchmark")
    page.get_by_label("Name").fill("Apples")
    page.keyboard.press("Enter")
    click(page, "Attach")
    expect(page.get_by_text("Attached", exact=True)).to_be_visible()
    (attached,) = server.call("GET", "/api/loop/pipelines/support/benchmarks")["benchmarks"]
    assert (attached["name"], attached["item_count"]) == ("Apples", 25)

    click(page, "Sources")
    page.get_by_text("Add a source").click()
    page.get_by_label("Name").fill("vendor/model")
    page.get_by_label("Percent of conversations saved").last.fill("12.5")
    click(page, "Add the source")
    expect(page.get_by_text("12.5% saved")).to_be_visible()
    assert server.call("GET", "/api/loop/configs/vendor/model")["config"]["sample_rate"] == 0.125

    click(page, "Keys")
    page.get_by_label("Name").fill("shop")
    click(page, "Make the key")
    secret = page.get_by_label("the new key", exact=True).inner_text()
    assert server.request("GET", "/v1/models", key=secret).ok
    page.get_by_role("row", name="shop").get_by_role("button", name="Revoke").click()
    page.locator("#confirm-yes").click()
    expect(toast(page)).to_have_text("The key is revoked.")
    assert server.request("GET", "/v1/models", key=secret).status_code == 401
    assert secret not in page.content()

    click(page, "Sign out")
    expect(page.get_by_role("heading", name="Sign in")).to_be_visible()
