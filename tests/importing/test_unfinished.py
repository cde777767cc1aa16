"""No training begins on part of an import. The files here are sorted, so a part lacks whole labels."""

import json
from collections import Counter

import pytest
import sqlalchemy as sa

from tests.support.lessons import ask, ids_in, lesson, refusal, said, teach, train_on, trainings
from tests.support.samples import error_of
from tuneloop.console import uploads
from tuneloop.importing import batches
from tuneloop.importing.readers.rows import ColumnOptions
from tuneloop.pipelines import records as pipelines
from tuneloop.store import tables
from tuneloop.store.queries import count
from tuneloop_client import Tuneloop, imports

ROUTE = "/api/loop/pipelines/support/import"
CARDS, LOANS = lesson("cards", 100), lesson("loans", 100)
FILE = "".join(json.dumps(row) + "\n" for row in CARDS + LOANS)


@pytest.fixture
def support(server):
    server.pipeline()
    return server


def page(server, rows, more_follows, import_id="sorted", route=ROUTE, **fields):
    body = {"rows": rows, "row_ids": [json.dumps(row) for row in rows], "default_feedback": "good"}
    return server.call("POST", route, body | {"import_id": import_id, "more_follows": more_follows} | fields)


def is_awaited(server, slug="support"):
    return "waits for an import" in server.loop.get_pipeline(slug)["next_reason"]


def assert_one_training_knows_all(server):
    server.work()
    assert [(one["version"], one["train_rows"]) for one in trainings(server)] == [(1, 170)]
    assert [said(ask(server, topic)) for topic in ("cards", "loans")] == ["about_cards", "about_loans"]
    with server.installation.db.reading() as conn:
        assert count(conn, tables.unfinished_imports) == count(conn, tables.unfinished_samples) == 0


@pytest.mark.slow
def test_a_slow_import_holds_every_training_until_its_last_page(support, wait):
    for rows in (CARDS, LOANS[:50]):
        page(support, rows, True)
        wait(minutes=14)
        assert (support.start_trainings(), is_awaited(support)) == ([], True)
        assert refusal(support.loop.run_pipeline, "support").code == "IMPORT_OPEN"
    page(support, LOANS[50:], None)
    assert_one_training_knows_all(support)


def test_a_call_that_declares_no_more_is_whole(support):
    teach(support, CARDS)
    assert len(support.start_trainings()) == 1


def test_an_import_can_end_without_rows_and_needs_an_id_to_go_on(support):
    page(support, CARDS + LOANS, True)
    for body in ({"rows": CARDS, "more_follows": True}, {"rows": [], "import_id": "sorted"}):
        assert error_of(support.request("POST", ROUTE, body)) == (400, "INVALID_REQUEST")
    page(support, [], False, "another")
    assert is_awaited(support)
    assert [page(support, [], False)["imported"] for _ in range(2)] == [0, 0]
    assert_one_training_knows_all(support)


def test_an_import_holds_the_pipelines_that_select_its_rows_and_no_other(support):
    support.pipeline("Wide", tags=["archive"])
    page(support, CARDS, True, route="/api/loop/import", source="files", labels=["archive"])
    assert (is_awaited(support, "wide"), is_awaited(support)) == (True, False)
    support.loop.update_pipeline("support", tags=["archive"])
    assert (is_awaited(support), support.start_trainings()) == (True, [])


def test_a_rebuild_waits_for_an_import_too(support):
    first = train_on(support, "cards")
    page(support, LOANS[:10], True)
    support.loop.delete_trace(min(ids_in(support, first, "train")))
    assert support.start_trainings() == []
    page(support, [], False)
    assert [one.plan.trigger for one in support.start_trainings()] == ["rebuild"]


def test_running_an_interrupted_import_again_ends_it(support):
    page(support, CARDS, True)
    page(support, CARDS, True, "again")
    page(support, LOANS, False, "again")
    assert_one_training_knows_all(support)


@pytest.mark.slow
def test_what_is_trained_on_an_abandoned_import_waits_for_a_person(support, wait):
    page(support, CARDS, True)
    wait(minutes=15)
    support.work()
    (part,) = trainings(support)
    pipeline = support.loop.get_pipeline("support")
    assert (part["verdict"], pipeline["status"], pipeline["live_version"]) == ("better", "needs_review", None)
    assert "70 of its samples came with an import that never ended" in part["explanation"]["detail"]

    support.loop.promote_training_run(part["run_id"])
    assert train_on(support, "loans")["version"] == 2, "a person has accepted those samples"


def test_the_rest_of_an_abandoned_import_replaces_the_training_on_its_start(support, wait):
    page(support, CARDS, True)
    wait(minutes=15)
    assert len(support.start_trainings()) == 1
    page(support, LOANS, False)
    support.work()
    assert [(one["state"], one["version"]) for one in trainings(support)] == [("superseded", None), ("promoted", 1)]
    assert [said(ask(support, topic)) for topic in ("cards", "loans")] == ["about_cards", "about_loans"]


def test_the_client_says_when_its_import_ends(support, monkeypatch):
    monkeypatch.setattr(imports, "BATCH_ROWS", 100)
    awaited = []
    with Tuneloop(support.url, support.key) as client:
        client.import_rows(
            CARDS + LOANS, pipeline="support", good=True, on_progress=lambda _: awaited.append(is_awaited(support))
        )
    assert awaited == [True, False]
    assert_one_training_knows_all(support)


def test_the_console_says_when_its_import_ends(support, monkeypatch):
    monkeypatch.setattr(batches, "BATCH_ROWS", 100)
    with support.installation.db.reading() as conn:
        (pipeline,) = pipelines.everywhere(conn)
    upload = uploads.Upload("sorted.jsonl", FILE.encode())
    pages = uploads.run(support.installation, pipeline, [upload], ColumnOptions(None, None, None), good=True)
    assert [support.start_trainings() for _ in pages] == [[], []]
    assert_one_training_knows_all(support)


@pytest.mark.slow
def test_the_command_ends_its_import_only_at_the_end_of_the_file(support, tmp_path):
    path = tmp_path / "sorted.json"
    path.write_text(json.dumps(CARDS)[:-1] + " " + json.dumps(LOANS)[1:])
    broken = support.cli("import", "support", path, "--good")
    assert (broken.returncode, support.loop.stats()["traces"], is_awaited(support)) == (1, 100, True)
    path.write_text(json.dumps(CARDS + LOANS))
    assert support.cli("import", "support", path, "--good").returncode == 0
    assert_one_training_knows_all(support)


def rated(rows, label):
    return [row | {"label": label} for row in rows]


def verdicts(server):
    with server.installation.db.reading() as conn:
        return Counter(conn.execute(sa.select(tables.samples.c.feedback)).scalars())


@pytest.mark.parametrize(("first", "second", "left"), [(1, 5, {"unreviewed": 20}), (5, 1, {})])
def test_a_page_of_ones_among_ratings_is_not_good(support, first, second, left):
    page(support, rated(CARDS[:20], first), True)
    page(support, rated(LOANS[:20], second), False)
    assert verdicts(support) == left


def test_pages_of_ones_and_zeros_are_verdicts_despite_a_typo(support):
    page(support, rated(CARDS[:20], 1), True)
    page(support, rated(LOANS[:20], 0), True)
    page(support, rated(LOANS[20:21], 11), False)
    assert verdicts(support) == {"good": 20, "bad": 20}
