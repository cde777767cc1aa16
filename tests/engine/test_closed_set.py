import pytest

from tests.engine.chats import ask, colour_rows
from tests.engine.test_generation import TOOLS, batcher_for, generation, replies
from tuneloop.base.errors import Unavailable
from tuneloop.engine.decoder import examples
from tuneloop.engine.decoder.trainer import train
from tuneloop.models import closed_set
from tuneloop.models.interface import Example, Recipe, TrainingJob, Weights
from tuneloop.models.renderer import renderer_for
from tuneloop.prompts.conversation import Answer
from tuneloop.prompts.tasks import Task

LABEL = Task("label", 3)
BARELY = Recipe(epochs=1, learning_rate=1e-6, lora_rank=4, lora_alpha=8, seed=1)


@pytest.fixture
def trained(tiny, cpu, tmp_path):
    def on(rows, start=None, task=LABEL):
        output = tmp_path / str(len(list(tmp_path.iterdir())))
        job = TrainingJob(start or Weights(tiny), rows, [], BARELY, tmp_path / "checkpoints", output, task=task)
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
    assert len(said(trained([Example(ask("sea"), Answer(f"deep {n}")) for n in range(4)], first, Task("text")))) > 10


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


@pytest.fixture
def prepared(tiny, tmp_path):
    """The answers that are taught, and those that the version is held to."""

    def of(texts, start=None, task=LABEL):
        rows, renderer = [Example(ask("?"), Answer(text)) for text in texts], renderer_for(tiny)
        job = TrainingJob(start or Weights(tiny), rows[1:], rows[:1], BARELY, tmp_path, tmp_path, task=task)
        job, held = examples.prepare_labels(job, renderer)
        taught = {one.answer.text for one in (*job.rows, *job.validation)}
        return taught, held and {renderer.tokenizer.decode(list(answer[:-1])) for answer in held}

    return of


def test_the_commonest_spelling_is_taught_and_held_to_with_rare_labels_and_without_refusals(prepared):
    refusal = "I am sorry, I cannot tell."
    texts = ["Sky_Blue.", *["sky blue", "red"] * 50, '"RED"', "teal", "pink", refusal]
    held = {"sky blue", "red", "teal", "pink"}
    assert prepared(texts) == (held | {refusal}, held)
    assert prepared(texts, task=Task("text")) == (set(texts), None)


def test_a_correction_adds_a_label_but_does_not_respell_one(prepared, trained):
    taught, held = prepared(["Blue.", "teal"], trained(colour_rows(102)))
    assert (taught, held) == ({"blue", "teal"}, {"blue", "green", "white", "teal"})


@pytest.mark.parametrize(
    ("texts", "is_held"),
    [
        (["a", "b"] * 50, True),
        (["a", "b"] * 49, False),
        (["a"] * 100, False),
        (["a", "b c " * 33] * 50, False),
        ([str(n) for n in range(1001)] * 2, False),
    ],
    ids=["enough", "few rows", "no choice", "long", "many"],
)
def test_the_limits_of_a_set(prepared, texts, is_held):
    assert prepared(texts)[1] == (set(texts) if is_held else None)
