"""A correction gives way only to someone who has seen it."""

from concurrent.futures import ThreadPoolExecutor

import pytest

from tests.samples.test_feedback import give, taught
from tests.support.lessons import row, state_of
from tests.support.samples import capture, error_of, everything_stored, with_key
from tests.support.server import Client

WRONG = "On its way."


def signal(client, sample_id, verdict, correction=None, **more):
    reply = give(client, sample_id, verdict=verdict, correction=correction, **more)
    assert reply.ok, reply.text
    return reply.json()["signal"]


@pytest.fixture
def app(server):
    return with_key(server, "inference")


@pytest.mark.slow
@pytest.mark.parametrize(("verdict", "text"), [("good", None), ("bad", None), ("corrected", "A"), ("gold", "A")])
def test_an_apps_thumb_is_recorded_and_never_outranks_a_reviewer(server, app, verdict, text):
    sample_id = capture(server)
    reviewed = signal(server, sample_id, verdict, text)
    before = server.loop.get_trace(sample_id)["feedback"]
    for thumb in ("good", "bad"):
        for seen in (None, reviewed["id"]):
            assert signal(app, sample_id, thumb, replaces=seen, labels=["thumbed"])["outranked"]
    after = server.loop.get_trace(sample_id)
    assert (after["feedback"], taught(server, sample_id).text) == (before, text or WRONG)
    assert [one["outranked"] for one in after["signals"]] == [False, *[True] * 4]
    assert [one["label"] for one in after["labels"]] == ["thumbed"]


def test_an_apps_user_can_change_their_mind_but_a_thumb_loses_no_correction(server, app):
    sample_id = capture(server)
    said = [("good", None), ("bad", None), ("corrected", "A"), ("corrected", "B"), ("good", None)]
    assert [signal(app, sample_id, *one, author="u1")["outranked"] for one in said] == [*[False] * 4, True]
    assert signal(app, sample_id, "corrected", "C", author="u2")["outranked"]
    assert taught(server, sample_id).text == "B"


def test_an_apps_correction_beats_a_verdict_but_not_a_reviewers_correction(server, app):
    sample_id = capture(server)
    signal(server, sample_id, "bad")
    theirs = signal(app, sample_id, "corrected", "A")
    assert taught(server, sample_id).text == "A"
    signal(server, sample_id, "corrected", "B", replaces=theirs["id"])
    assert signal(app, sample_id, "corrected", "C")["outranked"]
    assert taught(server, sample_id).text == "B"


def test_a_reviewer_is_shown_the_correction_and_must_name_it(server):
    sample_id, other = capture(server), with_key(server, "loop:read", "loop:write")
    old = signal(server, sample_id, "corrected", "A")
    held = signal(server, sample_id, "corrected", "B")  # Their own, which they have seen.
    before = everything_stored(server)
    for client, body in (
        (other, {"verdict": "good"}),
        (server, {"verdict": "good", "replaces": ""}),
        (server, {"verdict": "bad", "replaces": ""}),
        (server, {"verdict": "corrected", "correction": "C", "replaces": ""}),
        (server, {"verdict": "corrected", "correction": "C", "author": "someone else"}),
        (other, {"verdict": "gold", "correction": "C"}),
        (other, {"verdict": "good", "replaces": old["id"]}),
    ):
        reply = give(client, sample_id, labels=["lost"], **body)
        assert (error_of(reply), reply.json()["signal"]) == ((409, "ALREADY_CORRECTED"), held), body
    assert everything_stored(server) == before
    assert give(with_key(server, "loop:write"), sample_id, verdict="good").json().keys() == {"error"}

    assert signal(other, sample_id, "bad")["outranked"]
    same = signal(other, sample_id, "corrected", "B")
    assert not signal(server, sample_id, "good", replaces=same["id"])["outranked"]
    assert taught(server, sample_id).text == WRONG


def test_a_program_can_withdraw_its_own_correction_but_not_one_from_the_console(server):
    own, theirs = capture(server), capture(server)
    server.loop.correct(own, "A")
    assert not server.loop.upvote(own)["outranked"] and taught(server, own).text == WRONG
    signal(server, theirs, "corrected", "A", replaces="")
    assert error_of(give(server, theirs, verdict="good")) == (409, "ALREADY_CORRECTED")


def test_of_reviewers_who_saw_the_same_card_one_gets_through(server):
    sample_id = capture(server)
    bodies = [{"verdict": "corrected", "correction": f"Day {n}", "replaces": ""} for n in range(8)]
    with ThreadPoolExecutor(8) as pool:
        replies = list(pool.map(lambda body: give(Client(server.url, server.home), sample_id, **body), bodies))
    assert sorted(reply.status_code for reply in replies) == [200, *[409] * 7]
    assert {reply.json()["signal"]["correction"] for reply in replies} == {taught(server, sample_id).text}


def test_among_copies_a_correction_outranks_a_verdict_and_a_reviewer_an_app(server, app):
    server.pipeline(enabled=False)
    said = [(server, "corrected", "A"), (app, "corrected", "B"), (server, "good"), (app, "good")]
    ids = [capture(server) for _ in said]
    for sample_id, (client, *feedback) in zip(ids, said, strict=True):
        signal(client, sample_id, *feedback)
    while ids:
        assert [state_of(server, one)["state"] for one in ids] == ["waiting", *["left_out"] * (len(ids) - 1)]
        server.loop.delete_trace(ids.pop(0))


def test_a_files_verdict_replaces_no_correction(server):
    def send(**fields):
        return server.loop.import_rows("files", [row("When?", WRONG, **fields)], row_ids=["one"])

    (sample_id,) = send(correction="A")["trace_ids"]
    assert [send(label=verdict)["reviewed"] for verdict in (True, False)] == [0, 0]
    assert send(correction="B")["verdicts_replaced"] == 1
    signal(server, sample_id, "corrected", "C", replaces=server.loop.list_signals(sample_id)[-1]["id"])
    send(correction="D")
    assert taught(server, sample_id).text == "C"
