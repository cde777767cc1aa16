import random
from contextlib import suppress
from dataclasses import replace

import pytest
from hypothesis import given
from hypothesis import strategies as st

from tests.engine.chats import ask
from tuneloop.conversation import Answer, Prompt
from tuneloop.engine import thinning
from tuneloop.engine.trainer import train
from tuneloop.models.interface import Example, Recipe, TrainingJob, Weights

LABELLED = [Example(ask(f"is it {n} or not"), Answer("ab"[n % 2])) for n in range(104)]
OPEN = [replace(row, answer=Answer(str(n))) for n, row in enumerate(LABELLED)]


@given(st.text(), st.integers())
def test_only_whole_words_of_the_question_go_and_never_all(question, seed):
    example = Example(ask(question, system="Keep all of these words."), Answer("a b c"))
    thin = thinning.thinned(example, random.Random(seed))
    assert (thin.answer, thin.prompt.messages[:-1]) == (example.answer, example.prompt.messages[:-1])
    assert example.prompt.question == question
    words, left = iter(question.split()), thin.prompt.question.split()
    assert all(word in words for word in left)
    assert bool(left) == bool(question.split())


def test_a_tools_result_stays_whole():
    example = Example(Prompt([*ask("a b c").messages, {"role": "tool", "content": "d " * 99}]), Answer("e"))
    assert thinning.thinned(example, random.Random(0)) == example


@pytest.fixture
def job(tiny, tmp_path):
    recipe = Recipe(epochs=3, learning_rate=1e-3, lora_rank=4, lora_alpha=8, seed=1)
    return TrainingJob(Weights(tiny), LABELLED, [], recipe, tmp_path / "checkpoints", tmp_path / "adapter")


@pytest.mark.parametrize(("rows", "epochs", "times"), [(LABELLED, 3, 2), (LABELLED, 2, 0), (OPEN, 3, 0)])
def test_labels_alone_are_thinned_and_not_in_the_last_epoch(job, cpu, monkeypatch, rows, epochs, times):
    seen, thinned = [], thinning.thinned
    monkeypatch.setattr(thinning, "thinned", lambda row, chance: seen.append(row) or thinned(row, chance))
    train(replace(job, rows=rows, recipe=replace(job.recipe, epochs=epochs)), cpu, lambda step: None)
    assert len(seen) == times * len(rows)


def test_resuming_leaves_out_the_same_words(job, cpu):
    def stop(step):
        if step.number == 5:
            raise InterruptedError

    whole, resumed = train(job, cpu, lambda step: None), []
    with suppress(InterruptedError):
        train(job, cpu, stop, save_seconds=0)
    assert train(job, cpu, resumed.append) == whole
    assert resumed[0].number == 6
