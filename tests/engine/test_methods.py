from contextlib import closing
from dataclasses import replace
from pathlib import Path

import pytest
import torch
from datasets import Dataset
from transformers import AutoTokenizer
from trl import DPOTrainer, GRPOConfig, GRPOTrainer, KTOTrainer

from tests.engine.chats import COLOURS, ask, colour_rows, share_of_digits, tool
from tests.engine.test_generation import batcher_for, generation, replies
from tests.engine.test_training import ONE_PACK, interrupt, outcome
from tests.support.tiny_model import plain_model
from tuneloop.backends.local_engine import LocalEngine
from tuneloop.base.errors import RequestError
from tuneloop.base.settings import EngineSettings
from tuneloop.engine.decoder.adapter import Adapter
from tuneloop.engine.decoder.examples import tokenize
from tuneloop.engine.decoder.feedback import grpo, preferences, trl_setup
from tuneloop.engine.decoder.loss import TrainableModel
from tuneloop.engine.decoder.model import Decoder
from tuneloop.engine.decoder.packing import token_losses
from tuneloop.models import closed_set, files, memory
from tuneloop.models.interface import Example, Recipe, Reward, TrainingJob, Weights
from tuneloop.models.renderer import renderer_for
from tuneloop.prompts.conversation import Answer
from tuneloop.prompts.tasks import Task

pytestmark = pytest.mark.slow

METHODS = ["dpo", "kto", "grpo"]
DIGITS = Reward(share_of_digits, max_tokens=4)
PAIRS = [replace(example, rejected=Answer("grey")) for example in colour_rows(15)]
GOOD, BAD = colour_rows(15), [replace(example, answer=Answer()) for example in PAIRS]


@pytest.fixture
def job_for(tiny, tmp_path):
    def make(method, rows=PAIRS, adapter=None, epochs=3):
        recipe = Recipe(epochs, 1e-2, lora_rank=4, lora_alpha=8, seed=1, method=method)
        folders = tmp_path / "checkpoints", tmp_path / "output"
        return TrainingJob(Weights(tiny, adapter), rows[3:], rows[:3], recipe, *folders, DIGITS)

    return make


def student_of(base, folder, cpu, limits=ONE_PACK):
    arch = renderer_for(base).architecture
    adapter = Adapter.load(Path(folder), arch) if folder else Adapter.initialize(arch, 4, 8, 0)
    decoder = Decoder(files.full_folder(base), arch, cpu, forward_only=False)
    return TrainableModel(decoder, adapter, adapter.with_weights(torch.zeros_like(adapter.flat)), limits)


@torch.no_grad()
def logprob(base, folder, cpu, examples):
    trainable, rows = student_of(base, folder, cpu), [each.chosen for each in tokenize(renderer_for(base), examples)]
    return -token_losses(trainable.decoder, trainable.project, rows, ONE_PACK).sum().item() / len(rows)


def rise_and_fall(base, cpu, job):
    """What the training does to the log-probabilities of the right answers and of the wrong one."""
    outcome(job, cpu)
    wrong = [replace(example, answer=example.rejected) for example in PAIRS]
    return [logprob(base, job.output, cpu, each) - logprob(base, None, cpu, each) for each in (GOOD, wrong)]


def summed_loss(model, row):
    logits = model(input_ids=torch.tensor(row.inputs).long()[None]).logits[0, -row.answer_length :]
    return torch.nn.functional.cross_entropy(logits, torch.tensor(row.answer).long(), reduction="sum")


@pytest.mark.parametrize("method", METHODS)
def test_a_step_has_the_gradient_that_trl_gives_a_peft_model(tiny, cpu, random_adapter, job_for, method):
    start, now = random_adapter(tiny, seed=0), random_adapter(tiny, seed=1)
    trainable, renderer = student_of(tiny, now, cpu, replace(ONE_PACK, max_branch_tokens=20)), renderer_for(tiny)
    began = Adapter.load(Path(start), renderer.architecture)
    batch = tokenize(renderer, [*PAIRS[:3], PAIRS[0], BAD[4]], method, DIGITS)
    given = {
        "model": plain_model(tiny, start),
        "processing_class": AutoTokenizer.from_pretrained(tiny.path),
        "train_dataset": Dataset.from_dict({"prompt": [""]}),
    }
    if method == "grpo":
        ours = grpo.GrpoLoss(trainable, renderer, job_for(method), None)
        config = GRPOConfig(**grpo.SETTINGS, **trl_setup.SETTINGS)
        kind = GRPOTrainer
        given |= {"reward_funcs": ours._trainer.reward_funcs, "rollout_func": ours._trainer.rollout_func}
    elif method == "dpo":
        ours, kind = preferences.DpoLoss(trainable, began, renderer), DPOTrainer
        config = ours._trainer.args
    else:
        ours, kind = preferences.KtoLoss(trainable, began, renderer, batch), KTOTrainer
        config = ours._trainer.args
    plain = type("Plain", (trl_setup.Stepwise, kind), {})(args=config, **given)
    # TRL has copied the adapter that it was given as its reference. The one that learns now moves away from it.
    learning = {
        name.replace(".default", ""): each for name, each in plain.model.named_parameters() if each.requires_grad
    }
    for name, tensor in trainable.adapter.named_tensors():
        learning[name].data.copy_(tensor)
    step, losses = ours._trainer.step, []
    ours._trainer.step = lambda inputs: losses.extend([step(inputs), plain.step(inputs)])

    ours.backward(batch, seed=0)

    if method == "kto":
        # The engine adds twice the good answers' supervised loss, as a mean over all answers.
        good = sum(summed_loss(plain.model, each.chosen) for each in batch if each.chosen)
        (added := 2 * good / sum(len(each.rows) for each in batch)).backward()
        losses[1] += added.item()
    assert losses[0] == pytest.approx(losses[1], rel=1e-3, abs=1e-6)  # GRPO's is zero but for rounding.
    assert trainable.gradient.flat.norm() > 0.01
    expected = {name: each.grad for name, each in learning.items()}
    torch.testing.assert_close(dict(trainable.gradient.named_tensors()), expected, rtol=1e-3, atol=5e-5)


@pytest.mark.parametrize(
    ("method", "rows", "right_rises", "wrong_falls"),
    [("dpo", PAIRS, True, True), ("kto", GOOD, True, False), ("kto", BAD, False, True)],
    ids=["dpo", "only good", "only bad"],
)
def test_good_answers_get_likelier_and_bad_ones_rarer(tiny, cpu, job_for, method, rows, right_rises, wrong_falls):
    rise, fall = rise_and_fall(tiny, cpu, job_for(method, rows))
    assert rise > 1 or not right_rises
    assert fall < -1 or not wrong_falls


def test_kto_holds_down_a_bad_answer_that_good_ones_like_it_would_lift(tiny, cpu, job_for):
    """Grey begins as green does, and the good answers' supervised loss pulls harder than KTO's."""
    (rise, fall), (_, unopposed) = (rise_and_fall(tiny, cpu, job_for("kto", rows)) for rows in (PAIRS, GOOD))
    assert rise > 1
    assert fall < min(0, unopposed) - 0.5


def test_grpo_earns_more_of_its_reward_and_practises_as_it_is_served(tiny, cpu, job_for):
    job = job_for("grpo", BAD, epochs=8)
    job = replace(job, recipe=replace(job.recipe, learning_rate=3e-2))
    trained, _ = outcome(job, cpu)

    def earned(weights):
        asked = [generation(weights, each.prompt, max_tokens=DIGITS.max_tokens) for each in job.validation]
        return sum(share_of_digits(None, reply.answer) for reply in replies(batcher_for(tiny, cpu), asked)) / len(asked)

    after = earned(Weights(tiny, str(job.output)))
    assert after > earned(job.start) + 0.3
    assert trained.steps[trained.kept_step - 1].practice_loss == pytest.approx(1 - after)


def test_the_reward_is_given_the_example_and_the_calls_that_were_sampled(cpu, job_for):
    tools = [tool("paint", properties={"wet": {"type": "boolean"}}, required=["wet"], additionalProperties=False)]
    example, seen = Example(ask("sky", tools=tools, tool_choice=tools[0]), Answer("blue")), []
    reward = Reward(lambda example, answer: seen.append((example, answer)) or 0.0, max_tokens=60)
    outcome(replace(job_for("grpo", epochs=1), rows=[example], validation=[], reward=reward), cpu)
    assert len(seen) == grpo.NUM_GENERATIONS
    assert all(each == example and answer.tool_calls[0]["function"]["name"] == "paint" for each, answer in seen)


@pytest.mark.parametrize("method", METHODS)
def test_a_seed_repeats_and_resuming_equals_not_stopping(tiny, cpu, job_for, random_adapter, method):
    job = job_for(method, adapter=random_adapter(tiny), epochs=2)
    whole = outcome(job, cpu)
    interrupt(job, cpu, after=2)
    assert [path.name for path in job.checkpoints.iterdir()] == ["checkpoint.safetensors"]
    resumed = []
    assert outcome(job, cpu, resumed.append) == whole
    assert [step.number for step in resumed] == [3, 4]
    assert outcome(replace(job, recipe=replace(job.recipe, seed=2)), cpu) != whole


@pytest.mark.parametrize("method", METHODS)
def test_the_adapter_that_is_given_is_continued(tiny, cpu, job_for, random_adapter, method):
    job = job_for(method, adapter=random_adapter(tiny), epochs=1)
    _, weights = outcome(replace(job, recipe=replace(job.recipe, learning_rate=1e-5)), cpu)
    moved = torch.tensor(weights) - student_of(tiny, job.start.adapter, cpu).adapter.flat
    assert 0 < moved.abs().max() < 1e-3


@pytest.mark.parametrize("method", METHODS)
def test_a_closed_set_is_only_continued_and_only_with_right_answers(tiny, cpu, job_for, tmp_path, method):
    def labels_after(job):
        outcome(replace(job, task=Task("label", 3)), cpu)
        tokens = closed_set.read(job.output)
        return tokens and {renderer_for(tiny).tokenizer.decode(answer) for answer in tokens}

    many = [replace(example, rejected=Answer("grey")) for example in colour_rows(102)]
    assert labels_after(job_for(method, many, epochs=1)) is None
    first = replace(job_for("sft", many, epochs=1), output=tmp_path / "first")
    assert labels_after(first) == set(COLOURS.values())

    sampled = set()
    reward = Reward(lambda example, answer: sampled.add(answer.text) or 0.0, max_tokens=9)
    rows = [Example(ask("coal"), Answer("black"), Answer("grey"))] * 5 + BAD[:2]
    second = replace(job_for(method, rows, str(first.output), epochs=1), reward=reward)
    assert labels_after(second) == {*COLOURS.values(), "black"} >= sampled


def test_what_a_method_cannot_learn_from_is_refused(cpu, job_for):
    def refusal(job, hardware=cpu):
        with pytest.raises(RequestError) as refused:
            outcome(job, hardware)
        assert not job.output.exists()
        return refused.value

    alike = [replace(example, rejected=example.answer) for example in GOOD]
    too_long = [replace(example, rejected=Answer("x" * 600)) for example in GOOD]
    for rows in (GOOD, BAD, alike, too_long):
        assert "two different answers" in refusal(job_for("dpo", rows)).message
    assert refusal(job_for("kto", [Example(ask("sky"), Answer())] * 5)).code == "NOTHING_TO_TRAIN"
    assert refusal(job_for("grpo", [Example(ask("x" * 600), Answer())] * 5)).code == "NOTHING_TO_TRAIN"
    for method in METHODS:
        job = job_for(method)
        assert refusal(replace(job, recipe=replace(job.recipe, learning_rate=1e30))).code == "DIVERGED"
    enough_for_sft = replace(cpu, budgets=memory.Budgets(0, memory.RUNTIME_BYTES + memory.TRL_BYTES // 2))
    assert "GB and has" in refusal(job_for("dpo"), enough_for_sft).message
    assert outcome(job_for("sft"), enough_for_sft)[0].steps


def test_a_training_is_one_process_and_writes_only_its_adapter(job_for, tmp_path, monkeypatch):
    for name in ("HOME", "TMPDIR", "HF_HOME", "XDG_CACHE_HOME"):
        monkeypatch.setenv(name, str(tmp_path))
    monkeypatch.setenv("PYTHONPATH", str(Path(__file__).parents[2]), prepend=":")  # For the reward.
    monkeypatch.setenv("WORLD_SIZE", "2")
    monkeypatch.chdir(tmp_path)
    job, steps = job_for("grpo", epochs=1), []
    with closing(LocalEngine(EngineSettings(device="cpu", threads=1, training_processes=2))) as engine:
        assert engine.train(job, steps.append, lambda: True).steps == steps
    written = {str(path.relative_to(tmp_path)) for path in tmp_path.rglob("*") if path.is_file()}
    assert written == {"output/adapter_config.json", "output/adapter_model.safetensors"}
