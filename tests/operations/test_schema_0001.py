"""What the first release imported, deleted, held back or froze is still recognised, and new look-alikes are new."""

import json
import random
from contextlib import closing
from pathlib import Path

import pytest
import sqlalchemy as sa

from tests.operations.old_rows import DELETED, EXAM, FILE, LEARNED
from tests.support import databases
from tests.support.file_rows import about_hosts, send
from tests.support.lessons import ids_in, state_of, teach, trainings, user
from tests.support.samples import capture, listed
from tests.support.upstream import ScriptedUpstream
from tuneloop.base.home import read_address
from tuneloop.base.settings import Settings
from tuneloop.operations import backups, restore
from tuneloop.prompts.conversation import Answer, Prompt
from tuneloop.redaction.schema_0001 import marks
from tuneloop.samples import hashes
from tuneloop.samples.schema_0001 import rows, values
from tuneloop.store import schema
from tuneloop.store.tables import placements, repairs, samples


@pytest.fixture
def old_database(tmp_path):
    """The settings that lead to it."""
    (home := tmp_path / "home").mkdir()
    url = databases.postgresql().new_database() if databases.on_postgresql else None
    with closing(schema.connect(home, url)) as db, db.writing() as conn:
        schema._migrate(conn, "0001")
        stored = []
        for line in map(json.loads, Path(__file__).with_name("schema_0001.jsonl").read_bytes().splitlines()):
            if isinstance(line, dict):
                stored.append((line["table"], line["columns"], []))
            else:
                stored[-1][2].append(line)
        for table in stored:
            db.load(conn, *table)
    return {"database_url": url}


@pytest.fixture
def server(serve, old_database):
    return serve(**old_database)


def question_of(server, sample_id):
    return server.loop.get_trace(sample_id)["messages"][0]["content"].replace("[redacted:email]", "{}@example.org")


def held_back_question(server):
    held = min(ids_in(server, trainings(server)[0], "held_back"))
    question = question_of(server, held)
    return held, question.format(question.split()[0])


@pytest.mark.slow
@pytest.mark.parametrize("redaction", [{}, {"off": ["ip", "email"]}])
def test_an_old_file_adds_nothing_in_any_order_and_its_deleted_rows_stay_so(serve, old_database, redaction):
    server = serve(**old_database, redaction=redaction)
    for again in (FILE, FILE[::-1], FILE[1:], FILE[4:5]):
        assert send(server, again, "files") == (0, len(again))
    assert len(listed(server, label="files")) == len(FILE) - len(DELETED)
    assert send(server, LEARNED, good=True) == (0, len(LEARNED))
    assert server.loop.import_rows("api", EXAM[:1], import_id="mine")["already_present"] == 1
    assert server.loop.import_rows("api", EXAM[1:2], row_ids=["a"])["already_present"] == 1


@pytest.mark.slow
def test_new_rows_that_look_like_old_ones_are_imported(server):
    assert send(server, about_hosts([500]), "files") == (1, 0)
    assert send(server, about_hosts(range(100)), "files") == (100, 0)
    assert send(server, FILE + about_hosts(range(100, 110)), "files") == (10, len(FILE))
    assert send(server, [LEARNED[0] | {"question": "parcel for other@example.org"}]) == (1, 0)


def test_the_upgrade_asks_for_old_answers_to_be_checked(old_database, tmp_path):
    with closing(schema.open_database(tmp_path / "home", old_database["database_url"])) as db, db.reading() as conn:
        assert "broken_answers" in conn.execute(sa.select(repairs.c.name)).scalars().all()


def test_an_old_row_takes_a_verdict_from_its_file(server):
    send(server, FILE, "files", good=True)
    assert len(listed(server, label="files", signal="good")) == len(FILE) - len(DELETED)


def test_a_copy_or_a_later_turn_of_an_old_held_back_question_is_held_back(server):
    held, question = held_back_question(server)
    later = [*user(question), {"role": "assistant", "content": "x"}, *user("And then?")]
    other = question.replace("@example.org", "@example.net")
    prompts = (user(question), later, user(other), user("Is the roof garden open in winter?"))
    ids = teach(server, [{"prompt": one, "completion": "y"} for one in prompts])
    assert [state_of(server, one)["state"] for one in ids] == ["held_back", "held_back", "held_back", "waiting"]
    server.loop.delete_trace(held)
    (copy,) = teach(server, [{"question": question, "answer": "z"}])
    assert state_of(server, copy)["state"] == "held_back"


@pytest.mark.slow
@pytest.mark.parametrize("private", [False, True])
def test_an_old_conversation_keeps_its_side_and_no_plain_digest_of_its_id(serve, old_database, tmp_path, private):
    sent = "ada@example.org" if private else "chat-7"
    stored = f"conversation-{hashes.digest(sent)}" if private else sent
    with closing(schema.connect(tmp_path / "home", old_database["database_url"])) as db, db.writing() as conn:
        held = conn.execute(sa.select(placements.c.sample_id).where(placements.c.held_back).limit(1)).scalar_one()
        conn.execute(samples.update().where(samples.c.id == held).values(conversation_id=stored))
        its_side = placements.update().where(placements.c.sample_id == held)
        conn.execute(its_side.values(conversation_key=hashes.digest(stored)))
    server = serve(**old_database)
    assert listed(server, conversation_id=sent) == [held]
    shown = server.loop.get_trace(held)["conversation_id"]
    server.loop.delete_trace(held)
    (later,) = teach(server, [{"question": "And then?", "answer": "z", "conversation_id": sent}])
    assert state_of(server, later)["state"] == "held_back"
    assert server.loop.get_trace(later)["conversation_id"] == shown
    assert hashes.digest(sent) not in shown
    with server.installation.db.reading() as conn:
        assert hashes.digest(stored) not in conn.execute(sa.select(placements.c.conversation_key)).scalars().all()


def test_a_gateway_call_is_a_copy_of_an_old_question(serve, old_database):
    with ScriptedUpstream() as upstream:
        upstreams = [{"name": "paid", "base_url": upstream.base_url, "models": ["paid"]}]
        server = serve(**old_database, upstreams=upstreams)
        body = {"model": "paid", "messages": user(held_back_question(server)[1])}
        reply = server.request("POST", "/v1/chat/completions", body, headers={"X-Loop-Pipeline": "support"})
    server.loop.upvote(sample_id := reply.headers["X-Loop-Sample-Id"])
    assert state_of(server, sample_id)["state"] == "held_back"


def test_what_an_old_version_learned_is_not_new_and_an_old_benchmark_is_not_trained_on(server):
    learned = ids_in(server, trainings(server)[0], "train")
    assert {state_of(server, one)["state"] for one in learned} <= {"learned", "trained"} and learned
    copy, other = teach(server, [EXAM[3], EXAM[3] | {"question": "Exam 3 from teacher@example.org"}])
    assert "benchmark" in state_of(server, copy)["reason"] and state_of(server, other)["state"] == "waiting"


def test_an_old_call_is_repeated_only_by_the_same_call_and_keeps_its_pair(server):
    (kept,) = listed(server, deployment_id="app")
    url = f"/api/loop/traces/{kept}/candidates"
    assert capture(server, "Ask ann@a.org", "app", request_id="kept", completion="Try bob@b.org.") == kept
    assert capture(server, "Ask ann@a.org", "app", request_id="kept", completion="Try eve@c.org.") not in (kept, None)
    assert capture(server, "Ask bob@b.org", "app", request_id="deleted") is None
    assert server.call("GET", url)["pair"] == {"chosen": "correction", "rejected": "answer"}
    signals = f"/api/loop/traces/{kept}/signals"
    seen = server.call("GET", signals)["signals"][0]["id"]
    server.call("POST", signals, {"verdict": "corrected", "correction": "Try bob@b.org.", "replaces": seen})
    (alternative,) = server.call("GET", url)["candidates"]
    assert server.call("GET", url)["pair"] == {"chosen": "answer", "rejected": alternative["id"]}


def test_an_old_question_without_marks_has_the_key_of_its_new_copies(server):
    teach(server, [FILE[-1]])
    with server.installation.db.reading() as conn:
        twice = samples.c.prompt_bytes == conn.execute(sa.select(sa.func.min(samples.c.prompt_bytes))).scalar()
        found = conn.execute(sa.select(*samples.c["question_key", "turn_key", "answer_key"]).where(twice)).all()
    assert len(found) == 3 and len(set(found)) == 1


@pytest.mark.slow
def test_a_row_deleted_since_the_upgrade_stays_so_when_an_old_backup_is_restored(serve, old_database, tmp_path):
    home, file = tmp_path / "home", tmp_path / "backup.zip"
    backups.back_up(home, Settings(**old_database), file, print)
    server, newer = serve(**old_database), [{"question": "Is ann@a.org new?", "answer": "yes"}]
    send(server, newer, "files")
    server.loop.delete_trace(listed(server, label="files")[0])
    restore.restore(home, server.installation.settings, file, print, replace=True)
    server.installation.db.invalidate_cache()  # Or it takes a moment to notice the restore.
    server.key = read_address(home).key  # The backup has no keys.
    assert send(server, FILE + newer, "files") == (0, len(FILE) + 1)


def test_among_many_old_look_alikes_no_new_row_agrees_by_chance():
    def found_in(numbers):
        return [values.of_new(Prompt(user(row["question"])), Answer("yes")) for row in about_hosts(numbers)]

    def recognised(found):
        in_file = {index: rows.FileRow("", index + 1, Prompt([]), Answer()) for index in range(len(found))}
        return rows._stored(in_file, dict(enumerate(found)), old)

    imported = found_in(range(300))
    old = {
        place: values.OldValues(f"smp_{place}", [(marks.entry("ip", one.value, f"smp_{place}"), None)])
        for place, (one,) in enumerate(imported, 1)
    }
    assert recognised(found_in(range(300, 600))) == {}
    assert len(recognised(imported)) == 300
    assert len(recognised(random.Random(0).sample(imported, 300))) == 300
