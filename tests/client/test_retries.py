"""What is tried again when the network fails, and above all what is not."""

import socket

import pytest

from tests.support.lessons import lesson, teach, trainings
from tests.support.samples import capture
from tuneloop.base.errors import RequestError
from tuneloop.cli.connection import ServerConnection
from tuneloop.models.catalogue import DEFAULT_MODEL
from tuneloop.operations import version_export
from tuneloop_client import NoAnswer, Unavailable, _api, _steps, imports

BUSY = {"error": {"code": "DATABASE_UNAVAILABLE", "message": "The database is locked."}}
LOST = ["lose", "cut", "gateway"]


@pytest.fixture
def server(server):
    server.pipeline()
    return server


@pytest.fixture
def pauses(monkeypatch):
    asked = []
    monkeypatch.setattr(_api, "Pause", lambda seconds: asked.append(seconds) or _steps.Pause(0))
    return asked


def test_a_read_is_tried_again_with_longer_and_longer_pauses_and_then_given_up(client, proxy, pauses, monkeypatch):
    monkeypatch.setattr(_api, "FIRST_PAUSE_SECONDS", 1)
    proxy.faults = list(LOST)
    assert client.stats()["traces"] == 0
    assert pauses == pytest.approx([1, 2, 4], rel=0.25)
    proxy.faults, proxy.retry_after = [429, 502, BUSY, BUSY, None], "7"
    with pytest.raises(Unavailable) as caught:
        client.stats()
    assert (caught.value.code, str(caught.value), proxy.faults) == (*BUSY["error"].values(), [None])
    assert pauses[3:] == [7, 7, 7]


def test_feedback_on_a_sample_that_is_on_its_way_is_sent_again(client, proxy, server, pauses):
    sample = capture(server)
    proxy.faults = [{"error": {"code": "SAMPLE_PENDING", "message": "Try again shortly."}, "retry_after": 1}]
    client.feedback.good(sample)
    assert (len(client.feedback.list(sample)), pauses) == (1, [1])


@pytest.mark.slow
def test_feedback_a_training_and_a_chat_are_never_doubled(client, proxy, server):
    sample = capture(server)
    for count, fault in enumerate(LOST, 1):
        for act in (
            lambda: client.feedback.good(sample),
            lambda: client.chat("Hi", pipeline="support", model=DEFAULT_MODEL),
        ):
            proxy.faults = [fault]
            with pytest.raises(NoAnswer):
                act()
        assert len(client.feedback.list(sample)) == len(server.engine.asked) == count
    teach(server, lesson("cards", 100))
    proxy.faults, proxy.requests = ["lose"], []
    with pytest.raises(NoAnswer):
        client.pipelines.train_now("support")
    assert len(proxy.requests) == len(trainings(server)) == 1


def test_what_was_turned_away_is_sent_again(client, proxy, server):
    proxy.faults = [429, BUSY]
    reply = client.chat("Hi", pipeline="support", model=DEFAULT_MODEL)
    proxy.faults = [429]
    client.feedback.good(reply.sample_id)
    assert len(client.feedback.list(reply.sample_id)) == len(server.engine.asked) == 1


def test_a_capture_and_an_import_are_repeated_without_copies(client, proxy, monkeypatch):
    proxy.faults = list(LOST)
    saved = client.samples.capture("support", "Hi", "Hello", feedback="good")
    assert saved["repeated"] and client.stats()["traces"] == client.stats()["signals"] == 1

    monkeypatch.setattr(imports, "BATCH_ROWS", 10)
    proxy.faults = [None, *LOST]
    result = client.import_rows(iter(lesson("cards", 25)), pipeline="support", good=True)
    assert (result.rows, result.imported, result.already_present) == (25, 15, 10)
    assert client.stats()["traces"] == client.stats()["signals"] == 26


@pytest.mark.slow
def test_a_run_is_never_opened_twice_and_what_it_is_given_is_sent_again_without_copies(client, proxy, server):
    sample = capture(server)
    for act in (lambda: client.runs.score(outside=True), lambda: client.runs.generate(DEFAULT_MODEL)):
        proxy.faults = ["lose"]
        with pytest.raises(NoAnswer):
            act()
    (run,) = client.runs.list_scoring()
    assert client.runs.list_generating().count() == 1
    proxy.faults = list(LOST)
    taken = client.runs.post_verdicts(
        run["id"], [{"item_id": 1, "reply": '{"correctness":9,"completeness":9,"style":9}'}]
    )
    assert (taken["ignored"], taken["run"]["done"]) == (1, 1)
    proxy.faults = list(LOST)
    assert [client.alternatives.add(sample, "Perhaps.")] == client.alternatives.list(sample)["candidates"]


def test_an_import_that_breaks_off_can_be_sent_again(client, proxy, monkeypatch):
    monkeypatch.setattr(imports, "BATCH_ROWS", 10)
    proxy.faults = [None, *[503] * 4]
    with pytest.raises(Unavailable) as caught:
        client.import_rows(lesson("cards", 25), pipeline="support")
    again = client.import_rows(lesson("cards", 25), pipeline="support", import_id=caught.value.facts["import_id"])
    assert (caught.value.facts["rows_sent"], again.already_present, again.imported) == (10, 10, 15)


@pytest.mark.slow
def test_a_download_is_whole_or_absent_and_a_cut_stream_is_an_error(client, proxy, server, tmp_path):
    teach(server, lesson("cards", 100))
    server.work()
    name = version_export.ADAPTER_WEIGHTS
    server.replace_weights(
        trainings(server)[0]["run_id"], {version_export.ADAPTER_CONFIG: b"{}", name: b"weights" * 1000}
    )
    proxy.faults = ["cut"] * 5
    with pytest.raises(NoAnswer):
        client.versions.download("support", name, tmp_path / "out")
    assert not list(tmp_path.glob("out*"))
    assert client.versions.download("support", name, tmp_path / "out").read_bytes() == b"weights" * 1000
    everything = client.datasets.create("All", tags=["support"])["id"]
    for stream in (client.datasets.export(everything), client.chat_stream("cards", pipeline="support")):
        proxy.faults = ["cut"]
        with pytest.raises(NoAnswer):
            list(stream)


def test_a_server_that_is_down_or_is_not_tuneloop_gets_the_command_lines_sentence(connect, proxy, pauses):
    with socket.socket() as deaf:
        deaf.bind(("127.0.0.1", 0))
        for url, faults in ((f"http://127.0.0.1:{deaf.getsockname()[1]}", []), (proxy.url, [404]), (proxy.url, [200])):
            proxy.faults = faults * 2
            with pytest.raises(RequestError) as command_line:
                ServerConnection(url, "key").call("GET", "/api/loop/stats")
            with pytest.raises(Unavailable) as caught:
                connect(url, "key").feedback.good("smp_1")
            assert (caught.value.code, str(caught.value)) == (command_line.value.code, command_line.value.message)
    assert len(pauses) == 3, "feedback is tried again only where no connection was made"
