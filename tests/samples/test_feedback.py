import json
import logging

import pytest

from tests.support.lessons import lesson, teach
from tests.support.samples import capture, error_of, everything_stored, listed
from tuneloop.samples import records

CALL = {"id": "c1", "type": "function", "function": {"name": "track", "arguments": '{"order":7}'}}


def give(server, sample_id, **body):
    return server.request("POST", f"/api/loop/traces/{sample_id}/signals", body)


def taught(server, sample_id):
    with server.installation.db.reading() as conn:
        sample = records.by_ids(conn, [sample_id])[sample_id]
    return sample.example(sample.feedback[-1].id).answer


def test_feedback_is_appended_and_the_newest_decides(server):
    sample_id, seen = capture(server), ""
    for verdict, correction, status, answer in (
        ("corrected", "Monday.", "corrected", "Monday."),
        ("accepted", None, "good", "On its way."),
        ("gold", "Tuesday.", "corrected", "Tuesday."),
    ):
        seen = give(server, sample_id, verdict=verdict, correction=correction, replaces=seen).json()["signal"]["id"]
        assert listed(server, signal=status) == [sample_id]
        assert taught(server, sample_id).text == answer
    give(server, sample_id, verdict="bad", replaces=seen)
    assert (listed(server, signal="bad"), listed(server, signal="corrected")) == ([sample_id], [])
    verdicts = [given["verdict"] for given in server.loop.list_signals(sample_id)]
    assert verdicts == ["edited", "accepted", "gold", "rejected"]


def test_a_correction_can_be_a_tool_call(server):
    short = {"name": "track", "arguments": {"order": 7}, "id": "c1"}
    for fields in ({"correction": {"tool_calls": [CALL]}}, {"correction_tool_calls": [short]}):
        sample_id = capture(server)
        assert give(server, sample_id, verdict="corrected", **fields).json()["signal"]["correction_tool_calls"] == [
            CALL
        ]
        assert taught(server, sample_id).tool_calls == [CALL]


def test_unusable_feedback_stores_neither_itself_nor_its_tags(server):
    sample_id = capture(server, completion="", labels=[f"t{n}" for n in range(31)])
    before = everything_stored(server)
    for body in (
        {"verdict": "good"},  # There is no answer.
        {"verdict": "corrected"},
        {"verdict": "gold", "correction": " "},
        {"verdict": "corrected", "correction": 7},
        {"verdict": "bad", "correction": "Monday."},
        {"verdict": "scored"},
        {"verdict": "bad", "source": "judge"},
        {"verdict": "bad", "labels": ["one", "too-many"]},
        {"verdict": "bad", "labels": ["not a tag"]},
    ):
        assert error_of(give(server, sample_id, **{"labels": ["new"]} | body))[0] == 400, body
    unusable = {"deployment_id": "support", "messages": [{"role": "user"}], "feedback": {"verdict": "corrected"}}
    assert server.request("POST", "/api/loop/traces", unusable).status_code == 400
    assert everything_stored(server) == before
    server.loop.signal(sample_id, "bad", labels=["new", "t0"])
    assert listed(server, label="new", signal="bad") == [sample_id]


def test_reviewers_at_the_same_moment_all_count(server):
    sample_id = capture(server)
    items = [{"trace_id": sample_id, "verdict": "corrected", "correction": f"Day {n}"} for n in range(16)]
    replies = server.loop.signal_many(items)
    assert [reply["signal"]["correction"] for reply in replies] == [item["correction"] for item in items]
    assert len(server.loop.list_signals(sample_id)) == 16


def test_every_text_is_redacted_before_it_is_written_or_logged(server, caplog):
    caplog.set_level(logging.DEBUG)
    mails = (f"ada{n}@leak.example" for n in range(100))

    def call():
        escaped = json.dumps({"to": next(mails)}).replace("@", "\\u0040")
        return [{"id": "c1", "function": {"name": "mail", "arguments": escaped}}]

    def notes():
        return {"metadata": {next(mails): [{"to": next(mails)}]}, "attributes": {"owner": next(mails)}}

    sample_id = capture(
        server,
        messages=[
            {"role": "system", "content": [{"type": "text", "text": next(mails)}]},
            {"role": "user", "content": next(mails), "name": next(mails)},
            {"role": "assistant", "tool_calls": call()},
            {"role": "tool", "tool_call_id": "c1", "content": next(mails)},
        ],
        tool_calls=call(),
        tools=[{"name": "mail", "description": next(mails)}],
        response_format={"type": "json_schema", "json_schema": {"description": next(mails)}},
        feedback={"verdict": "corrected", "correction": json.dumps([next(mails)]), "reason": next(mails)},
        **{name: next(mails) for name in ("completion", "conversation_id", "request_id", "model_version")},
        **notes(),
    )
    texts = {name: next(mails) for name in ("correction", "ground_truth", "reason", "author")}
    texts["replaces"] = server.loop.list_signals(sample_id)[0]["id"]
    assert give(server, sample_id, verdict="gold", correction_tool_calls=call(), **texts, **notes()).ok
    server.loop.set_attributes(sample_id, {"copy": next(mails)})
    assert not give(server, sample_id, verdict=next(mails)).ok
    assert listed(server, q=next(mails)) == []

    sample = server.loop.get_trace(sample_id)
    assert json.loads(sample["tool_calls"][0]["function"]["arguments"]) == {"to": "[redacted:email]"}
    assert sample["redaction_report"]["email"] >= 20
    assert not server.holds("leak.example")
    # The test's own HTTP client logs its addresses.
    assert not [one for one in caplog.records if "leak" in one.getMessage() and not one.name.startswith("urllib3")]


def test_a_conversation_with_a_private_id_is_still_found_by_it(server):
    ada, _ = (capture(server, conversation_id=f"{name}@example.org") for name in ("ada", "bob"))
    assert listed(server, conversation_id="ada@example.org") == [ada]


@pytest.mark.slow
def test_a_sample_says_which_pipelines_select_it_and_its_state_there(server):
    support, sales = server.pipeline("Support"), server.pipeline("Sales", tags=["sales"], enabled=False)
    teach(server, lesson("refund", 70, start=100))
    server.work()
    (run,) = server.loop.list_training_runs(rule_id=support["rule_id"])["runs"]

    def states(sample_id):
        found = server.loop.get_trace_pipelines(sample_id)["pipelines"]
        assert all(one["reason"].endswith(".") for one in found)
        return {one["rule_id"]: (one["state"], one["version_no"]) for one in found}

    held, learned = (listed(server, attempt=run["id"], split=side) for side in ("held_back", "train"))
    assert (len(held), len(learned)) == (30, 40)
    assert states(held[0]) == {support["rule_id"]: ("held_back", None)}
    server.loop.label(learned[0], ["sales"])
    assert states(learned[0]) == {support["rule_id"]: ("learned", 1), sales["rule_id"]: ("waiting", None)}
    assert states(capture(server)) == {support["rule_id"]: ("left_out", None)}
    server.loop.set_config("elsewhere", enabled=True)
    assert states(capture(server, source="elsewhere")) == {}
    page = server.loop.list_traces(pipeline=support["rule_id"], limit=200)["traces"]
    assert {one["id"] for one in page if one["state"]["state"] == "held_back"} == set(held)
