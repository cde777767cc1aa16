from dataclasses import replace
from pathlib import Path

import pytest
import torch

from tests.engine.chats import ask, colour_rows
from tests.support.threads import torch_threads
from tests.support.tiny_model import make_tiny_model, plain_model
from tuneloop.base.errors import RequestError
from tuneloop.engine.decoder import attention, muon
from tuneloop.engine.decoder.adapter import Adapter, LoraProjection
from tuneloop.engine.decoder.attention import PrefixTree
from tuneloop.engine.decoder.examples import tokenize
from tuneloop.engine.decoder.model import Decoder
from tuneloop.engine.decoder.packing import PackLimits, mean_loss, pack_rows
from tuneloop.engine.decoder.trainer import train
from tuneloop.models import files
from tuneloop.models.interface import Example, Recipe, TrainingJob, Weights
from tuneloop.models.memory import Budgets
from tuneloop.models.recipe import lr_scale
from tuneloop.models.renderer import renderer_for
from tuneloop.prompts.conversation import Answer, Prompt

pytestmark = pytest.mark.slow

FIRST_TURN = ask("sky")
SECOND_TURN = Prompt([*FIRST_TURN.messages, Answer("blue").to_message(), {"role": "user", "content": "and snow?"}])
MIXED = [
    Example(FIRST_TURN, Answer("blue")),
    Example(FIRST_TURN, Answer("blue")),
    Example(FIRST_TURN, Answer("blue, or grey")),
    Example(SECOND_TURN, Answer("white")),
    Example(ask("grass", system="Be brief."), Answer("")),
]
ONE_PACK = PackLimits(max_branch_tokens=512, max_without_recompute=512, max_tokens=512)
LLAMA3_ROPE = {
    "rope_type": "llama3",
    "rope_theta": 500.0,
    "factor": 4.0,
    "low_freq_factor": 1.0,
    "high_freq_factor": 4.0,
    "original_max_position_embeddings": 32,
}


def tokenised(renderer, examples):
    return [tokenized.chosen for tokenized in tokenize(renderer, examples)]


def loss_and_gradient(base, folder, hardware, rows, limits):
    arch = renderer_for(base).architecture
    adapter = Adapter.load(Path(folder), arch)
    working, gradient = (
        adapter.with_weights(adapter.flat.to(hardware.dtype)),
        adapter.with_weights(torch.zeros_like(adapter.flat)),
    )
    decoder = Decoder(files.full_folder(base), arch, hardware, forward_only=False)
    return mean_loss(decoder, LoraProjection(working, gradient), rows, limits), gradient


def assert_equals_plain(base, folder, hardware, examples, limits):
    rows = tokenised(renderer_for(base), examples)
    loss, gradient = loss_and_gradient(base, folder, hardware, rows, limits)

    model, expected = plain_model(base, folder), 0.0
    for row in rows:
        tokens = torch.tensor(row.tokens, dtype=torch.long)[None]
        labels = tokens.clone()
        labels[0, : -row.answer_length] = -100
        share = model(tokens, labels=labels).loss * row.answer_length / sum(each.answer_length for each in rows)
        share.backward()
        expected += share.item()
    assert loss == pytest.approx(expected, rel=1e-5)
    plain = {name.replace(".default", ""): each.grad for name, each in model.named_parameters() if each.requires_grad}
    torch.testing.assert_close(dict(gradient.named_tensors()), plain, rtol=1e-3, atol=5e-5)


@pytest.mark.parametrize(
    "limits",
    [ONE_PACK, replace(ONE_PACK, max_branch_tokens=3), replace(ONE_PACK, max_without_recompute=0)],
    ids=["one pack", "several packs", "recomputed"],
)
@pytest.mark.parametrize("plain_tokens", [0, 512], ids=["torch's attention", "attention in blocks"])
def test_a_pack_has_the_plain_loss_and_gradients(tiny, cpu, random_adapter, monkeypatch, limits, plain_tokens):
    monkeypatch.setattr(attention, "MAX_EAGER_TOKENS", plain_tokens)
    long_answer = Example(ask("count"), Answer("0123456789" * 30))
    assert_equals_plain(tiny, random_adapter(tiny), cpu, [*MIXED, long_answer], limits)


@pytest.mark.parametrize(
    ("family", "overrides"),
    [
        ("qwen2", {"tie_word_embeddings": True}),
        ("qwen3", {"head_dim": 16}),
        ("mistral", {"sliding_window": 128}),
        ("llama", {"rope_parameters": LLAMA3_ROPE, "attention_bias": True, "mlp_bias": True}),
        ("llama", {"rope_parameters": {"rope_type": "yarn", "rope_theta": 500.0, "factor": 4.0}}),
    ],
)
def test_every_family_has_the_plain_loss_and_gradients(tmp_path, cpu, random_adapter, family, overrides):
    base = make_tiny_model(tmp_path / "model", family, **overrides)
    assert_equals_plain(base, random_adapter(base), cpu, MIXED, ONE_PACK)


@pytest.mark.real_model
def test_the_real_model_has_the_plain_loss_and_gradients(real, cpu, random_adapter):
    assert_equals_plain(real, random_adapter(real, size=0.01), cpu, MIXED[2:4], ONE_PACK)


def test_several_threads_give_the_plain_loss_and_gradients(tiny, cpu, random_adapter):
    with torch_threads(3):
        assert_equals_plain(tiny, random_adapter(tiny), cpu, [*MIXED, Example(ask("x" * 300), Answer("y"))], ONE_PACK)


@pytest.mark.parametrize("plain_tokens", [0, 1280])
def test_filling_a_pack_changes_neither_loss_nor_gradients(tiny, cpu, random_adapter, monkeypatch, plain_tokens):
    unfilled = PrefixTree.of
    monkeypatch.setattr(PrefixTree, "of", lambda paths: unfilled(paths).padded_to(101))
    monkeypatch.setattr("tuneloop.engine.decoder.attention.MAX_EAGER_TOKENS", plain_tokens)
    assert_equals_plain(tiny, random_adapter(tiny), cpu, MIXED, ONE_PACK)


def test_bf16_has_nearly_the_loss_and_gradients_of_fp32(tiny, cpu, random_adapter):
    rows, adapter = tokenised(renderer_for(tiny), MIXED), random_adapter(tiny)
    loss, gradient = loss_and_gradient(tiny, adapter, cpu, rows, ONE_PACK)
    near_loss, near = loss_and_gradient(tiny, adapter, replace(cpu, dtype=torch.bfloat16), rows, ONE_PACK)
    assert near_loss == pytest.approx(loss, rel=0.01)
    for (name, exact), (_, rounded) in zip(gradient.named_tensors(), near.named_tensors(), strict=True):
        assert (rounded - exact).norm() < 0.1 * exact.norm(), name


def test_rows_behind_a_long_shared_prompt_stay_in_one_pack(tiny):
    rows = tokenised(renderer_for(tiny), [Example(ask(str(n), "x" * 300), Answer("y")) for n in range(8)])
    assert len(list(pack_rows(rows, replace(ONE_PACK, max_branch_tokens=100)))) == 1
    assert len(list(pack_rows(rows, replace(ONE_PACK, max_tokens=len(rows[0].tokens))))) == 8


@pytest.fixture
def job(tiny, tmp_path):
    rows, recipe = colour_rows(27), Recipe(epochs=4, learning_rate=1e-2, lora_rank=4, lora_alpha=8, seed=1)
    return TrainingJob(Weights(tiny), rows[:24], rows[24:], recipe, tmp_path / "checkpoints", tmp_path / "output")


def outcome(job, hardware, on_step=lambda step: None):
    trained = train(job, hardware, on_step, save_seconds=0)
    return trained, Adapter.load(job.output, renderer_for(job.start.base).architecture).flat.tolist()


def interrupt(job, hardware, after):
    def on_step(step):
        if step.number == after:
            raise InterruptedError

    with pytest.raises(InterruptedError):
        outcome(job, hardware, on_step)


def test_the_steps_are_those_of_peft_and_torchs_muon(job, cpu, random_adapter):
    start = random_adapter(job.start.base)
    job = replace(job, start=replace(job.start, adapter=start), rows=job.rows[:1], validation=[])
    trained, _ = outcome(job, cpu)

    model, [row] = plain_model(job.start.base, start), tokenised(renderer_for(job.start.base), job.rows)
    factors = [each for each in model.parameters() if each.requires_grad]
    optimizer = torch.optim.Muon(factors, weight_decay=0, momentum=muon.MOMENTUM, adjust_lr_fn="match_rms_adamw")
    rate = job.recipe.learning_rate * muon.STEP_SIZE / 0.2  # torch's steps have a root mean square of 0.2.
    tokens = torch.tensor(row.tokens, dtype=torch.long)
    for step in trained.steps:
        logits = model(tokens[None, :-1]).logits[0, -row.answer_length :]
        loss = torch.nn.functional.cross_entropy(logits, tokens[-row.answer_length :])
        assert step.train_loss == pytest.approx(loss.item(), rel=0.01)  # torch iterates in bf16.
        optimizer.zero_grad()
        loss.backward()
        torch.nn.utils.clip_grad_norm_(model.parameters(), 1.0)
        optimizer.param_groups[0]["lr"] = rate * lr_scale(step.number, step.of)
        optimizer.step()
    assert trained.kept_step == 4
    assert trained.steps[-1].train_loss < 0.9 * trained.steps[0].train_loss


def test_resuming_equals_not_stopping(job, cpu):
    whole = outcome(job, cpu)
    interrupt(job, cpu, after=7)
    assert b"colour" not in b"".join(path.read_bytes() for path in job.checkpoints.iterdir())
    resumed = []
    assert outcome(job, cpu, resumed.append) == whole
    assert [step.number for step in resumed] == [8, 9, 10, 11, 12]
    assert not list(job.checkpoints.iterdir())


def test_the_checkpoint_of_other_rows_is_not_resumed(job, cpu):
    fewer = replace(job, rows=job.rows[1:])
    expected = outcome(fewer, cpu)
    interrupt(job, cpu, after=7)
    assert outcome(fewer, cpu) == expected


def test_the_seed_matters(job, cpu):
    assert outcome(job, cpu) != outcome(replace(job, recipe=replace(job.recipe, seed=2)), cpu)


def test_the_best_step_is_kept_and_can_be_continued_under_another_alpha(job, cpu, tmp_path):
    unlearnable = [Example(ask("sky"), Answer("QZX" * 9))]
    trained, _ = outcome(replace(job, validation=unlearnable), cpu)
    checks = {step.number: step.practice_loss for step in trained.steps if step.practice_loss is not None}
    assert trained.kept_step == min(checks, key=checks.get) < len(trained.steps)

    start, recipe = replace(job.start, adapter=str(job.output)), replace(job.recipe, lora_alpha=32)
    continued, _ = outcome(replace(job, start=start, recipe=recipe, rows=unlearnable, output=tmp_path / "next"), cpu)
    assert continued.steps[0].train_loss == pytest.approx(checks[trained.kept_step], rel=1e-5)


def test_bf16_follows_fp32(job, cpu):
    exact, rounded = outcome(job, cpu)[0], outcome(job, replace(cpu, dtype=torch.bfloat16))[0]
    assert rounded.steps[-1].practice_loss == pytest.approx(exact.steps[-1].practice_loss, rel=0.05)
    assert exact.steps[-1].practice_loss < exact.steps[0].train_loss - 1


def test_what_cannot_be_trained_is_refused(job, cpu, random_adapter):
    def code(job, hardware=cpu):
        with pytest.raises(RequestError) as refused:
            outcome(job, hardware)
        assert not job.output.exists()
        return refused.value.code

    assert code(replace(job, rows=[Example(ask("sky"), Answer("x" * 600))])) == "NOTHING_TO_TRAIN"
    assert code(replace(job, recipe=replace(job.recipe, learning_rate=1e30))) == "DIVERGED"
    assert code(job, replace(cpu, budgets=Budgets(10**6, 10**6))) == "NOT_ENOUGH_MEMORY"
    start = replace(job.start, adapter=random_adapter(job.start.base))
    assert code(replace(job, start=start, recipe=replace(job.recipe, lora_rank=8))) == "RANK_CHANGED"
