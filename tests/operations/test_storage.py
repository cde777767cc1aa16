"""Storage that is away or full, and weights that are damaged."""

import asyncio
import shutil
import threading
from concurrent.futures import ThreadPoolExecutor

import psutil
import pytest

from tests.support import databases
from tests.support.lessons import ask, learn_nothing, lesson, said, teach, train_on, trainings, user
from tests.support.samples import capture, error_of, listed
from tests.support.scripted_engine import ScriptedEngine
from tests.support.waiting import eventually
from tuneloop.backends.fetching import FetchingEngine
from tuneloop.base.errors import Invalid, Unavailable
from tuneloop.models.interface import Base, Sampling, Weights
from tuneloop.operations import background_tasks
from tuneloop.prompts.conversation import Answer, Prompt
from tuneloop.store.bucket import Bucket
from tuneloop.trainings.run import context
from tuneloop.trainings.weights import WeightSync

pytestmark = pytest.mark.slow


def follow(server):
    WeightSync(server.installation, serves=True).follow()
    return server.loop.get_pipeline("support")


def flip_a_bit(server, training):
    file = server.installation.artifacts.adapter(training["run_id"]) / "memory"
    whole = file.read_bytes()
    file.write_bytes(whole[:-9] + bytes([whole[-9] ^ 1]) + whole[-8:])
    return lambda: file.write_bytes(whole)


def held_up(server):
    return [warning for warning in server.loop.get_pipeline("support")["warnings"] if "held up" in warning]


def test_a_training_waits_for_the_storage_without_training_twice(serve, bucket, link):
    server = serve(artifacts_url=bucket)
    server.pipeline()
    train_on(server, "cards")
    link.cut()
    teach(server, lesson("loans", 100))
    with ThreadPoolExecutor(1) as pool:
        work = pool.submit(server.work)
        try:
            assert bucket in eventually(lambda: held_up(server))[0]
            assert "tuneloop_trainings_held_up 1" in server.request("GET", "/metrics").text
            assert said(ask(server, "cards please")) == "about_cards"
        finally:
            link.mend()
        work.result()
    assert (trainings(server)[-1]["version"], len(server.engine.jobs), held_up(server)) == (2, 2, [])


def test_a_lost_or_damaged_copy_is_fetched_again(serve, bucket, link):
    server = serve(artifacts_url=bucket)
    server.pipeline()
    training = train_on(server, "cards")
    flip_a_bit(server, training)
    assert follow(server)["warnings"] == []
    shutil.rmtree(server.installation.artifacts.root)
    link.cut()
    assert error_of(ask(server, "cards please")) == (503, "STORAGE_UNAVAILABLE")
    link.mend()
    assert said(ask(server, "cards please")) == "about_cards"


def test_callers_share_one_fetch_and_one_who_leaves_cancels_it_for_nobody(tmp_path):
    release, fetched, engine = threading.Event(), [], ScriptedEngine()
    engine.script = lambda weights, prompt: Answer("yes")
    fetching = FetchingEngine(engine, lambda training_id: (fetched.append(training_id), release.wait(60)))
    weights = Weights(Base("any", "any"), str(tmp_path / "trn_1" / "adapter"))

    async def call():
        return [piece async for piece in fetching.stream(weights, Prompt(user("Well?")), Sampling())][-1].answer.text

    async def many():
        leaving, *staying = (asyncio.create_task(call()) for _ in range(50))
        await asyncio.to_thread(eventually, lambda: fetched)
        leaving.cancel()
        release.set()
        return set(await asyncio.gather(*staying))

    assert (asyncio.run(many()), fetched) == ({"yes"}, ["trn_1"])


def test_weights_that_could_not_be_deleted_go_at_the_next_tidying(serve, bucket, link):
    server = serve(artifacts_url=bucket)
    server.pipeline()
    train_on(server, "cards")
    link.cut()
    server.loop.delete_pipeline("support")
    assert databases.s3().names_under(bucket)
    link.mend()
    background_tasks.tidy(server.installation)
    assert databases.s3().names_under(bucket) == server.installation.artifacts.local_ids() == []


@pytest.mark.parametrize("on_s3", [True, False])
def test_a_checkpoint_passes_between_workers(tmp_path, request, on_s3):
    url = request.getfixturevalue("bucket") if on_s3 else str(tmp_path / "mounted")
    first, second = (Bucket(url, tmp_path / name) for name in "ab")
    first.fetch_checkpoints("one")
    first.share_checkpoints("one")
    assert first.training_ids() == []
    (first.checkpoints("one") / "checkpoint.safetensors").write_bytes(b"halfway")
    first.share_checkpoints("one")
    second.fetch_checkpoints("one")
    assert [file.read_bytes() for file in second.checkpoints("one").iterdir()] == [b"halfway"]


def test_a_wrong_bucket_is_named(tmp_path, link):
    with pytest.raises(Unavailable, match="s3://no-such-bucket/x cannot be used"):
        Bucket("s3://no-such-bucket/x", tmp_path).training_ids()
    for url in ("bucket/prefix", "https://127.0.0.1/bucket", "s3://key:secret@bucket", "s3://"):
        with pytest.raises(Invalid, match="must be s3://BUCKET"):
            Bucket(url, tmp_path)


def test_weights_of_another_database_are_left_alone(server):
    server.installation.artifacts.adapter("trn_unknown").mkdir(parents=True)
    background_tasks.tidy(server.installation)
    WeightSync(server.installation, serves=True).follow()
    assert server.installation.artifacts.training_ids() == ["trn_unknown"]


def test_a_damaged_live_version_says_so_until_it_is_put_right(server):
    server.pipeline()
    repair = flip_a_bit(server, train_on(server, "cards"))
    pipeline = follow(server)
    assert (pipeline["live_deployment"]["status"], "--weights-only" in pipeline["warnings"][0]) == ("failed", True)
    assert server.call("GET", "/readyz")["checks"]["weights"] == "failing"
    repair()
    pipeline = follow(server)
    assert (pipeline["live_deployment"]["status"], pipeline["warnings"]) == ("serving", [])


def test_damaged_weights_never_take_the_place_of_whole_ones(server):
    server.pipeline()
    first, second = train_on(server, "cards"), train_on(server, "loans")
    learn_nothing(server)
    server.call("PUT", "/api/loop/pipelines/support", {"promotion": {"policy": "manual"}})
    waiting = train_on(server, "taxes")
    for damaged, path in ((first, f"{second['run_id']}/rollback"), (waiting, f"{waiting['run_id']}/promote")):
        repair = flip_a_bit(server, damaged)
        reply = server.request("POST", f"/api/loop/training-runs/{path}", {"force": True} if "promote" in path else {})
        assert error_of(reply) == (503, "WEIGHTS_DAMAGED")
        assert ask(server, "cards please").headers["X-Loop-Answered-By"] == "v2"
        repair()
    assert server.request("POST", f"/api/loop/training-runs/{path}", {"force": True}).ok


def test_a_training_that_is_damaged_before_it_goes_live_fails_and_can_be_tested_again(server):
    server.pipeline()
    teach(server, lesson("cards", 100))
    (training,) = server.start_trainings()
    assert server.step(training, "train") and server.step(training, "test")
    repair = flip_a_bit(server, {"run_id": training.id})
    assert not server.step(training, "decide")
    assert server.loop.get_training_run(training.id)["run"]["error_code"] == "WEIGHTS_DAMAGED"
    repair()
    server.loop.retest_training_run(training.id)
    server.work()
    assert trainings(server)[0]["version"] == 1


def test_a_training_that_waits_for_room_can_be_cancelled_or_goes_on(server, monkeypatch):
    def full(job):
        raise Unavailable("The disk is full. Free some space.", "DISK_FULL")

    monkeypatch.setattr(context, "FIRST_PAUSE_SECONDS", 0.05)
    server.pipeline()
    teach(server, lesson("cards", 100))
    server.engine.before_training = full
    with ThreadPoolExecutor(1) as pool:
        work = pool.submit(server.work)
        assert "disk is full" in eventually(lambda: held_up(server))[0]
        server.loop.cancel_training_run(trainings(server)[0]["run_id"])
        work.result()
        server.loop.run_pipeline("support")
        work = pool.submit(server.work)
        eventually(lambda: held_up(server))
        server.engine.before_training = lambda job: None
        work.result()
    assert [one["version"] for one in trainings(server)] == [None, 1]


@pytest.mark.skipif(not hasattr(psutil, "RLIMIT_FSIZE"), reason="It limits another process's files")
def test_a_server_that_can_write_nothing_goes_on_relaying_and_recovers(start, upstream):
    node = start("home", "serve", upstreams=upstream.settings).wait()
    client, process = node.client, psutil.Process(node.process.pid)
    client.pipeline()
    before = capture(client)
    process.rlimit(psutil.RLIMIT_FSIZE, (0, psutil.RLIM_INFINITY))
    during = client.loop.chat("support", user("Hello"), model="teacher").sample_id
    refused = client.request("POST", f"/api/loop/traces/{before}/signals", {"verdict": "good"})
    assert (error_of(refused), "Check the disk" in refused.text) == ((503, "DATABASE_UNAVAILABLE"), True)
    assert client.request("GET", "/readyz").status_code == 503
    process.rlimit(psutil.RLIMIT_FSIZE, (psutil.RLIM_INFINITY, psutil.RLIM_INFINITY))
    after = client.loop.chat("support", user("Hello"), model="teacher").sample_id
    eventually(lambda: set(listed(client)) == {before, during, after})
    eventually(lambda: client.request("GET", "/readyz").ok)
