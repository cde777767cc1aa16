import pytest

from tests.engine.chats import ask, colour_rows
from tests.engine.test_generation import TOOLS, batcher_for, generation, replies
from tuneloop.engine.decoder.trainer import train
from tuneloop.errors import Unavailable
from tuneloop.models import closed_set
from tuneloop.models.interface import Example, Recipe, TrainingJob, Weights
from tuneloop.prompts.conversation import Answer

BARELY = Recipe(epochs=1, learning_rate=1e-6, lora_rank=4, lora_alpha=8, seed=1)


@pytest.fixture
def trained(tiny, cpu, tmp_path):
    def on(rows, start=None):
        output = tmp_path / str(len(list(tmp_path.iterdir())))
        job = TrainingJob(start or Weights(tiny), rows, [], BARELY, tmp_path / "checkpoints", output)
        train(job, cpu, lambda step: None)
        return Weights(tiny, str(output))

    return on


@pytest.fixture
def said(tiny, cpu):
    def by(weights, prompt=None):
        asked = [generation(weights, prompt or ask("?"), max_tokens=9, temperature=1, seed=seed) for seed in range(40)]
        return {reply.answer.text for reply in replies(batcher_for(tiny, cpu), asked)}

    return by


def test_a_model_that_has_learned_nothing_still_gives_only_labels_and_a_continuation_adds_to_them(trained, said):
    first = trained(colour_rows(102))
    assert said(first) == {"blue", "green", "white"}
    assert len(said(first, ask("?", tools=TOOLS))) > 10
    assert len(said(first, ask("?", response_format={"type": "json_object"})) - said(first)) > 3
    assert said(trained([Example(ask("sea"), Answer("blue-ish"))] * 2, first)) == {"blue", "blue-ish", "green", "white"}
    assert len(said(trained([Example(ask("sea"), Answer(f"deep {n}")) for n in range(4)], first))) > 10


def test_a_continuation_of_open_answers_stays_open(trained, said):
    assert len(said(trained(colour_rows(102), trained(colour_rows(3))))) > 10


def test_confidence_is_taken_before_the_answer_is_held(trained, tiny, cpu):
    weights = trained(colour_rows(102))
    [reply] = replies(batcher_for(tiny, cpu), [generation(weights, ask("?"))])
    assert reply.logprob < -15


def test_a_damaged_set_is_reported(trained, tmp_path):
    weights = trained(colour_rows(3))
    (tmp_path / weights.adapter / closed_set.FILE).write_text("[[1, 2")
    with pytest.raises(Unavailable, match="damaged"):
        generation(weights, ask("?"))


@pytest.mark.parametrize(
    ("answers", "closed"),
    [
        ([(1, 0), (2, 0)] * 50, True),
        ([(1, 0), (2, 0)] * 49, False),
        ([(1, 0), (2, 0)] * 50 + [(3, 0)], True),
        ([(1, 0), (2, 0)] * 50 + [(3, 0), (4, 0)], False),
        ([(1, 0)] * 100, False),
        ([(1, 0), (2,) * 33] * 50, False),
        ([(n, 0) for n in range(1001)] * 2, False),
    ],
)
def test_answers_are_closed_when_a_new_one_would_be_a_surprise(answers, closed):
    assert closed_set.among(answers) == (sorted(set(answers)) if closed else None)
