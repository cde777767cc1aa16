"""Calls, rows, questions and answers are known by their real values, whatever is redacted."""

import json

import pytest
import sqlalchemy as sa

from tests.console.visiting import Session
from tests.support.file_rows import about_hosts, send
from tests.support.lessons import ids_in, lesson, row, state_of, teach, train_on, user
from tests.support.samples import capture, listed
from tests.support.server import serving
from tuneloop.operations import backups, restore
from tuneloop.prompts.conversation import Answer, Prompt
from tuneloop.samples import hashes
from tuneloop.store.tables import samples

pytestmark = pytest.mark.slow

WITH_ADDRESSES = {"redaction": {"off": ["ip"]}}


def keys_of(server, sample_id):
    query = sa.select(*samples.c["question_key", "turn_key", "earlier_keys", "answer_key"]).filter_by(id=sample_id)
    with server.installation.db.reading() as conn:
        return tuple(conn.execute(query).one())


def exported(server, form="jsonl"):
    dataset_id = server.loop.create_dataset(f"As {form}", tags=["support"])["id"]
    reply = server.request("GET", f"/api/loop/datasets/{dataset_id}/export", params={"format": form})
    return [json.loads(line) for line in reply.text.splitlines()]


def warnings(server):
    return [one for one in server.call("GET", "/api/loop/pipelines/support")["pipeline"]["warnings"] if "redact" in one]


def test_the_api_takes_only_an_identical_call_for_a_repeat(server):
    def sent(text, city="Bern", call_id="c1"):
        calls = [{"id": call_id, "function": {"name": "ship", "arguments": {"to": city}}}]
        return capture(server, text, request_id="one", tool_calls=calls)

    first = sent("Ask a@example.org")
    assert sent("Ask a@example.org", call_id="c2") == first
    others = {sent("Ask b@example.org"), sent("Ask a@example.org", city="Oslo")}
    server.loop.delete_trace(first)
    assert sent("Ask a@example.org") is None and set(listed(server)) == others and len(others) == 2


def test_keys_see_real_values_under_any_settings_and_confirm_no_guess(tmp_path):
    def captured(server, host):
        server.loop.set_config("support", enabled=True)
        turns = [*user(f"I am at {host}"), {"role": "assistant", "content": "Yes?"}, *user("Am I ours?")]
        return keys_of(server, capture(server, messages=turns, completion=f"{host} is."))

    with serving(tmp_path / "home") as server:
        first, other = captured(server, "10.0.0.1"), captured(server, "10.0.0.2")
        assert not set(first) & set(other)
        assert not server.holds(hashes.answer_key(Answer("10.0.0.1 is.")))
        assert not server.holds(hashes.prompt_keys(Prompt(user("I am at 10.0.0.1"))).turn)
    with serving(tmp_path / "home", **WITH_ADDRESSES) as server:
        assert captured(server, "10.0.0.1") == first


@pytest.mark.parametrize(("before", "after"), [({}, WITH_ADDRESSES), (WITH_ADDRESSES, {})])
def test_rows_that_look_alike_are_told_apart_and_a_deleted_one_stays_so(tmp_path, before, after):
    rows = about_hosts(range(100))
    with serving(tmp_path / "home", **before) as server:
        server.pipeline(enabled=False)
        assert send(server, rows, good=True) == (100, 0)
        server.loop.delete_trace(listed(server)[40])
    with serving(tmp_path / "home", **after) as server:
        assert send(server, about_hosts(range(100, 200)), good=True) == (100, 0)
        assert send(server, rows[::-1], good=True) == (0, 100)
        states = [one["state"] for one in server.loop.list_traces(pipeline="support", limit=200)["traces"]]
        assert len(states) == 199 and not [one for one in states if one["state"] == "left_out"]


def test_a_correction_of_an_address_makes_a_pair_and_one_that_changes_nothing_does_not(server):
    server.pipeline(enabled=False)

    def pair_after(correction):
        sample_id = capture(server, "Is it ann@a.org or bob@b.org?", completion="Write to ann@a.org.")
        server.loop.correct(sample_id, correction)
        return server.call("GET", f"/api/loop/traces/{sample_id}/candidates")["pair"]

    assert pair_after("Write to ann@a.org.") is pair_after("Write to [redacted:email].") is None
    assert pair_after("Write to bob@b.org.") == {"chosen": "correction", "rejected": "answer"}
    ((chosen, rejected),) = [(one["chosen"], one["rejected"]) for one in exported(server, "dpo")]
    assert "@" in chosen[0]["content"] and "@" in rejected[0]["content"]


def test_alternatives_that_differ_in_an_address_are_two(server):
    url = f"/api/loop/traces/{capture(server)}/candidates"
    offered = [("Ask ann@a.org.", 1), ("Ask bob@b.org.", 0), ("Ask ann@a.org.", 1)]
    best, worst, again = (
        server.call("POST", url, {"completion": text, "score": score})["candidate"]["id"] for text, score in offered
    )
    assert again == best and server.call("GET", url)["pair"] == {"chosen": best, "rejected": worst}


def test_a_file_that_corrects_another_address_replaces_its_own_correction(server):
    server.pipeline(enabled=False)
    for address, corrections in (("bob@b.org", 1), ("bob@b.org", 1), ("eve@c.org", 2)):
        send(server, [{"question": "Who?", "answer": "ann@a.org", "correction": address}])
        (sample_id,) = listed(server)
        assert len(server.call("GET", f"/api/loop/traces/{sample_id}/signals")["signals"]) == corrections


def test_every_installation_holds_back_the_same_questions(tmp_path):
    def held_back(home):
        with serving(home) as server:
            server.pipeline()
            ids = ids_in(server, train_on(server, "refund"), "held_back")
            return {server.loop.get_trace(one)["messages"][0]["content"] for one in ids}

    assert held_back(tmp_path / "one") == held_back(tmp_path / "other") != set()


def test_a_backup_brings_its_secret_to_the_installation_that_it_replaces(tmp_path):
    rows = about_hosts(range(3))
    with serving(tmp_path / "lost", database_url=None) as lost:
        lost.pipeline(enabled=False)
        send(lost, rows)
        lost.loop.delete_trace(listed(lost)[0])
        backups.back_up(lost.home, lost.installation.settings, tmp_path / "backup.zip", print)
    with serving(tmp_path / "home") as server:
        server.pipeline(enabled=False)
        send(server, about_hosts([7]))
        restore.restore(server.home, server.installation.settings, tmp_path / "backup.zip", print, replace=True)
        server.installation.db.invalidate_cache()  # Or it takes a moment to notice that its key has another workspace.
        assert send(server, rows) == (0, 3) and len(listed(server)) == 2


@pytest.mark.parametrize("form", ["jsonl", "sft", "dpo", "kto", "grpo"])
def test_an_export_adds_nothing_to_its_own_pipeline_and_brings_back_nothing_deleted(server, form):
    for name in ("Support", "Other"):
        server.pipeline(name, enabled=False)
    kept, deleted = (capture(server, f"{who}@a.org asks", labels=["support"]) for who in ("ann", "bob"))
    for sample_id in (kept, deleted):
        server.loop.correct(sample_id, "It has come.")
    (imported,) = teach(server, [row("Which gate?", "C9", correction="B4")])
    rows = exported(server, form)
    server.loop.delete_trace(deleted)

    assert send(server, rows) == (0, len(rows))
    assert server.loop.import_rows("files", rows, labels=["support"])["already_present"] == len(rows)
    outcome = Session(server).upload("support", "rows.jsonl", "\n".join(map(json.dumps, rows)).encode())[-1]
    assert f"Already present, and not copied: {len(rows)}." in outcome["html"]
    assert set(listed(server)) == set(listed(server, signal="corrected")) == {kept, imported}
    assert send(server, rows, "other") == (len(rows) * 2 // 3, len(rows) // 3)


def test_an_export_that_was_reviewed_elsewhere_brings_its_verdicts_back(server):
    server.pipeline(enabled=False)
    same, rewritten = (capture(server, f"ann@a.org asks {what}", labels=["support"]) for what in ("how", "why"))
    first, second = exported(server)
    second["messages"][-1]["content"] = "Another answer."
    assert send(server, [first | {"label": True}, second | {"label": True}]) == (0, 2)
    assert listed(server, signal="good") == [same] and listed(server, unsignalled=True) == [rewritten]


def test_a_pipeline_warns_when_a_redacted_value_decides_the_answer(server):
    server.pipeline(enabled=False)
    teach(server, lesson("refund", 20) + about_hosts(range(10)))
    teach(server, [row(f"Mail u{number}@a.org", f"Sent to u{number}@a.org.") for number in range(10)])
    teach(server, [row(f"My name is Maria Lopez. Where is {number}?", "Hi Maria, it left.") for number in range(10)])
    assert warnings(server) == []
    (first, *_) = teach(server, about_hosts(range(10, 20), "no"))
    (warning,) = warnings(server)
    assert "(ip): 20 of the newest 60 samples" in warning and state_of(server, first)["state"] == "waiting"
    assert "depend on what is redacted" in Session(server).request("GET", "/pipelines/support").text
    status = server.cli("status", "support")
    assert "depend on what is redacted" in status.stdout + status.stderr


def test_a_pipeline_warns_when_its_answers_give_a_value_that_the_prompt_lacks(server):
    server.pipeline(enabled=False)
    teach(server, [row(f"Who handles case {number}?", "Write to help@shop.example.") for number in range(5)])
    (warning,) = warnings(server)
    assert "(email): 5 of the newest 5 samples" in warning
