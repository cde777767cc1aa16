import pytest

from tests.support.lessons import lesson, teach
from tests.support.samples import capture, error_of, listed, with_key
from tuneloop.operations import background_tasks
from tuneloop.store import tables

ASK = [{"role": "user", "content": "saffron heron"}]


def test_a_source_starts_off_and_stores_nothing(server):
    reply = server.loop.capture("helpdesk", "gpt", ASK, "plum otter")
    assert (reply["captured"], reply["reason_code"]) == (False, "source_off")
    assert server.loop.get_config("helpdesk")["enabled"] is False
    assert [config["deployment_id"] for config in server.loop.list_configs()] == ["support"]
    assert not server.holds("saffron heron") + server.holds("plum otter")


def test_switching_off_deletes_nothing_and_records_who_did_it(server, wait):
    kept, on = capture(server), server.loop.get_config("support")
    other = with_key(server, "loop:write")
    wait(hours=1)
    tagged = other.loop.set_config("support", enabled=True, tags=["eu"])
    assert (tagged["switched_by"], tagged["switched_at"]) == ("TUNELOOP_API_KEY", on["switched_at"])
    off = other.loop.set_config("support", enabled=False)
    assert (off["switched_by"], off["tags"]) == ("test", ["eu"]) and off["switched_at"] > on["switched_at"]
    assert capture(server) is None
    assert listed(server) == [kept]


@pytest.mark.slow
@pytest.mark.parametrize("name", ["meta-llama/Llama-3.1/8B", "größe 100%?#", "nul\0name"])
def test_any_model_name_can_be_a_source(server, name):
    server.loop.set_config(name, enabled=True, tags=[" EU ", "eu"])
    sample_id = capture(server, source=name, labels=["mine"])
    assert listed(server, deployment_id=name, label="eu") == listed(server, label="mine") == [sample_id]


def test_a_pipelines_slug_is_a_source_for_as_long_as_it_exists(server):
    pipeline = server.pipeline("Sales Desk")
    server.loop.set_config("sales-desk", enabled=True, tags=[])
    sample_id = capture(server, source="sales-desk")
    assert listed(server, pipeline=pipeline["rule_id"]) == [sample_id]
    server.loop.delete_pipeline(pipeline["rule_id"])
    assert capture(server, source="sales-desk") is None
    assert listed(server) == [sample_id]


@pytest.mark.slow
@pytest.mark.parametrize("named", [True, False])
def test_the_sample_rate_keeps_a_conversations_turns_together(server, named):
    server.loop.set_config("support", enabled=True, sample_rate=0.5)
    kept = []
    for number in range(20):
        opening = [{"role": "user", "content": "Hello" if named else f"Hello {number}"}]
        turns = (opening, [*opening, {"role": "assistant", "content": "Hi"}, {"role": "user", "content": "More"}])
        conversation_id = f"c{number}" if named else None
        first, second = (bool(capture(server, messages=turn, conversation_id=conversation_id)) for turn in turns)
        assert first == second
        kept.append(first)
    assert 4 <= sum(kept) <= 16


def test_a_repeated_request_is_one_sample_with_one_feedback(server):
    first, again = (capture(server, "one", request_id="r1", feedback={"verdict": "good"}) for _ in range(2))
    assert [first] == [again] == listed(server)
    sample = server.loop.get_trace(first)
    assert (sample["messages"][0]["content"], len(sample["signals"])) == ("one", 1)


def test_bad_settings_are_refused(server):
    for body in ({"retention_days": 0}, {"retention_days": 3651}, {"sample_rate": 1.1}, {"enabled": "no"}):
        assert error_of(server.request("PUT", "/api/loop/configs/support", body)) == (400, "INVALID_REQUEST")


@pytest.mark.slow
@pytest.mark.parametrize(
    ("retention", "days", "spared"),
    [
        ({}, 30, {"imported", "reviewed", "placed"}),
        ({"retention_days": 90}, 90, {"imported", "reviewed", "placed"}),
        ({"retention_days": 30, "keep_reviewed": False}, 30, set()),
        ({"retention_days": 45, "keep_imported": False}, 45, {"reviewed", "placed"}),
    ],
)
def test_retention(server, wait, retention, days, spared):
    pipeline = server.pipeline("Support")
    server.call("PUT", "/api/loop/configs/support", retention)
    placed = teach(server, lesson("refund", 70, start=100))
    server.work()
    kinds = {
        "plain": [capture(server, "saffron heron")],
        "reviewed": [capture(server, feedback={"verdict": "bad"})],
        "imported": server.loop.import_rows("support", [{"question": "Why?", "answer": "So."}])["trace_ids"],
        "placed": placed,
    }
    server.loop.set_config("archive", enabled=True, retention_days=3650)
    archived = capture(server, source="archive")
    wait(days=days, hours=-1)
    background_tasks.tidy(server.installation)
    assert len(listed(server)) == 74
    wait(hours=2)
    background_tasks.tidy(server.installation)
    assert set(listed(server)) == {archived, *(one for kind in spared for one in kinds[kind])}
    assert not server.holds("saffron heron")
    assert bool(server.holds("refund case")) == ("placed" in spared)
    assert not server.start_trainings(), "expiry starts no rebuild"
    assert ("keep_reviewed" in str(server.loop.get_pipeline(pipeline["rule_id"]))) == (not spared)


def test_the_default_spares_an_unreviewed_sample_that_a_pipeline_placed(server, wait):
    pipeline = server.pipeline("Support")
    teach(server, lesson("refund", 70, start=100))
    picked, unpicked = (capture(server, f"refund {word}", completion="desk refund") for word in ("picked", "other"))
    with server.installation.db.writing() as conn:
        conn.execute(
            tables.placements.insert(),
            {"pipeline_id": pipeline["rule_id"], "sample_id": picked, "held_back": False, "training_number": 1}
            | {"turn_key": "", "earlier_keys": ""},
        )
    wait(days=31)
    background_tasks.tidy(server.installation)
    assert listed(server, unsignalled=True) == [picked] != [unpicked]


def test_a_change_that_expects_another_revision_changes_nothing(server):
    address, seen = "/api/loop/configs/support", server.loop.get_config("support")["revision"]
    server.loop.set_config("support", enabled=False)
    off = server.loop.get_config("support")
    for revision, code in ((seen, "REVISION_MISMATCH"), (0, "NAME_TAKEN")):
        assert error_of(server.request("PUT", address, {"enabled": True, "expected_revision": revision})) == (409, code)
    assert server.loop.get_config("support") == off
    assert server.call("PUT", address, {"enabled": True, "expected_revision": off["revision"]})["config"]["enabled"]


@pytest.mark.slow
@pytest.mark.parametrize("name", ["Help Desk", "help desk", "HELP-DESK"])
@pytest.mark.parametrize("change", [{"enabled": False}, {"sample_rate": 0.1}])
def test_a_pipelines_name_is_not_switched_off_in_place_of_its_source(server, name, change):
    server.pipeline("Help Desk")
    before = server.loop.list_configs()
    refused = server.request("PUT", f"/api/loop/configs/{name}", change)
    assert error_of(refused) == (409, "CONFLICT") and "is help-desk" in refused.text
    assert server.loop.list_configs() == before
    server.loop.set_config(name, enabled=True)
    assert server.loop.set_config(name, enabled=False)["enabled"] is False
