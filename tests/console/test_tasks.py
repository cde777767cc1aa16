"""Tasks, encoders and the automatic model, in the console."""

import html
import json
import re

import pytest
from playwright.sync_api import expect

from tests.console.test_every_page import FAULTS, MARKUP
from tests.console.visiting import Session, click, console_routes, sign_in, toast
from tests.support.lessons import SECOND_MODEL, lesson, row, teach, train_on, trainings
from tests.support.triage import report_trials, tickets
from tuneloop.models.catalogue import DEFAULT_MODEL
from tuneloop.models.encoder.bases import AUTOMATIC, ENGLISH
from tuneloop.pipelines import records

pytestmark = pytest.mark.slow

HERE = "/pipelines/support"


def setup_of(server):
    with server.installation.db.reading() as conn:
        return records.everywhere(conn)[0].settings


def text_of(markup):
    return " ".join(html.unescape(re.sub(r"<[^>]*>", " ", markup)).split())


def save(page):
    with page.expect_navigation():
        click(page, "Save")
    expect(toast(page)).to_have_text("Saved.")


def test_the_model_is_automatic_until_one_is_named_and_can_be_again(page, server):
    sign_in(page, server, "/new-pipeline")
    model = page.get_by_role("combobox", name="Model")
    expect(model.locator("option").first).to_have_text("Automatic")
    page.get_by_label("Name").fill("Support")
    click(page, "Create the pipeline")
    expect(page.locator("#task")).to_contain_text("Not known yet")
    assert setup_of(server).model is None

    click(page, "Change the model")
    for picker in ("model", "second_model"):
        expect(page.locator(f"[name={picker}] [label^=Encoders] [value='{ENGLISH.id}']")).to_have_count(1)
        expect(page.locator(f"[name={picker}] [label^=Decoders] [value='{SECOND_MODEL}']")).to_have_count(1)
    page.locator("[name=model]").select_option(SECOND_MODEL)
    page.locator("[name=second_model]").select_option(ENGLISH.id)
    save(page)
    assert (setup_of(server).model.id, setup_of(server).second_model) == (SECOND_MODEL, ENGLISH)
    page.locator("[name=model]").select_option(label="Automatic")
    save(page)
    assert (setup_of(server).model, setup_of(server).second_model) == (None, ENGLISH)


def test_advice_is_taken_with_a_button_and_the_encoders_training_is_shown(page, server):
    report_trials(server)
    server.pipeline(model=None, enabled=False, test={"fields": {"gone": "exact"}})
    teach(server, tickets())
    sign_in(page, server, HERE)
    expect(page.locator("#task")).to_contain_text("SmolLM2-135M-Instruct")
    expect(page.get_by_role("row", name="reason")).to_have_text("reason Free text Automatic", use_inner_text=True)
    click(page, "Ignore reason")
    expect(page.get_by_role("row", name="reason")).to_contain_text("Ignored")
    expect(page.locator("#task")).to_contain_text("An encoder")
    expect(page.locator(".advice")).to_have_count(0)
    assert setup_of(server).test.fields == {"gone": "exact", "reason": "ignore"}

    server.call("PUT", "/api/loop/pipelines/support", {"enabled": True})
    server.work()
    server.call("PUT", "/api/loop/pipelines/support", {"test": {"fields": {}}})
    page.goto(f"{server.url}/trainings/{trainings(server)[0]['run_id']}")
    expect(page.get_by_role("group", name="What it tried").locator("tbody tr")).to_have_text(
        [
            "N-grams – 75% 0.900 70 0.2",
            "Frozen Chosen all-MiniLM-L6-v2 87.5% 0.400 70 3.0",
            "Tuned paraphrase-multilingual-MiniLM-L12-v2 Skipped: It would not fit in the time budget.",
        ],
        use_inner_text=True,
    )
    expect(page.get_by_role("group", name="Fields").get_by_role("row", name="reason")).to_contain_text("Ignored")
    expect(page.locator("#export code")).to_have_text(["tuneloop export support --version 1 --format onnx"])
    assert not re.search(r"Loss by step|LoRA|rank|alpha|replayed", page.locator("main").inner_text())


def test_a_decoders_training_shows_its_loss_its_lora_and_its_formats(server):
    server.pipeline()
    shown = text_of(Session(server).get(f"/trainings/{train_on(server, 'apples')['run_id']}"))
    assert "Loss by step" in shown and "Step 3 of 3 was kept" in shown and re.search(r"rank \d+, alpha \d+", shown)
    assert re.findall(r"--format (\w+)", shown) == ["adapter", "merged", "gguf"]
    assert "What it tried" not in shown


def test_any_name_of_a_field_stays_text_and_keeps_its_rule(page, server):
    free, odd = MARKUP, " two\r\nlines "
    answers = [{odd: ("billing", "shipping")[n % 2], free: f"By rule {n + 1000}, I think."} for n in range(100)]
    server.pipeline(model=None, test={"fields": {"no.such\nfield": "in_order"}})
    teach(server, [row(f"T{n % 2} case {n}", json.dumps(one)) for n, one in enumerate(answers)])
    page.set_viewport_size({"width": 380, "height": 700})
    sign_in(page, server, HERE)
    assert page.evaluate(FAULTS) == []
    with page.expect_navigation():
        click(page, f"Ignore {free}")

    click(page, "Change how the fields count")
    assert page.evaluate(FAULTS) == []
    page.get_by_role("combobox", name="two lines").select_option(label="Exactly")
    page.get_by_text("Add a rule by name").click()
    page.locator("[name=other_field]").fill("tags")
    page.get_by_label("How it counts").select_option(label="In any order")
    save(page)
    rules = {"no.such\nfield": "in_order", free: "ignore", odd: "exact", "tags": "any_order"}
    assert setup_of(server).test.fields == rules

    page.get_by_label("What it is for").fill("Triage")
    page.get_by_role("combobox", name="tags").last.select_option(label="Automatic")
    save(page)
    del rules["tags"]
    assert (setup_of(server).use_case, setup_of(server).test.fields) == ("Triage", rules)

    server.work()
    page.goto(f"{server.url}/trainings/{trainings(server)[0]['run_id']}")
    expect(page.get_by_role("group", name="Fields")).to_contain_text(free)
    assert page.evaluate(FAULTS) == []


@pytest.mark.parametrize(
    ("form", "status"),
    [
        ({"field": '"a"', "rule": "ignore", "revision": 0}, 409),
        ({"field": '"a"', "rule": "loosely"}, 400),
        ({"field": "[]", "rule": "ignore"}, 400),
        ({"field": "a", "rule": "ignore"}, 400),
    ],
)
def test_a_stale_or_faulty_rule_is_refused_and_changes_nothing(server, form, status):
    server.pipeline(test={"fields": {"b": "exact"}})
    assert Session(server).request("POST", f"{HERE}/field-rules", form).status_code == status
    assert setup_of(server).test.fields == {"b": "exact"}


@pytest.mark.parametrize("model", [None, {"id": ENGLISH.id}])
def test_every_page_of_a_pipeline_opens_and_offers_no_untrained_encoder_to_call(server, model):
    server.pipeline(model=model)
    session = Session(server)
    own = [path for method, path in console_routes(server) if method == "GET" and path.startswith("/pipelines/")]
    addresses = ["/", "/alternatives?pipeline=support", "/new-rubric", *(one.format(slug="support") for one in own)]

    def check():
        for address in addresses:
            offered = re.findall(r"<(?:option|input)[^<]*", session.get(address))
            is_encoder = [one for one in offered if "sentence-transformers" in one or AUTOMATIC.id in one]
            assert bool(is_encoder) == address.endswith("/settings"), address

    check()
    teach(server, lesson("apples", 50) + lesson("pears", 50))
    server.work()
    assert "v1 is live" in session.get(HERE)
    check()
    # An encoder gives one answer to a question, so it can write no alternatives.
    assert f'name="model" value="{DEFAULT_MODEL}"' in session.get("/alternatives?pipeline=support")


def test_the_playground_asks_with_the_response_format_of_a_sample(page, server):
    server.pipeline(model=None, test={"fields": {"reason": "ignore"}})
    teach(server, [one | {"response_format": {"type": "json_object"}} for one in tickets()])
    server.work()
    sign_in(page, server, f"{HERE}/playground")
    server.engine.asked.clear()
    page.get_by_label("Question").fill("BILL: twice")
    click(page, "Ask both")
    expect(page.locator("#answers section").last).to_contain_text("billing")
    assert [prompt.response_format for _, prompt, _ in server.engine.asked] == [{"type": "json_object"}] * 2


@pytest.mark.parametrize(
    ("floors", "model", "first", "then"),
    [
        ({}, None, "300", "30% more samples"),
        ({}, {"id": DEFAULT_MODEL}, "1,100", "1,000 new samples"),
        ({"first_train": 500, "new_samples": 70}, None, "600", "70 new samples"),
    ],
)
def test_the_summary_gives_the_floors_that_apply(serve, floors, model, first, then):
    server = serve(floors=floors)
    server.pipeline(model=model)
    teach(server, lesson("apples", 50) + lesson("pears", 50))
    shown = text_of(Session(server).get(HERE))
    assert "Label: one of 2" in shown
    assert f"First at {first} usable samples, with at least 100 of them held back. Then at each {then}." in shown
