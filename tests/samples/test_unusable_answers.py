"""An answer that the app could not use is refused on every way in, and never trained on."""

import json
from contextlib import closing

import pytest
import sqlalchemy as sa

from tests.samples.test_feedback import give
from tests.support import databases
from tests.support.lessons import row, state_of, user
from tests.support.samples import capture, error_of, everything_stored, with_key
from tests.support.scoring import alternative
from tuneloop.samples import answer_validation, records, unusable_answers
from tuneloop.store import schema, tables

pytestmark = pytest.mark.slow

SCHEMA = {
    "properties": {"days": {"type": "integer"}, "to": {"type": "string", "pattern": r"^\w+@example\.org$"}},
    "required": ["days"],
}
FORMAT = {"response_format": {"type": "json_schema", "json_schema": {"name": "reply", "schema": SCHEMA}}}
TOOLS = {"tools": [{"type": "function", "function": {"name": "refund", "parameters": SCHEMA}}]}


def calling(name, **arguments):
    return {"tool_calls": [{"name": name, "arguments": arguments}]}


def test_every_way_in_refuses_with_the_place_and_stores_nothing(server):
    for asked, written, place in (
        (FORMAT, {"content": '{"days": 5'}, ""),
        (FORMAT, {"content": '{"days": "5"}'}, ".days"),
        (TOOLS, calling("repay", days=5), ".tool_calls.0.name"),
        (TOOLS, calling("refund", days=0.5), ".tool_calls.0.arguments.days"),
    ):
        sample_id, app = capture(server, **asked), with_key(server, "inference")
        before, feedback = everything_stored(server), {"verdict": "gold", "correction": written}
        call = {"deployment_id": "support", "messages": user("When?"), "feedback": feedback, **asked}
        other = {"completion": written.get("content"), "tool_calls": written.get("tool_calls")}
        for reply, subject in (
            (give(server, sample_id, **feedback), "correction"),
            (give(app, sample_id, **feedback), "correction"),
            (server.request("POST", "/api/loop/traces", call), "correction"),
            (server.request("POST", f"/api/loop/traces/{sample_id}/candidates", other), "alternative"),
        ):
            assert (error_of(reply), reply.json()["place"]) == ((422, "BAD_ANSWER"), subject + place)
        assert everything_stored(server) == before

        message = {"role": "assistant", **written}
        pair = {"prompt": "When?", "chosen": [message], "rejected": "No.", **asked}
        rows = [row("When?", "No.", correction=message, **asked), pair, row("Hello", "Hi")]
        reply = server.loop.import_rows("files", rows)
        assert reply["imported"] == 1
        assert [(one["code"], one["count"]) for one in reply["refused_reasons"]] == [("BAD_ANSWER", 2)]


def test_a_correction_is_checked_as_it_was_typed_and_may_keep_a_mark(server):
    server.pipeline(enabled=False)
    sample_id = capture(server, **FORMAT)
    for address, status in (("ada@elsewhere.example", 422), ("ada@example.org", 200), ("[redacted:email]", 200)):
        reply = give(server, sample_id, verdict="corrected", correction=json.dumps({"days": 5, "to": address}))
        assert reply.status_code == status and "ada@" not in reply.text
    assert state_of(server, sample_id)["state"] == "waiting"


def test_a_broken_alternative_can_only_be_the_worst(server):
    sample_id = capture(server, **FORMAT)
    broken = alternative(server, sample_id, "{", score=0)
    reply = server.request("PUT", f"/api/loop/traces/{sample_id}/candidates/{broken['id']}", {"score": 0.4})
    assert error_of(reply) == (422, "BAD_ANSWER")


def test_what_was_stored_unchecked_is_left_out_of_trainings_and_their_files(server, monkeypatch):
    server.pipeline(enabled=False, training={"method": "dpo"})
    broken, sound, preferring = (capture(server, text, **FORMAT) for text in ("One?", "Two?", "Three?"))
    with monkeypatch.context() as patch:
        patch.setattr(answer_validation, "check", lambda *_: None)
        server.loop.correct(broken, '{"days": "5"}')
        server.loop.correct(sound, '{"days": 5, "to": "ada@example.org"}')
        server.loop.downvote(preferring)
        alternative(server, preferring, "{", score=1)
        with server.installation.db.writing() as conn:
            conn.execute(tables.feedback.update().values(given_by=None))
    states = [state_of(server, one) for one in (broken, sound, preferring)]
    assert [(one["state"], "broken JSON" in one["reason"]) for one in states] == [
        ("left_out", True),
        ("waiting", False),
        ("left_out", True),
    ]
    dataset = server.loop.create_dataset("All")["id"]
    summary = server.call("GET", f"/api/loop/datasets/{dataset}/export/summary?format=dpo")
    assert (summary["rows"], [(one["code"], one["samples"]) for one in summary["left_out"]]) == (
        1,
        [("unusable_answer", 2)],
    )
    give(server, broken, verdict="corrected", correction='{"days": 5}')
    assert state_of(server, broken)["state"] == "waiting"


@pytest.mark.parametrize("on_postgresql", [False, True])
def test_upgraded_feedback_still_decides_and_counts_as_unchecked(tmp_path, on_postgresql):
    url = databases.postgresql().new_database() if on_postgresql else None
    texts = {"prompt": {"messages": user("When?"), **FORMAT}, "answer": {"text": "No.", "tool_calls": []}}
    said = {"correction": {"text": "{", "tool_calls": []}, "marks": [], "imported": False, "redactions": {}}
    notes = {"reason": None, "author": None, "metadata": None}
    rows = {
        "samples": {"id": "s", "workspace_id": "w", "feedback": "corrected", "feedback_id": "f"},
        "sample_texts": {
            "sample_id": "s",
            "content": texts | {"prompt_marks": [], "answer_marks": [], "redactions": {}},
        },
        "feedback": {"id": "f", "sample_id": "s", "verdict": "gold", "content": said | notes},
    }
    with closing(schema.connect(tmp_path, url)) as db, db.writing() as conn:
        schema._migrate(conn, "0001")
        for name, given in rows.items():
            table = sa.Table(name, sa.MetaData(), autoload_with=conn)
            required = (column for column in table.columns if not column.nullable and column.name != "seq")
            conn.execute(table.insert().values({one.name: one.type.python_type() for one in required} | given))
    with closing(schema.open_database(tmp_path, url)) as db, db.reading() as conn:
        sample = records.get(conn, "w", "s")
    assert [(one.id, one.given_by, one.outranked) for one in sample.feedback] == [("f", None, False)]
    assert unusable_answers.would_be_taught(sample, None)
