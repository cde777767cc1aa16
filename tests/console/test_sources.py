"""The sources page, and forms that were opened before someone else's change."""

import pytest
from playwright.sync_api import expect

from tests.console.visiting import click, sign_in, toast
from tests.support.samples import capture, everything_stored, listed
from tuneloop.models.catalogue import DEFAULT_MODEL
from tuneloop.operations import background_tasks

pytestmark = pytest.mark.slow

LOOP = "/api/loop"


def test_a_change_that_erases_says_how_many_and_asks(page, server, wait):
    server.loop.set_config("shop", enabled=True)
    for feedback in (None, None, {"verdict": "good"}):
        capture(server, source="shop", feedback=feedback)
    wait(days=20)
    sign_in(page, server, "/sources")

    def save(days, spared):
        page.reload()
        page.get_by_text("shop", exact=True).click()
        page.get_by_label("Days kept").first.fill(days)
        page.get_by_label("Spared after that").first.select_option(spared)
        click(page, "Save")

    save("90", "imported")
    expect(page.get_by_text("kept for 90 days")).to_be_visible()
    save("7", "none")
    expect(page.locator("#confirm-text")).to_contain_text("erases 3 samples now")
    page.keyboard.press("Escape")
    assert server.loop.get_config("shop")["retention_days"] == 90
    save("7", "reviewed")
    page.locator("#confirm-yes").click()
    expect(toast(page)).to_contain_text("erases 2 samples now")
    background_tasks.tidy(server.installation)
    assert len(listed(server)) == 1


def test_adding_a_source_that_exists_changes_nothing(page, server):
    server.loop.set_config("shop", enabled=False, sample_rate=0.1, tags=["eu"], retention_days=400)
    before = server.loop.get_config("shop")
    sign_in(page, server, "/sources")
    expect(page.get_by_text("Only imports saved, kept for 400 days")).to_be_visible()
    page.get_by_text("Add a source").click()
    page.get_by_label("Name").fill(" shop ")
    click(page, "Add the source")
    expect(page.get_by_text("exists already, so nothing was changed")).to_be_visible()
    assert server.loop.get_config("shop") == before


@pytest.mark.parametrize(
    ("address", "button", "route", "change"),
    [
        ("/sources", "Save", "configs/support", {"enabled": False}),
        ("/sources", "Save", "configs/support", {"retention_days": 400}),
        ("/pipelines/support/settings", "Save", "pipelines/support", {"enabled": False}),
        ("/pipelines/support/takeover", "Save", "pipelines/support", {"takeover": None}),
        ("/pipelines/support/takeover", "End the takeover", "pipelines/support", {"enabled": False}),
        ("/datasets/{dataset}", "Save", "datasets/{dataset}", {"tags": ["eu"]}),
        ("/graders/tone", "Save", "graders/tone", {"weight": 2}),
        ("/rubrics/tone/edit", "Save", "judges/tone", {"instructions": "Be brief."}),
    ],
)
def test_a_stale_form_undoes_nothing(page, server, address, button, route, change):
    server.pipeline(takeover={"model": DEFAULT_MODEL})
    dataset = server.loop.create_dataset("All")["id"]
    server.call("POST", f"{LOOP}/graders", {"name": "tone", "rule": {"kind": "right_answer"}})
    server.call("POST", f"{LOOP}/judges", {"name": "tone", "dimensions": [{"key": "tone", "description": "Kind."}]})
    sign_in(page, server, address.format(dataset=dataset))
    if address == "/sources":
        page.get_by_text("support", exact=True).click()
    server.call("PUT", f"{LOOP}/{route.format(dataset=dataset)}", change)
    before = everything_stored(server)
    click(page, button, confirm=button != "Save")
    expect(page.get_by_text("has changed since you read it")).to_be_visible()
    after = everything_stored(server)
    assert all(after[table] == before[table] for table in ("sources", "pipelines", "datasets", "graders", "rubrics"))
