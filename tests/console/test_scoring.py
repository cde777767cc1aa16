"""Graders, rubrics, runs, alternatives and methods, as a person meets them in a browser."""

import json
from pathlib import Path

import pytest
from playwright.sync_api import expect

from tests.console.visiting import click, sign_in, toast
from tests.support.lessons import lesson, row, teach, trainings, user
from tests.support.routes import DIMENSIONS, furnish
from tests.support.samples import with_key
from tests.support.upstream import ScriptedUpstream
from tuneloop.operations import background_tasks
from tuneloop.prompts.conversation import Answer

pytestmark = pytest.mark.slow

TOOLS = [{"type": "function", "function": {"name": "refund", "parameters": {"type": "object"}}}]


def field(page, name):
    return page.locator(f"[name={name}]:not([type=hidden])")


def refused_at(page, control, sentence):
    expect(page.get_by_role("alert")).to_contain_text(sentence)
    expect(control).to_be_focused()
    expect(control).to_have_attribute("aria-invalid", "true")


def add_grader(server, name, rule):
    server.call("POST", "/api/loop/graders", {"name": name, "rule": rule})


def mark_bad(server, rows):
    teach(server, [one | {"feedback": "bad"} for one in rows])


def test_a_grader_is_previewed_refused_at_its_fault_saved_and_deleted(page, server):
    server.pipeline()
    teach(server, [row("Where is it?", "ORD-12"), row("And mine?", "No idea."), row("Refund me.", "ord-7")])
    sign_in(page, server, "/graders")
    click(page, "New grader")
    field(page, "name").fill("Order number")
    page.keyboard.press("Enter")
    refused_at(page, field(page, "required"), "“Required phrases” is empty")
    field(page, "required").fill("ORD-")
    field(page, "forbidden").fill("idea\nord")
    click(page, "Save")
    refused_at(page, field(page, "forbidden"), "“Forbidden phrases”, line 2, is part of a required phrase")

    field(page, "kind").select_option("json_schema")
    field(page, "schema").fill('{"properties": {"name": {"type": "text"}}}')
    click(page, "Save")
    refused_at(page, field(page, "schema"), "“Schema”, at properties.name.type, is not a usable JSON schema")

    field(page, "kind").select_option("pattern")
    field(page, "pattern").fill(r"^ORD-(\d+$")
    expect(page.locator("output")).to_contain_text("“Pattern” has a fault at character 6")
    field(page, "pattern").fill(r"^ORD-\d+$")
    field(page, "when").fill("where|refund")
    expect(page.locator("output .key")).to_have_text(["1 passed", "1 failed", "1 skipped"])
    expect(page.locator("output .text")).to_have_text(["ord-7", "ORD-12", "No idea."])
    page.get_by_label("Ignore case").check()
    expect(page.locator("output .key")).to_have_text(["2 passed", "0 failed", "1 skipped"])
    assert server.call("GET", "/api/loop/graders")["graders"] == []

    click(page, "Save")
    click(page, "Order number")
    (saved,) = server.call("GET", "/api/loop/graders")["graders"]
    assert saved["rule"] == {"kind": "pattern", "pattern": r"^ORD-\d+$", "must_match": True, "ignore_case": True}
    assert saved["when"] == "where|refund"
    click(page, "Delete the grader", confirm=True)
    expect(page.get_by_role("heading", name="No grader yet")).to_be_visible()


def test_saving_a_graders_form_untouched_changes_no_kind_of_rule(page, server):
    rules = [
        {"kind": "phrases", "required": ["a, b", "c"], "forbidden": ["d"]},
        {"kind": "pattern", "pattern": " a ", "must_match": False},
        {"kind": "json_schema", "schema": {}},
        {"kind": "number", "expected": 0, "tolerance": 0.5, "tolerance_percent": 2},
        {"kind": "tool_called", "name": "refund", "arguments_schema": {"required": ["order"]}},
        {"kind": "right_answer"},
    ]
    sign_in(page, server, "/graders")
    for rule in rules:
        body = {"name": rule["kind"], "rule": rule, "weight": 2.5, "when": "why", "tags": ["a", "b"]}
        before = server.call("POST", "/api/loop/graders", body)["grader"]
        page.goto(f"{server.url}/graders/{before['id']}")
        click(page, "Save")
        page.wait_for_url("**/graders")
        after = server.call("GET", f"/api/loop/graders/{before['id']}")["grader"]
        assert after == before | {"revision": 2, "updated_at": after["updated_at"]}


@pytest.fixture
def judged(serve):
    """Its judge passes every answer about apples."""

    def judge(body):
        mark = 10 if "apples" in body["messages"][-1]["content"] else 0
        return json.dumps({"reason": "So it seems.", "tone": mark, "brevity": mark})

    with ScriptedUpstream(judge) as upstream:
        yield serve(upstreams=[{"name": "one", "base_url": upstream.base_url, "models": ["wise"]}])


def test_a_rubric_is_written_run_stopped_resumed_and_measured_against_people(page, judged):
    judged.pipeline()
    teach(judged, lesson("apples", 15) + lesson("plums", 3))
    mark_bad(judged, lesson("pears", 6))
    sign_in(page, judged, "/rubrics")
    click(page, "New rubric")
    field(page, "name").fill("Manners")
    field(page, "key").fill("tone")
    for key in ("spare", "tone"):
        click(page, "Add a dimension")
        page.keyboard.type(key)
    for description in field(page, "description").all():
        description.fill("It is kind.")
    page.get_by_label("Remove this dimension").nth(1).click()
    field(page, "model").fill("wise")
    click(page, "Save")
    refused_at(page, field(page, "key").nth(1), "“Dimension” 2 repeats tone")
    field(page, "key").nth(1).fill("brevity")
    page.keyboard.press("Enter")
    expect(page.get_by_text("Too few pairs", exact=True)).to_be_visible()
    expect(page.locator(".facts dt")).to_have_text(["tone", "brevity"])

    click(page, "Start the run")
    click(page, "Stop")
    expect(page.get_by_text("0 of 24 samples are done. It is stopped")).to_be_visible()
    click(page, "Resume")
    expect(page.get_by_text("Running", exact=True)).to_be_visible()
    background_tasks.work_on_runs(judged.installation)
    expect(page.get_by_text("24 of 24 samples are done.")).to_be_visible()
    click(page, "Next")
    expect(page.locator("tbody tr")).to_have_count(4)
    expect(page.locator("tbody tr").last).to_contain_text("Pass 1.00 So it seems. tone 1.00, brevity 1.00")
    click(page, "Manners")
    expect(page.get_by_text("The judge agrees with people on 88% of 24 samples.")).to_be_visible()

    page.get_by_label("An outside program").check()
    field(page, "limit").fill("1")
    click(page, "Start the run")
    page.wait_for_url("**/runs/*")
    address = "/api/loop" + page.url.removeprefix(judged.url)
    expect(page.locator("pre")).to_contain_text(f"{judged.url}{address}/work")
    judged.call("POST", f"{address}/verdicts", {"verdicts": [{"item_id": 1, "error": "Out of credit."}]})
    click(page, "Errors 1")
    expect(page.locator("tbody")).to_contain_text("Out of credit.")

    run_page = page.url
    click(page, "Manners")
    click(page, "Edit")
    field(page, "instructions").fill("Be lenient.")
    click(page, "Save")
    expect(page.get_by_text("Too few pairs", exact=True)).to_be_visible()
    click(page, "Delete the rubric", confirm=True)
    expect(page.locator("tbody th")).to_have_text(["The stock rubric"])
    page.goto(run_page)
    expect(page.get_by_role("link", name="Manners")).to_have_count(0)


def test_a_sample_is_graded_and_gains_the_alternatives_that_make_a_pair(page, server):
    server.pipeline()
    asked = {"messages": [*user("Refund the lid."), {"role": "assistant", "content": "No."}], "tools": TOOLS}
    (sample_id,) = server.loop.import_into_pipeline("support", [asked])["trace_ids"]
    sign_in(page, server, f"/samples/{sample_id}")
    click(page, "Grade now")
    expect(toast(page)).to_contain_text("No grader applies")
    add_grader(server, "Polite", {"kind": "phrases", "required": ["sorry"]})
    click(page, "Grade now")
    expect(page.locator("#scores")).to_contain_text('Fail 0.00 By the graders. Polite: It lacks "sorry".')

    click(page, "0 alternatives")
    expect(page.get_by_text("DPO has no pair here yet.")).to_be_visible()
    server.engine.script = lambda weights, prompt: Answer("So sorry. Write to ann@example.com.")
    click(page, "Generate and score")
    expect(page.get_by_text("Running", exact=True)).to_be_visible()
    field(page, "completion").fill("Done.")
    background_tasks.work_on_runs(server.installation)
    own, first, second = (page.locator(".answers > div").nth(index) for index in range(3))
    expect(first).to_contain_text("Chosen")
    expect(own).to_contain_text("Rejected")

    click(page, "Add a tool call")
    page.keyboard.type("refund")
    field(page, "score").fill("9")
    click(page, "Add it")
    refused_at(page, field(page, "score"), "“Your score”: Input should be less than or equal to 1")
    field(page, "score").fill("0.8")
    click(page, "Add it")
    expect(second).to_contain_text("Done. Calls the tool refund Pass 0.80 By a person.")
    first.get_by_role("button", name="Bad").click()
    expect(second).to_contain_text("Chosen")
    expect(first).to_contain_text("Fail 0.00 By a person.")
    second.get_by_role("button", name="Delete").click()
    page.locator("#confirm-yes").click()
    expect(page.locator(".answers > div")).to_have_count(2)


def test_a_pipeline_with_thumbs_down_is_led_to_kto_and_its_test_says_what_was_left_out(page, server):
    server.pipeline()
    teach(server, lesson("apples", 30))
    mark_bad(server, lesson("pears", 70))
    add_grader(server, "Idle", {"kind": "tool_called", "name": "refund"})
    sign_in(page, server, "/pipelines/support")
    expect(page.locator("#methods h2")).to_have_text("Its feedback suits KTO")
    expect(page.locator("#methods td.number")).to_have_text(["30", "0", "100", "0"])
    click(page, "Change the method")
    page.get_by_role("radio", name="KTO").check()
    page.get_by_label("Idle").check()
    field(page, "min_agreement").fill("80")
    click(page, "Save")
    expect(page.get_by_role("alert")).to_contain_text("has no model to ask")
    field(page, "min_agreement").fill("")
    click(page, "Save")
    expect(toast(page)).to_have_text("Saved.")
    expect(page.get_by_role("radio", name="KTO")).to_be_checked()
    expect(page.get_by_label("Idle")).to_be_checked()

    server.work()
    page.goto(f"{server.url}/trainings/{trainings(server)[0]['run_id']}")
    expect(page.locator(".facts")).to_contain_text("MethodKTO")
    expect(page.locator(".facts")).to_contain_text("GradersIdle")
    expect(page.get_by_text("held-back questions were left out")).to_be_visible()
    expect(page.get_by_text("These graders apply to none of the questions: Idle.")).to_be_visible()


def test_alternatives_for_a_pipeline_become_pairs_that_download_for_dpo(page, judged):
    judged.pipeline(training={"method": "dpo"})
    mark_bad(judged, lesson("pears", 3))
    teach(judged, lesson("apples", 2))
    add_grader(judged, "Unsure", {"kind": "phrases", "required": ["not sure"]})
    judged.call("POST", "/api/loop/judges", {"name": "Manners", "model": "wise", "dimensions": DIMENSIONS})
    judged.loop.create_dataset("Everything")
    sign_in(page, judged, "/pipelines/support/settings")
    field(page, "rubric").select_option(label="Manners")
    field(page, "min_agreement").fill("82.5")
    page.get_by_label("Unsure").check()
    click(page, "Save")
    expect(toast(page)).to_have_text("Saved.")
    test = judged.call("GET", "/api/loop/pipelines/support")["pipeline"]["test"]
    assert (test["rubric"]["name"], test["min_agreement"]) == ("Manners", 0.825)

    click(page, "Summary")
    click(page, "Generate alternatives")
    field(page, "feedback_statuses").select_option("bad")
    click(page, "Generate and score")
    expect(page.get_by_role("heading", name="Alternatives for 3 samples")).to_be_visible()
    background_tasks.work_on_runs(judged.installation)
    expect(page.get_by_text("1 alternative added.")).to_have_count(3)

    click(page, "Alternatives")
    click(page, "Only score those that are there")
    expect(page.get_by_role("heading", name="Alternatives for 5 samples")).to_be_visible()
    assert judged.call("GET", "/api/loop/sample-runs")["runs"][0]["generation"]["model"] is None

    for name in ("Datasets", "For TRL", "DPO"):
        click(page, name)
    expect(page.get_by_role("heading", name="3 rows from 5 samples")).to_be_visible()
    expect(page.locator("tbody")).to_contain_text("2 samplesThey have no correction")
    with page.expect_download() as download:
        click(page, "Download for DPO")
    rows = [json.loads(line) for line in Path(download.value.path()).read_text().splitlines()]
    assert [(one["chosen"][0]["content"], one["rejected"][0]["content"]) for one in rows] == [
        ("I am not sure.", "about_pears")
    ] * 3


def test_a_key_that_only_reads_is_shown_no_control_that_writes(page, server):
    ids = furnish(server, with_key(server, "admin"))
    sign_in(page, with_key(server, "loop:read"))
    addresses = ["/graders", "/graders/{grader_id}", "/rubrics", "/rubrics/{judge_id}", "/runs/{scoring_run_id}"]
    addresses += ["/alternatives", "/samples/{trace_id}/alternatives", "/pipelines/{pipeline_id}/settings"]
    for address in addresses:
        assert page.goto(server.url + address.format_map(ids)).ok
        controls = page.locator("main :is(form button, a[href^='/new-'], a[href$='/edit'])")
        assert controls.count() and not controls.filter(visible=True).count(), address
