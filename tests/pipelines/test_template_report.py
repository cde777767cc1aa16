from tests.support.samples import capture, with_key
from tests.support.templated import ASKING, EDITED, QUESTIONS, teach_template
from tuneloop.operations import background_tasks

TEMPLATE = "/api/loop/pipelines/support/template"


def test_a_slot_is_told_from_text_that_looks_like_one(server):
    server.pipeline()
    assert server.call("GET", TEMPLATE) == {"variants": [], "recent_misfit_share": 0, "differences": []}
    teach_template(server, server.installation, f"Today is 2026-03-04. Write dates as {{date}}. {ASKING}")
    (variant,) = server.call("GET", TEMPLATE)["variants"]
    system, asked = variant["parts"]
    assert system["pieces"] == [
        {"text": "Today is ", "slot": None},
        {"text": "{date}", "slot": "date"},
        {"text": f". Write dates as {{date}}. {ASKING}", "slot": None},
    ]
    assert (asked["part"], [bool(piece["slot"]) for piece in asked["pieces"]]) == ("user", [True])
    assert (variant["unknown"], variant["distinctive"], variant["takeover"]) == (
        ["tools", "tool_choice", "schema"],
        True,
        None,
    )


def test_an_edit_is_shown_without_a_takeover(server):
    server.pipeline()
    teach_template(server, server.installation)
    for _ in range(3):
        teach_template(server, server.installation, EDITED)
    report = server.call("GET", TEMPLATE)
    assert [variant["recent_share"] for variant in report["variants"]] == [1, 0]
    assert report["differences"] == [{"part": "system", "was": "100", "now": "5000"}]


def test_what_logs_left_out_stays_unknown_beside_another_variants_live_calls(server):
    server.pipeline()
    for text in QUESTIONS:
        capture(server, text)
    teach_template(server, server.installation)
    assert [one["unknown"] for one in server.call("GET", TEMPLATE)["variants"]] == [
        ["tools", "tool_choice", "schema"],
        [],
    ]


def test_a_template_stays_in_its_workspace_and_goes_with_its_samples(server):
    secret, stranger = "heliotrope-walrus", with_key(server, "admin", workspace="strangers")
    for client in (server, stranger):
        client.pipeline()
    ids = teach_template(server, server.installation, f"{ASKING} Sign as {secret}.")
    teach_template(stranger, server.installation)
    assert [secret in str(client.call("GET", TEMPLATE)) for client in (server, stranger)] == [True, False]

    for sample_id in reversed(ids):
        background_tasks.infer_templates(server.installation)
        server.loop.delete_trace(sample_id)
    assert (server.call("GET", TEMPLATE)["variants"], server.holds(secret)) == ([], [])
    assert len(stranger.call("GET", TEMPLATE)["variants"]) == 1
