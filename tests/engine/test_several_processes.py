import ipaddress
import os
import pickle
import subprocess
import sys
import tempfile
from contextlib import closing
from dataclasses import replace

import psutil
import pytest
import torch

from tests.engine.chats import colour_rows
from tests.engine.processes import children, have_ended
from tests.engine.test_faults import fill_disk
from tests.engine.test_training import interrupt, outcome
from tests.support.waiting import eventually
from tuneloop.backends.local_engine import LocalEngine
from tuneloop.base.errors import RequestError
from tuneloop.base.settings import EngineSettings
from tuneloop.engine.decoder.adapter import Adapter
from tuneloop.engine.decoder.data_parallel import world_size_for
from tuneloop.models.interface import Example, Interrupted, Recipe, TrainingJob, Weights
from tuneloop.models.renderer import renderer_for
from tuneloop.prompts.conversation import Answer

pytestmark = pytest.mark.slow

TWO = EngineSettings(device="cpu", precision="fp32", threads=1, training_processes=2)


@pytest.fixture
def job(tiny, tmp_path):
    """Its answers differ in length and its steps have 7 rows, so a mean of the processes' means would be wrong."""
    rows = [Example(row.prompt, Answer(row.answer.text * (1 + n % 5))) for n, row in enumerate(colour_rows(24))]
    return TrainingJob(Weights(tiny), rows[:21], rows[21:], Recipe(4, 1e-2, 4, 8, 1), tmp_path / "c", tmp_path / "a")


@pytest.fixture
def temporary(tmp_path, monkeypatch):
    (folder := tmp_path / "temporary").mkdir()
    monkeypatch.setattr(tempfile, "tempdir", str(folder))
    return folder


def in_two(job, on_step):
    with closing(LocalEngine(TWO)) as engine:
        return engine.train(job, on_step, lambda: True)


def endless(job):
    return replace(job, recipe=replace(job.recipe, epochs=10_000, learning_rate=1e-5))


def assert_same(job, trained, alone):
    expected, weights = alone
    assert trained.kept_step == expected.kept_step
    for step, other in zip(trained.steps, expected.steps, strict=True):
        assert step.train_loss == pytest.approx(other.train_loss, rel=1e-5)
        assert (step.practice_loss or 0) == pytest.approx(other.practice_loss or 0, rel=1e-5)
    found = Adapter.load(job.output, renderer_for(job.start.base).architecture).flat
    torch.testing.assert_close(found, torch.tensor(weights), rtol=0, atol=1e-5)


@pytest.fixture
def elsewhere(job, tmp_path):
    """Two processes that train under another parent for as long as the test lets them."""
    program = (
        "import pickle, sys; from tuneloop.backends.local_engine import LocalEngine;"
        "settings, job = pickle.load(sys.stdin.buffer);"
        "LocalEngine(settings).train(job, lambda step: step.number == 1 and print(flush=True), lambda: True)"
    )
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
    with subprocess.Popen(
        [sys.executable, "-c", program], env=os.environ | {"TMPDIR": str(tmp_path)}, **pipes
    ) as parent:
        parent.stdin.write(pickle.dumps((TWO, replace(endless(job), checkpoints=tmp_path / "other"))))
        parent.stdin.flush()
        yield parent
        parent.kill()


def test_two_processes_equal_one_beside_another_training_that_dies_with_its_parent(job, cpu, temporary, elsewhere):
    alone = outcome(replace(job, output=job.output.with_name("alone")), cpu)
    assert elsewhere.stdout.readline() == b"\n"
    orphans, steps = psutil.Process(elsewhere.pid).children(), []
    orphans[0].suspend()  # It keeps its store and its ports, but no core.
    try:
        trained = in_two(job, steps.append)
    finally:
        orphans[0].resume()
    assert_same(job, trained, alone)
    assert steps == trained.steps
    assert not children("train") and not list(temporary.iterdir())

    sockets = [[each.laddr.ip for each in orphan.net_connections()] for orphan in orphans]
    assert len(sockets) == 2 and all(sockets)
    assert all(ipaddress.ip_address(address).is_loopback for each in sockets for address in each)
    elsewhere.kill()
    assert eventually(lambda: have_ended(orphans), 10)


def test_a_checkpoint_goes_from_one_process_to_two_and_back_with_fewer_rows_than_processes(job, cpu):
    job = replace(job, rows=job.rows[:1], validation=job.validation[:1], recipe=replace(job.recipe, epochs=8))
    alone = outcome(replace(job, output=job.output.with_name("alone")), cpu)
    interrupt(job, cpu, after=3)
    steps = []
    fill_disk(job.output, "adapter_config.json")
    with pytest.raises(RequestError) as refused:
        in_two(job, steps.append)
    assert (refused.value.code, list(job.output.iterdir())) == ("DISK_FULL", [])
    assert_same(job, outcome(job, cpu, steps.append)[0], alone)
    assert [step.number for step in steps] == [4, 5, 6, 7, 8]


def test_a_training_can_be_cancelled_while_its_processes_are_meeting(job, temporary):
    with closing(LocalEngine(TWO)) as engine, pytest.raises(Interrupted):
        engine.train(job, lambda step: None, lambda: len(children("train")) < 2)
    assert not children("train") and not list(temporary.iterdir())


def test_the_death_of_a_follower_ends_the_training_and_is_the_reason_given(job, temporary):
    with pytest.raises(RequestError, match="signal 15"):
        in_two(endless(job), lambda step: step.number == 2 and children("train")[1].terminate())
    assert not children("train") and not list(temporary.iterdir())


@pytest.mark.parametrize(
    ("kind", "gpus", "asked", "size"),
    [("cuda", 4, None, 4), ("cuda", 4, 2, 2), ("cuda", 1, None, 1), ("mps", 0, None, 1), ("cpu", 4, None, 1)],
)
def test_there_is_a_process_for_each_gpu_unless_fewer_are_asked_for(cpu, monkeypatch, kind, gpus, asked, size):
    monkeypatch.setattr(torch.cuda, "device_count", lambda: gpus)
    assert world_size_for(EngineSettings(training_processes=asked), replace(cpu, device=torch.device(kind))) == size


@pytest.mark.parametrize(("kind", "words"), [("cuda", "2 GPUs"), ("mps", "1 GPU;"), ("cpu", "0 GPUs")])
def test_more_processes_than_gpus_are_refused(cpu, monkeypatch, kind, words):
    monkeypatch.setattr(torch.cuda, "device_count", lambda: 2)
    with pytest.raises(RequestError, match=f"engine.training_processes is 3, but torch finds {words}"):
        world_size_for(EngineSettings(training_processes=3), replace(cpu, device=torch.device(kind)))
