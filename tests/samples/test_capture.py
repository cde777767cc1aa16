"""What is kept of a sample, however it arrives."""

from tests.support.samples import capture, error_of, listed

CARD = "4111111111111111"


def test_a_models_name_is_redacted(server):
    sample = server.loop.get_trace(capture(server, model="ft:anna@example.org"))
    assert sample["model"] == "ft:[redacted:email]"
    assert not server.holds("anna@example.org")


def test_a_tag_or_key_that_would_be_redacted_is_refused(server):
    sample = f"/api/loop/traces/{capture(server)}"
    new = {"deployment_id": "support", "messages": [{"role": "user", "content": "q"}]}
    rows = {"source": "support", "rows": [{"question": "q"}]}
    for method, route, body in [
        ("POST", "/api/loop/traces", new | {"labels": [CARD]}),
        ("POST", "/api/loop/import", rows | {"attributes": {CARD: "x"}}),
        ("POST", f"{sample}/labels", {"labels": ["cards"], "parent": CARD}),
        ("POST", f"{sample}/signals", {"verdict": "good", "labels": [CARD]}),
        ("PUT", "/api/loop/configs/support", {"tags": [CARD]}),
    ]:
        assert error_of(server.request(method, route, body)) == (400, "SENSITIVE_TAG")
    assert not server.holds(CARD)


def test_a_pipelines_slug_works_whatever_it_looks_like(server):
    server.pipeline(CARD)
    sample_id = capture(server, labels=[CARD], model=f"loop-{CARD}")
    assert listed(server, label=CARD, model=f"loop-{CARD}") == [sample_id]
    assert server.loop.import_into_pipeline(CARD, [{"question": "q"}])["imported"] == 1


def test_leading_reasoning_is_no_part_of_any_answer(server):
    said = "<think>saffron heron</think>\n\nSix"
    row = {"question": "q", "answer": said, "correction": f"{said} <think>"}
    (imported,) = server.loop.import_rows("files", [row])["trace_ids"]
    samples = [server.loop.get_trace(sample_id) for sample_id in (capture(server, completion=said), imported)]
    assert [sample["completion"] for sample in samples] == ["Six", "Six"]
    assert samples[1]["signals"][0]["correction"] == "Six <think>"
    assert not server.holds("saffron heron")


def test_search_looks_in_every_correction(server):
    sample_id = capture(server, feedback={"verdict": "corrected", "correction": "Ask Zoë"})
    server.loop.signal(sample_id, "corrected", correction="Ask Иван at ivan@example.org")
    capture(server)
    assert listed(server, q="ZOË") == listed(server, q="иван") == [sample_id]
    assert not server.holds("ivan@example.org")


def test_an_attribute_loses_the_samples_names_whenever_it_is_added(server):
    said = [{"role": "user", "content": "My name is Zephyrine Okonkwo."}]
    sample = f"/api/loop/traces/{capture(server, messages=said, attributes={'first': 'for Okonkwo'})}"
    server.request("POST", f"{sample}/signals", {"verdict": "good", "attributes": {"second": "for Okonkwo"}})
    labels = server.request("POST", f"{sample}/labels", {"attributes": {"third": "for okonkwo"}}).json()["labels"]
    assert str(labels).count("for [redacted:name]") == 3
    assert not server.holds("konkwo")
