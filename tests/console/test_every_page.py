"""Every page in a browser, with markup in every text that a user can set."""

import json

import pytest
from playwright.sync_api import expect

from tests.console.visiting import console_routes, file_of, sign_in
from tests.support.lessons import teach, trainings, user
from tests.support.samples import with_key
from tests.support.upstream import ScriptedUpstream
from tuneloop.gateway import takeover
from tuneloop.operations import background_tasks

pytestmark = pytest.mark.slow

MARKUP = "</textarea></title>\"'><x-evil><script>alert(1)</script>{{7*7}}`<x-evil>`"
FRAGMENTS = ("/review/more", "/card", "/use", "/usual-answers", "/export")

FAULTS = """() => {
  const faults = [];
  if (document.querySelector("x-evil, script:not([src]), style, [style]")) faults.push("markup got in");
  if (document.documentElement.scrollWidth > innerWidth) faults.push("it is wider than the window");
  if (document.querySelectorAll("h1").length !== 1) faults.push("it needs one h1");
  for (const one of document.querySelectorAll("input:not([type=hidden], [hidden]), select, textarea, progress"))
    if (!one.ariaLabel && !one.labels[0]?.textContent.trim()) faults.push(`unlabelled: ${one.outerHTML}`);
  for (const one of document.querySelectorAll("a, button"))
    if (!one.ariaLabel && !one.textContent.trim()) faults.push(`unnamed: ${one.outerHTML}`);
  return faults;
}"""


def furnish_with_markup(server):
    client = with_key(server, "admin")
    client.key = server.call("POST", "/api/keys", {"name": MARKUP, "scopes": ["admin"]})["secret"]
    pipeline = client.pipeline("Support", use_case=MARKUP, takeover={"model": MARKUP})
    client.call("PUT", "/api/loop/pipelines/support", {"name": MARKUP})
    call = {"id": "a", "function": {"name": MARKUP, "arguments": json.dumps({MARKUP: MARKUP, "half": "\ud800"})}}
    answer = {"role": "assistant", "content": MARKUP, "tool_calls": [call]}
    turns = [{"role": "system", "content": MARKUP}, *user(MARKUP), answer, {"role": "tool", "content": MARKUP}]
    ids = teach(client, [{"question": f"{MARKUP} {number}", "answer": MARKUP} for number in range(90)])
    benchmark = client.loop.create_benchmark(MARKUP, {"kind": "traces", "trace_ids": ids[:20]}, check="exact")
    client.loop.attach_pipeline_benchmark("support", benchmark["id"])
    rule = {"kind": "phrases", "required": [MARKUP], "forbidden": [f"{MARKUP}!"]}
    name = MARKUP.replace("/", "")  # Their names stand in addresses.
    grader = client.call("POST", "/api/loop/graders", {"name": name, "rule": rule, "when": "<x-evil>"})["grader"]
    rubric = {"name": name, "instructions": MARKUP, "dimensions": [{"key": "tone", "description": MARKUP}]}
    rubric = client.call("POST", "/api/loop/judges", rubric | {"model": MARKUP})["judge"]
    client.call("PUT", "/api/loop/pipelines/support", {"test": {"graders": [grader["id"]]}})
    server.work()
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(takeover, "draw", lambda: 0.0)
        audited = {"model": "loop-support", "messages": user(f"{MARKUP} 90")}
        assert client.call("POST", "/v1/chat/completions", audited)
    background_tasks.infer_templates(server.installation)
    background_tasks.run_audits(server.installation)
    assert client.call("GET", "/api/loop/pipelines/support/takeover/audits")["total"] == 1
    client.call("PUT", f"/api/loop/configs/{MARKUP}", {"enabled": True})
    sample = {"deployment_id": MARKUP, "messages": turns, "completion": MARKUP, "tool_calls": [call], "model": MARKUP}
    sample |= {"tools": [{"name": MARKUP}], "metadata": {MARKUP: MARKUP}, "conversation_id": MARKUP}
    sample |= {"labels": ["support"], "attributes": {"a": MARKUP}}
    sample["feedback"] = {"verdict": "corrected", "correction": answer, "reason": MARKUP, "author": MARKUP}
    sample_id = client.call("POST", "/api/loop/traces", sample)["trace_id"]
    alternative = {"completion": f"{MARKUP}?", "tool_calls": [call], "model": MARKUP, "score": 0, "reason": MARKUP}
    client.call("POST", f"/api/loop/traces/{sample_id}/candidates", alternative)
    client.call("POST", f"/api/loop/traces/{sample_id}/grade")
    client.call("POST", "/api/loop/sample-runs", {"model": MARKUP})
    run = client.call("POST", f"/api/loop/judges/{rubric['id']}/runs", {"worker": "outside"})["run"]
    verdicts = [{"item_id": 1, "dimensions": {"tone": 1}, "reason": MARKUP}, {"item_id": 2, "error": MARKUP}]
    client.call("POST", f"/api/loop/runs/{run['id']}/verdicts", {"verdicts": verdicts})
    return client, {
        "grader_id": grader["id"],
        "rubric_id": rubric["id"],
        "run_id": run["id"],
        "slug": pipeline["own_tag"],
        "sample_id": sample_id,
        "training_id": trainings(client)[0]["run_id"],
        "benchmark_id": benchmark["id"],
        "dataset_id": client.loop.create_dataset(MARKUP, model=MARKUP)["id"],
    }


def test_markup_stays_text_and_every_page_fits_a_phone_with_its_controls_labelled(page, serve):
    with ScriptedUpstream(lambda body: MARKUP) as upstream:
        server = serve(upstreams=[{"name": "one", "base_url": upstream.base_url, "models": [MARKUP]}])
        client, ids = furnish_with_markup(server)
        page.set_viewport_size({"width": 380, "height": 700})
        sign_in(page, client)
        paths = [path for method, path in console_routes(server) if method == "GET" and not path.endswith(FRAGMENTS)]
        assert len(paths) > 20
        filters = "&".join(f"{name}={MARKUP}" for name in ("q", "model", "source", "conversation"))
        others = [f"/review?feedback=any&{filters}", f"/review?tag={MARKUP}", f"/sign-in?next={MARKUP}"]
        others += [f"/trainings/{ids['training_id']}?q={MARKUP}&benchmark={ids['benchmark_id']}", "/pipelines/<x-evil>"]
        for address in [path.format_map(ids) for path in paths] + others:
            assert page.goto(server.url + address).status == 200 or address in others, address
            if page.locator("#desk").count():
                expect(page.locator("#card .answer")).to_be_visible()
            if page.locator("[data-preview]").count():
                expect(page.locator("output > *").first).to_be_visible()
            assert page.evaluate(FAULTS) == [], address

        page.goto(f"{server.url}/samples/{ids['sample_id']}")
        expect(page.locator("#use")).to_contain_text(MARKUP)
        page.keyboard.press("c")
        expect(page.get_by_label("The right answer")).to_have_value(MARKUP)
        expect(page.get_by_label("Tool", exact=True)).to_have_value(MARKUP)
        assert page.evaluate(FAULTS) == []

        page.goto(f"{server.url}/pipelines/support/playground")
        page.get_by_label("Tools, as JSON").evaluate("field => field.value = ''")
        page.get_by_label("Question").fill(MARKUP)
        page.keyboard.press("Control+Enter")
        expect(page.locator("#answers .text")).to_have_text([MARKUP, MARKUP])
        assert page.evaluate(FAULTS) == []

        page.goto(f"{server.url}/pipelines/support/import")
        rows = json.dumps([{"question": MARKUP, "answer": MARKUP, MARKUP: 1}, {MARKUP: 2}])
        page.locator("[type=file]").set_input_files(file_of("<x-evil>.json", rows))
        expect(page.locator("#reading td .text")).to_have_text([MARKUP, MARKUP])
        assert page.evaluate(FAULTS) == []
        page.locator("#start").click()
        expect(page.get_by_role("heading", name="Imported 1 sample")).to_be_visible()
        assert page.evaluate(FAULTS) == []

        page.goto(f"{server.url}/pipelines/support/settings")
        page.get_by_label("More tags").fill("`<x-evil>`")
        page.keyboard.press("Enter")
        expect(page.get_by_role("alert")).to_contain_text("<x-evil>")
        page.get_by_role("button", name="Delete the pipeline").click()
        expect(page.get_by_role("dialog")).to_contain_text(MARKUP)
        assert page.evaluate(FAULTS) == []


def test_the_theme_follows_the_system_until_it_is_switched(page, server):
    def is_dark():
        colour = page.evaluate("getComputedStyle(document.body).backgroundColor")
        return int(colour.removeprefix("rgb(").split(",")[0]) < 128

    sign_in(page, server)
    assert not is_dark()
    page.emulate_media(color_scheme="dark")
    assert is_dark()
    page.get_by_label("Switch between light and dark").press("Enter")
    page.reload()
    assert not is_dark()
