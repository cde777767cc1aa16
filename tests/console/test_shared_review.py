"""Reviewing while samples arrive and other people work on them."""

import pytest
from playwright.sync_api import expect

from tests.console.test_review import feedback, shows, waiting
from tests.console.visiting import click, sign_in, toast
from tests.support.lessons import lesson, row
from tests.support.samples import listed
from tuneloop.console.pages import review

pytestmark = pytest.mark.slow


def right_answers(server, sample_id):
    return [one["correction"] for one in server.loop.list_signals(sample_id)]


def test_a_verdict_on_a_corrected_card_asks_first(page, server):
    first, _ = waiting(server, lesson("apples", 2))
    server.loop.correct(first, "<b>pears</b>")
    sign_in(page, server, "/review?feedback=any")
    shows(page, "apples case 0")
    page.keyboard.press("g")
    expect(page.locator("#confirm-text")).to_contain_text("corrected to “<b>pears</b>”")
    page.keyboard.press("Enter")  # The safe answer has the focus.
    expect(page.locator("#confirm")).to_be_hidden()
    page.keyboard.press("b")
    expect(page.locator("#confirm-text")).to_contain_text("mark the original answer bad")
    assert feedback(server, [first]) == ["corrected"]
    page.locator("#confirm-yes").click()
    shows(page, "apples case 1")
    page.keyboard.press("k")
    expect(page.locator("#card .answer .badge")).to_have_text("Bad")
    assert right_answers(server, first) == ["<b>pears</b>", None]


def test_a_stale_card_shows_the_correction_and_keeps_what_was_typed(page, server):
    first, second, _ = waiting(server, lesson("apples", 3))
    sign_in(page, server, "/review")
    shows(page, "apples case 0")
    server.loop.correct(first, "plums")
    page.keyboard.press("g")
    expect(toast(page)).to_contain_text("Someone corrected this sample")
    expect(page.locator("[data-correction] .text")).to_have_text("plums")
    expect(page.locator("#tally")).to_have_text("3 samples")

    page.keyboard.press("j")
    shows(page, "apples case 1")
    page.keyboard.press("c")
    page.get_by_label("The right answer").fill("mine")
    server.loop.correct(second, "theirs")
    page.keyboard.press("Control+Enter")
    expect(page.get_by_role("alert")).to_contain_text("Someone corrected this sample")
    expect(page.locator("[data-correction] .text")).to_have_text("theirs")
    expect(page.get_by_label("The right answer")).to_have_value("mine")
    assert right_answers(server, second) == ["theirs"]
    click(page, "Save the correction")
    shows(page, "apples case 2")
    assert [right_answers(server, one) for one in (first, second)] == [["plums"], ["theirs", "mine"]]


def test_a_correction_that_breaks_the_schema_stays_in_the_editor(page, server):
    schema = {"properties": {"days": {"type": "integer"}}}
    wanted = {"type": "json_schema", "json_schema": {"schema": schema}}
    (sample_id,) = waiting(server, [row("When?", '{"days": 30}', response_format=wanted)])
    sign_in(page, server, "/review")
    shows(page, "When?")
    page.keyboard.press("c")
    page.get_by_label("The right answer").fill('{"days": "five"}')
    page.keyboard.press("Control+Enter")
    expect(page.get_by_role("alert")).to_contain_text("at $.days: it must be of the type integer")
    expect(page.get_by_label("The right answer")).to_have_value('{"days": "five"}')
    assert feedback(server, [sample_id]) == ["unreviewed"]


def test_marking_many_leaves_corrections_and_late_arrivals_alone(page, server):
    ids = waiting(server, lesson("apples", 60))
    sign_in(page, server, "/review?feedback=any")
    page.get_by_label("Select all").check()
    click(page, "Mark good")
    expect(page.locator("#confirm-text")).to_have_text("Mark all 60 samples good?")
    for sample_id in (ids[0], ids[-1]):
        server.loop.correct(sample_id, "plums")
    late = server.loop.import_into_pipeline("support", lesson("pears", 5))["trace_ids"]
    page.locator("#confirm-yes").click()
    expect(toast(page)).to_contain_text("Marked 58 samples good. Left 2 corrected samples unchanged.")
    assert feedback(server, ids + late) == ["corrected", *["good"] * 58, "corrected", *["unreviewed"] * 5]


def test_tagging_and_deleting_take_exactly_what_was_counted(page, server):
    older = waiting(server, lesson("plums", 6))
    ids = server.loop.import_rows("shop", lesson("apples", 60), labels=["old"])["trace_ids"]

    def more_match(start):
        """One that was there all along, and some that are new."""
        server.loop.label(older[start], ["old"])
        server.loop.import_rows("shop", lesson("pears", 5, start=10 * start), labels=["old"])

    sign_in(page, server, "/review?tag=old")
    page.get_by_label("Select all").check()
    more_match(0)
    click(page, "Tag")
    page.keyboard.type("seen\n")
    expect(toast(page)).to_contain_text("Tagged 60 samples.")
    assert set(listed(server, label="seen")) == set(ids)

    expect(page.locator("#tally")).to_have_text("66 samples")
    counted = set(listed(server, label="old"))
    page.get_by_label("Select all").check()
    more_match(1)
    click(page, "Show more")
    expect(page.locator("#rows li")).to_have_count(67)
    expect(page.locator("#tally")).to_have_text("66 samples selected")
    click(page, "Delete")
    expect(page.locator("#confirm-text")).to_contain_text("Delete 66 samples for good?")
    more_match(2)
    before = set(listed(server))
    page.locator("#confirm-yes").click()
    expect(toast(page)).to_contain_text("Deleted 66 samples.")
    assert before - set(listed(server)) == counted


def test_more_than_can_be_changed_at_once_is_refused_before_any_question(page, server, monkeypatch):
    monkeypatch.setattr(review, "MAX_AT_ONCE", 55)
    waiting(server, lesson("apples", 60))
    sign_in(page, server, "/review")
    page.get_by_label("Select all").check()
    click(page, "Delete")
    expect(toast(page)).to_contain_text("At most 55 samples can be changed at once.")
    assert len(listed(server)) == 60
