import json
import queue
import resource
from contextlib import closing, contextmanager
from dataclasses import replace
from pathlib import Path
from unittest.mock import patch

import pytest
import torch

from tests.engine.chats import ask, colour_rows
from tests.engine.processes import children
from tests.engine.test_generation import batcher_for, generation
from tests.engine.test_training import outcome
from tests.support.tiny_model import make_tiny_model
from tuneloop.backends.engine_process import EngineProcess
from tuneloop.backends.local_engine import LocalEngine
from tuneloop.base.errors import RequestError
from tuneloop.base.settings import EngineSettings
from tuneloop.engine.decoder import adapter as adapter_module
from tuneloop.engine.decoder.adapter import Adapter
from tuneloop.engine.errors import as_request_error
from tuneloop.models import closed_set, memory
from tuneloop.models.interface import Example, Recipe, Sampling, TrainingJob, Weights
from tuneloop.models.renderer import renderer_for
from tuneloop.prompts.conversation import Answer
from tuneloop.store import checksums

pytestmark = pytest.mark.slow

SETTINGS = EngineSettings(device="cpu", precision="fp32", threads=1)
WEIGHTS, CONFIG = "adapter_model.safetensors", "adapter_config.json"
LONG = ask("x" * 400)


@pytest.fixture(scope="module")
def engine():
    with closing(LocalEngine(SETTINGS)) as engine:
        yield engine


@pytest.fixture(scope="module")
def wide(tmp_path_factory):
    """A long prompt needs a tensor too large for the allocator to have kept one."""
    return make_tiny_model(tmp_path_factory.mktemp("wide"), intermediate_size=20_000)


@pytest.fixture
def job(tiny, tmp_path):
    return TrainingJob(Weights(tiny), colour_rows(8), [], Recipe(6, 1e-2, 4, 8, 1), tmp_path / "c", tmp_path / "a")


def answer(engine, weights, prompt=None):
    return engine.answer_all(weights, [prompt or ask("?")], Sampling(max_tokens=3), lambda: True)[0]


def refused(action, *arguments):
    with pytest.raises(RequestError) as caught:
        action(*arguments)
    return caught.value


def starve(process, spare=0):
    process.rlimit(resource.RLIMIT_AS, (process.memory_info().vms + spare, resource.RLIM_INFINITY))


def fill_disk(folder, name):
    """The next write of that file gets ENOSPC."""
    folder.mkdir(exist_ok=True)
    (folder / f".{name}.partial").symlink_to("/dev/full")


@contextmanager
def file_size_limit():
    """Gives the way to set one for this process."""
    before = resource.getrlimit(resource.RLIMIT_FSIZE)
    try:
        with patch("sys.dont_write_bytecode", True):  # Python would leave a cached module cut short.
            yield lambda size: resource.setrlimit(resource.RLIMIT_FSIZE, (size, before[1]))
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, before)


def test_serving_without_memory_is_refused_and_recovers(engine, tiny, wide):
    expected = answer(engine, Weights(tiny))
    server = children("serve")[-1]
    starve(server, spare=2**21)
    assert refused(answer, engine, Weights(wide)).code == "NOT_ENOUGH_MEMORY"
    server.rlimit(resource.RLIMIT_AS, (resource.RLIM_INFINITY,) * 2)
    assert answer(engine, Weights(tiny)).answer == expected.answer
    assert answer(engine, Weights(wide)).completion_tokens
    assert server.is_running()

    starve(server, spare=2**21)
    in_a_step = refused(answer, engine, Weights(wide), LONG)
    assert in_a_step.code == "NOT_ENOUGH_MEMORY" and "engine.serving_memory_gb" in in_a_step.message
    assert answer(engine, Weights(wide), LONG).completion_tokens


def test_a_follower_without_memory_ends_the_training_but_not_serving(engine, tiny, wide, job, tmp_path, monkeypatch):
    answer(engine, Weights(tiny))
    server = children("serve")[-1]
    job = replace(job, start=Weights(wide), rows=job.rows[:2], validation=[Example(LONG, Answer("y"))] * 2)

    def on_step(step):
        if step.number == 1:
            starve(children("train")[1])

    with closing(LocalEngine(SETTINGS.model_copy(update={"training_processes": 2}))) as two:
        refusal = refused(two.train, replace(job, recipe=replace(job.recipe, epochs=40)), on_step, lambda: True)
    assert refusal.code == "NOT_ENOUGH_MEMORY" and "engine.training_memory_gb" in refusal.message
    assert answer(engine, Weights(tiny)).completion_tokens and server.is_running()

    (tmp_path / "accelerate.py").write_text("raise ImportError('a process alone does not need it')")
    monkeypatch.setenv("PYTHONPATH", str(tmp_path), prepend=":")
    assert engine.train(replace(job, recipe=replace(job.recipe, epochs=1)), lambda step: None, lambda: True).kept_step


@pytest.mark.parametrize(
    "torch_module",
    [
        "raise MemoryError",
        "import os; os.write(2, b'memory allocation of 512 bytes failed'); os._exit(134)",
        "import os; print('oom_kill 4', file=open(__file__ + '.events', 'w'), flush=True); os.kill(os.getpid(), 9)",
    ],
    ids=["while starting", "a library aborts", "the kernel kills"],
)
def test_a_process_that_ends_for_lack_of_memory_says_so(tmp_path, monkeypatch, torch_module):
    (tmp_path / "torch.py").write_text(torch_module)
    (tmp_path / "torch.py.events").write_text("oom 9\noom_kill 3")
    monkeypatch.setattr(memory, "_KILL_COUNTS", [tmp_path / "absent", tmp_path / "torch.py.events"])
    monkeypatch.setenv("PYTHONPATH", str(tmp_path), prepend=":")
    heard = queue.SimpleQueue()
    EngineProcess("train", SETTINGS).call("anything", heard.put)
    assert heard.get(timeout=60).code == "NOT_ENOUGH_MEMORY"


def test_only_a_failed_allocation_is_taken_for_a_lack_of_memory():
    def code(action):
        with pytest.raises((RuntimeError, ValueError)) as caught:
            action()
        return as_request_error(caught.value).code

    assert code(lambda: torch.empty(2**60, dtype=torch.uint8)) == "NOT_ENOUGH_MEMORY"
    assert code(lambda: torch.ones(2) @ torch.ones(3)) == "ENGINE_FAULT"
    assert code(lambda: int("my phone is out of memory")) == "ENGINE_FAULT"


def test_a_disk_that_is_full_refuses_a_training_before_its_first_step(job, cpu, tmp_path):
    steps = []
    with file_size_limit() as limit:
        limit(1000)
        refusal = refused(outcome, job, cpu, steps.append)
    assert (refusal.code, steps, list(tmp_path.iterdir())) == ("DISK_FULL", [], [])


def test_checkpoints_that_do_not_fit_are_skipped(job, cpu):
    expected, left = outcome(job, cpu), []
    with file_size_limit() as limit:
        limit(2 * (job.output / WEIGHTS).stat().st_size)
        found = outcome(job, cpu, lambda step: left.extend(job.checkpoints.iterdir()))
    assert (found, left) == (expected, [])


def test_the_room_that_is_kept_is_enough_for_the_adapter(tiny, random_adapter):
    folder = Path(random_adapter(tiny))
    kept = Adapter.load(folder, renderer_for(tiny).architecture).file_bytes
    assert kept >= sum(path.stat().st_size for path in folder.iterdir())


def test_an_adapter_that_does_not_fit_leaves_no_file_and_the_next_try_resumes(job, cpu):
    expected, resumed = outcome(replace(job, output=job.output.with_name("whole")), cpu), []
    with file_size_limit() as limit:
        refusal = refused(outcome, job, cpu, lambda step: step.number == 4 and limit(1000))
    assert (refusal.code, list(job.output.iterdir())) == ("DISK_FULL", [])
    assert [path.name for path in job.checkpoints.iterdir()] == ["checkpoint.safetensors"]
    assert outcome(job, cpu, resumed.append) == expected
    assert [step.number for step in resumed] == [5, 6]


def filled_with(number):
    def damage(folder, base):
        adapter = Adapter.load(folder, renderer_for(base).architecture)
        adapter.flat[::3] = number
        adapter.save(folder, base)

    return damage


def rewritten(name, change):
    return lambda folder, base: (folder / name).write_bytes(change((folder / name).read_bytes()))


def configured(**fields):
    return rewritten(CONFIG, lambda old: json.dumps(json.loads(old) | fields).encode())


def flipped_after_sealing(folder, base):
    checksums.write(folder)
    rewritten(WEIGHTS, lambda old: old[:-4] + bytes([old[-4] ^ 1]) + old[-3:])(folder, base)


DAMAGE = {
    "truncated": rewritten(WEIGHTS, lambda old: old[:-100]),
    "empty": rewritten(WEIGHTS, lambda old: b""),
    "not a number": filled_with(torch.nan),
    "infinite": filled_with(torch.inf),
    "overflowing": filled_with(1e37),
    "a flipped bit": flipped_after_sealing,
    "a vast rank": configured(r=10**12),
    "a rank in words": configured(r="4"),
    "no alpha": configured(lora_alpha=None),
    "a configuration that is a list": rewritten(CONFIG, lambda old: b"[]"),
    "a closed set of words": lambda folder, base: (folder / closed_set.FILE).write_text('["blue"]'),
}


@pytest.mark.parametrize("damage", DAMAGE)
def test_a_damaged_adapter_is_refused_until_it_is_put_back(engine, tiny, random_adapter, damage):
    weights = Weights(tiny, random_adapter(tiny))
    expected, server = answer(engine, weights), children("serve")[-1]
    engine.unload(weights.adapter)
    folder = Path(weights.adapter)
    whole = {path: path.read_bytes() for path in folder.iterdir()}

    DAMAGE[damage](folder, tiny)
    assert refused(answer, engine, weights).code == "WEIGHTS_DAMAGED"
    (folder / closed_set.FILE).unlink(missing_ok=True)
    for path, content in whole.items():
        path.write_bytes(content)
    assert answer(engine, weights).logprob == pytest.approx(expected.logprob)
    assert server.is_running()


def test_an_adapter_that_overflows_does_not_reach_the_other_callers_of_its_step(tiny, cpu, random_adapter):
    good, bad = random_adapter(tiny, 1), random_adapter(tiny, 2)
    filled_with(1e37)(Path(bad), tiny)
    batcher = batcher_for(tiny, cpu)
    for adapter in (None, good, bad):
        batcher.add(generation(Weights(tiny, adapter), ask("?", system="")))
    assert {run.adapter: bool(logits.isfinite().all()) for run, logits in batcher.step()} == {
        "": True,
        good: True,
        bad: False,
    }


def test_an_adapter_that_there_is_no_memory_for_is_not_called_damaged(tiny, random_adapter, monkeypatch):
    folder = Path(random_adapter(tiny))
    monkeypatch.setattr(adapter_module, "load_file", lambda *_, **__: torch.empty(2**60, dtype=torch.uint8))
    with pytest.raises(RuntimeError, match="allocate"):
        Adapter.load(folder, renderer_for(tiny).architecture)
