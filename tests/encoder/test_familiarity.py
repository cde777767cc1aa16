"""A version tells an unfamiliar question from nearly all real ones."""

import random

import numpy as np
import pytest

from tests.encoder.test_training import Trainer
from tests.support.errands import labelled
from tests.support.lessons import user
from tests.support.tiny_model import make_tiny_model
from tuneloop.engine import familiarity
from tuneloop.engine.decoder import known_questions
from tuneloop.models import decoder_familiarity
from tuneloop.models.encoder import answering
from tuneloop.models.encoder.runtime import model
from tuneloop.models.encoder.runtime.reading import Turn
from tuneloop.models.interface import Example, Recipe, Sampling, TrainingJob, Weights
from tuneloop.models.partial_answer import PartialAnswer
from tuneloop.prompts.conversation import Answer, Prompt

STRANGE = "Jazz quiz, Tromsø: 6 vexing ukuleles?"
LATIN, CHINESE = "abcdefghijkl", "".join(map(chr, range(0x4E00, 0x4E60)))


def sentence(number, letters=LATIN):
    """Of words with Zipf's frequencies, so that new ones never stop coming."""
    rng, is_spaced = random.Random(number), letters.isascii()
    words = (random.Random(int(rng.paretovariate(0.4))).choices(letters, k=2 + 3 * is_spaced) for _ in range(9))
    return (" " * is_spaced).join(map("".join, words))


def turns(text):
    return [Turn("user", text, True)]


@pytest.mark.parametrize(("letters", "others"), [(LATIN, "mnopqrstuvw"), (CHINESE, "あいうえおかきくけこ")], ids="LC")
@pytest.mark.parametrize("endings", [[""], ["", "", " a", " b"]], ids=["once", "with near-copies"])
def test_ngrams_pass_few_real_questions_on_and_every_strange_one(letters, others, endings):
    fitted = familiarity.fit([turns(sentence(number, letters) + end) for end in endings for number in range(250)])
    assert sum(fitted.is_unfamiliar(turns(sentence(number, letters))) for number in range(1000, 1300)) <= 9
    assert all(fitted.is_unfamiliar(turns(sentence(number, others))) for number in range(20))


def test_a_vector_gives_away_a_question_in_known_words_though_tuning_drew_the_learned_rows_together():
    rng = np.random.default_rng(0)

    def vectors(count, noise):
        return np.eye(32)[rng.integers(3, size=count)] + rng.normal(0, noise, (count, 32))

    in_trial = np.concatenate([vectors(100, 0.06), vectors(300, 0.02)])
    rows = [turns(sentence(number)) for number in range(400)]
    fitted = familiarity.fit(rows, familiarity.RowVectors(vectors(400, 0.02), in_trial, 100))
    real = (fitted.is_unfamiliar(turns(sentence(1000 + n)), vector) for n, vector in enumerate(vectors(200, 0.05)))
    assert sum(real) <= 6 and fitted.is_unfamiliar(rows[0], np.eye(32)[9])


@pytest.mark.slow
def test_an_encoder_answers_a_strange_question_and_says_so_unless_its_weights_are_older(tiny, tmp_path):
    encoder = Trainer(tmp_path, tiny).run(labelled(90), epochs=2).encoder
    assert sum(answering.reply(encoder, row.prompt).unfamiliar for row in labelled(190)[90:]) <= 5
    reply = answering.reply(encoder, Prompt(user(STRANGE)))
    assert reply.unfamiliar and reply.answer.text.startswith("about_")

    with np.load(path := tmp_path / "out" / model.HASHES) as arrays:
        older = {name: arrays[name] for name in ("shared", "shared_times", "ngrams", "ngram_idf")}
    np.savez(path, **older)
    again = answering.reply(model.Encoder(path.parent), Prompt(user(STRANGE)))
    assert (again.unfamiliar, again.logprob) == (False, reply.logprob)


@pytest.mark.slow
def test_a_decoder_knows_its_questions_and_those_of_the_version_that_it_continues(tmp_path):
    base = make_tiny_model(tmp_path / "base")

    def prompt(text, day="May 5"):
        return Prompt(user(f"Today is {day}. Answer this customer in one short sentence: {text}"))

    def version(name, letters, start):
        rows = [Example(prompt(sentence(number, letters)), Answer("ok")) for number in range(120)]
        job = TrainingJob(start, rows, [], Recipe(1, 1e-3, 4, 8, 0), tmp_path, tmp_path / name)
        job.output.mkdir()
        for file, content in known_questions.files(job).items():
            assert b"customer" not in content
            (job.output / file).write_bytes(content)
        return Weights(base, str(job.output))

    def unfamiliar(weights, *texts):
        answers = (PartialAnswer(weights, prompt(text, "Friday, 1 June"), Sampling(max_tokens=1)) for text in texts)
        return [answer.add(40, -1.0)[1].unfamiliar for answer in answers]

    first, texts = version("first", LATIN, Weights(base)), (sentence(0), sentence(0, "mnopqrs"), STRANGE)
    assert unfamiliar(first, *texts) == [False, True, True]
    assert unfamiliar(version("second", "mnopqrs", first), *texts) == [False, False, True]
    (tmp_path / "first" / decoder_familiarity.FILE).unlink()
    assert unfamiliar(first, *texts) == unfamiliar(version("third", "mnopqrs", first), *texts) == [False] * 3
