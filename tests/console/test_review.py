"""Review, by keyboard alone."""

import json

import pytest
from playwright.sync_api import expect

from tests.console.visiting import click, sign_in, toast
from tests.support.lessons import lesson, row, user
from tests.support.samples import with_key
from tests.support.waiting import eventually

pytestmark = pytest.mark.slow


def waiting(server, rows):
    """Imports the rows unreviewed. Their IDs are in the order of the page."""
    server.pipeline()
    return server.loop.import_into_pipeline("support", rows[::-1])["trace_ids"][::-1]


def feedback(server, ids):
    found = {one["id"]: one["feedback"] for one in server.loop.list_traces(limit=200)["traces"]}
    return [found.get(sample_id) for sample_id in ids]


def shows(page, question):
    expect(page.locator("#card .turn.user .text")).to_have_text(question)


def test_verdicts_corrections_tags_and_a_change_of_mind_need_no_reload(page, server):
    ids = waiting(server, lesson("apples", 4) + lesson("pears", 8))
    sign_in(page, server, "/review")
    shows(page, "apples case 0")
    page.evaluate("window.loadedOnce = true")
    page.keyboard.type("gb")
    shows(page, "apples case 2")
    page.keyboard.press("u")
    shows(page, "apples case 1")
    expect(page.locator("#card .answer .badge")).to_have_text("Bad")
    page.keyboard.press("g")
    shows(page, "apples case 2")

    page.keyboard.press("c")
    expect(page.get_by_label("The right answer")).to_be_focused()
    page.keyboard.type("good bad text")
    page.keyboard.press("Control+Enter")
    shows(page, "apples case 3")
    page.keyboard.type("cpea")
    expect(page.locator("#usual button")).to_have_text(["about_pears"])
    page.keyboard.press("Tab")
    page.keyboard.press("Enter")
    shows(page, "pears case 0")

    page.keyboard.type("turgent\n")
    expect(page.get_by_label("Remove the tag urgent")).to_be_visible()
    page.keyboard.type("jk?")
    expect(page.get_by_role("dialog", name="Shortcuts")).to_be_visible()
    page.keyboard.press("g")
    page.keyboard.press("Escape")
    shows(page, "pears case 0")

    expect(page.locator("#tally")).to_have_text("12 samples, 4 done")
    assert page.evaluate("window.loadedOnce")
    assert feedback(server, ids) == ["good", "good", "corrected", "corrected", *["unreviewed"] * 8]
    corrections = [server.loop.get_trace(one)["signals"][-1]["correction"] for one in ids[2:4]]
    assert corrections == ["good bad text", "about_pears"]
    assert [one["id"] for one in server.loop.list_traces(label="urgent")["traces"]] == [ids[4]]

    page.keyboard.type("/PEARS CASE 3\n")
    expect(page.locator("#tally")).to_have_text("1 sample")
    shows(page, "pears case 3")


def test_fast_typing_past_the_first_page_skips_no_sample(page, server):
    ids = waiting(server, lesson("apples", 62))
    sign_in(page, server, "/review")
    shows(page, "apples case 0")
    page.keyboard.type("gb" * 30)
    shows(page, "apples case 60")
    eventually(lambda: feedback(server, ids) == ["good", "bad"] * 30 + ["unreviewed"] * 2)
    assert server.loop.stats()["signals"] == 60


def test_a_tool_call_is_read_and_corrected(page, server):
    call = {"id": "a", "type": "function", "function": {"name": "refund", "arguments": '{"order": 7, "all": true}'}}
    asked = {"messages": [*user("Refund the lid."), {"role": "assistant", "tool_calls": [call]}]}
    sample_id, _ = waiting(server, [asked, row("Hello", "Hi")])
    sign_in(page, server, "/review")
    expect(page.locator(".answer .call dt")).to_have_text(["order", "all"])
    page.keyboard.press("c")
    arguments = page.get_by_label("Arguments, as JSON")
    expect(arguments).to_be_focused()
    arguments.fill('{"order": 7,')
    page.keyboard.press("Control+Enter")
    expect(page.get_by_role("alert")).to_contain_text("What is passed to refund is not valid JSON")

    click(page, "Next")
    shows(page, "Hello")
    click(page, "Previous")
    expect(arguments).to_have_value('{"order": 7,')
    arguments.fill('{"order": 7, "item": "lid"}')
    click(page, "Add a tool call")
    page.keyboard.type("apologise")
    page.keyboard.press("Control+Enter")
    shows(page, "Hello")
    calls = [one["function"] for one in server.loop.get_trace(sample_id)["signals"][-1]["correction_tool_calls"]]
    assert [(one["name"], json.loads(one["arguments"])) for one in calls] == [
        ("refund", {"order": 7, "item": "lid"}),
        ("apologise", {}),
    ]


def test_bulk_actions_go_on_past_a_sample_that_is_refused(page, server):
    ids = waiting(server, [row("One", "1"), {"question": "Two"}, row("Three", "3"), row("Four", "4")])
    sign_in(page, server, "/review")
    shows(page, "One")
    page.keyboard.type("xjxjx")
    expect(page.locator("#tally")).to_have_text("3 samples selected")
    click(page, "Mark good")
    expect(toast(page)).to_contain_text("Marked 2 samples good. Refused 1: This sample has no answer")
    page.keyboard.press("x")
    click(page, "Tag")
    page.keyboard.type("odd\n")
    expect(page.get_by_label("Remove the tag odd")).to_be_visible()
    page.keyboard.press("x")
    click(page, "Delete", confirm=True)
    shows(page, "Four")
    assert feedback(server, ids) == ["good", "unreviewed", None, "unreviewed"]


def test_a_refused_verdict_brings_its_sample_back(page, server):
    ids = waiting(server, lesson("apples", 2))
    sign_in(page, server, "/review")
    shows(page, "apples case 0")
    server.call("DELETE", f"/api/loop/traces/{ids[0]}")
    page.keyboard.press("g")
    expect(toast(page)).to_contain_text("No sample has this ID.")
    shows(page, "apples case 0")
    expect(page.locator("#tally")).to_have_text("2 samples")
    assert feedback(server, ids) == [None, "unreviewed"]


def test_keys_that_write_do_nothing_in_a_read_only_session(page, server):
    ids = waiting(server, lesson("apples", 3))
    sign_in(page, with_key(server, "loop:read", "inference"), "/review")
    shows(page, "apples case 0")
    page.keyboard.type("gbcj")
    shows(page, "apples case 1")
    expect(toast(page)).to_contain_text("This session is read-only")
    page.keyboard.type("cj")
    shows(page, "apples case 2")
    assert feedback(server, ids) == ["unreviewed"] * 3


def test_the_labels_on_offer_are_those_of_the_samples_job_in_their_commonest_spelling(page, server):
    def job(instruction, answers):
        system = {"role": "system", "content": instruction}
        return [
            {"messages": [system, *user(f"Case {number}"), {"role": "assistant", "content": answer}]}
            for number, answer in enumerate(answers)
        ]

    sorting = job("Sort.", ["tech", "Tech.", *["billing"] * 15, "tech", "tech", "legal", "I cannot tell what this is."])
    ids = waiting(server, sorting + job("Reply.", [f"Dear customer {number}, thank you." for number in range(30)]))
    sign_in(page, server, "/review")
    offered = [
        page.evaluate("(id) => fetch(`samples/${id}/usual-answers`).then((r) => r.json())", one)
        for one in (ids[0], ids[-1])
    ]
    assert offered == [["billing", "tech", "legal"], []]
