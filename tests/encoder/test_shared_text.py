"""What a job's prompts share is left out, and nothing else is."""

import random

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from tests.support.lessons import user
from tuneloop.engine.encoder import shared_text
from tuneloop.prompts.conversation import Prompt

RULES = "You sort the messages of a bank's customers into queues. Answer with the name of one queue and nothing more."
OTHER_RULES = (
    "Read what follows with great care, then decide which of our teams should take it, and name only that team."
)
THREAD = "Thanks for writing to us, and we hope that this finds you well on this fine day. " * 12
EXAMPLES = ["How do I get a new card", "How do I get a loan for a car", "How do I get my money back"]


def question(number):
    rng = random.Random(number)
    return " ".join("".join(rng.choices("abcdefghij", k=4)) for _ in range(rng.randint(3, 9)))


def system(text):
    return [{"role": "system", "content": text}]


def learned(messages_of, copies_of=lambda number: [], rows=120):
    """The answer is the row's number modulo 3."""
    prompts = [Prompt(messages_of(question(number), number)) for number in range(rows)]
    return shared_text.learn(prompts, np.arange(rows)[:, None] % 3, [copies_of(number) for number in range(rows)])


def read(shared, messages):
    return [turn.text for turn in shared.read(messages)]


def as_turns(text, _):
    shown = [turn for one in EXAMPLES for turn in (*user(one), {"role": "assistant", "content": one.split()[-1]})]
    return [*shown, *user(text)]


JOBS = {
    "nothing shared": lambda text, _: user(text),
    "system prompt": lambda text, _: [*system(RULES), *user(text)],
    "template": lambda text, _: user(f"{RULES}\nMessage: {text}\nQueue:"),
    "short template": lambda text, _: user(f"Message: {text}\nQueue:"),
    "two system prompts": lambda text, number: [*system(RULES if number % 4 else OTHER_RULES), *user(text)],
    "two templates": lambda text, number: user(f"{RULES if number % 4 else OTHER_RULES}\n{text}"),
    "thread": lambda text, number: user(f"{THREAD[81 * (number % 7) :]}\n{text}"),
    "examples as turns": as_turns,
    "examples in the turn": lambda text, _: user("".join(f"Q: {one}\nA: x\n" for one in EXAMPLES) + f"Q: {text}\nA:"),
}


@pytest.mark.parametrize("job", JOBS)
def test_only_the_question_is_read(job):
    shared = learned(JOBS[job])
    for number in range(500, 520):
        assert read(shared, JOBS[job](question(number), number)) == [question(number)]


def test_a_thread_is_left_out_wherever_it_starts_and_however_long_it_is():
    shared = learned(lambda text, number: user(f"{THREAD[number % 80 :]}\n{text}"))
    for offset in range(80):
        (text,) = read(shared, user(f"{THREAD[offset:]}{THREAD}\nmy card was lost"))
        assert text.endswith("my card was lost") and len(text.split()) <= 4 + 1 + 6  # A broken word, and a cue.


def test_a_template_is_left_out_of_every_turn():
    def chat(text, number):
        return [turn for _ in range(1 + number % 4) for turn in user(f"Sort this message: {text}")]

    assert read(learned(chat), [*chat("my card", 2), *chat("a loan", 1)]) == ["my card"] * 3 + ["a loan"] * 2


@pytest.mark.parametrize("job", ["examples as turns", "examples in the turn"])
@pytest.mark.parametrize("example", EXAMPLES)
def test_a_question_that_repeats_an_example_is_read(job, example):
    assert example in read(learned(JOBS[job]), JOBS[job](example, 0))[-1]


def test_a_prompt_that_is_all_shared_text_is_read():
    assert read(learned(as_turns), user(EXAMPLES[0])) == [EXAMPLES[0]]
    assert read(learned(JOBS["system prompt"]), system("my card was lost")) == ["my card was lost"]


@pytest.mark.parametrize("turn", [user, system])
def test_common_text_that_tells_the_answer_is_read(turn):
    def job(text, number):
        return [*turn(RULES if number % 3 else OTHER_RULES), *user(text)]

    assert read(learned(job), job("my card", 0)) == [OTHER_RULES.rstrip("."), "my card"]


def test_common_text_that_holds_a_value_to_copy_is_read():
    order = "Please send the usual boxes to 12 Mill Lane before the end of the week, as we agreed on the telephone."

    def job(text, number):
        return user(f"{order} {text}" if number % 4 == 0 else f"Ship to {text}")

    shared = learned(job, lambda number: [question(number) if number % 4 else "12 Mill Lane"])
    assert "12 Mill Lane" in read(shared, job("thanks", 0))[0]


def test_the_words_around_a_value_to_copy_are_kept_as_cues():
    def job(text, _):
        return user(f"{RULES}\nFrom: {text}\n{OTHER_RULES}\nTo: {text[::-1]}")

    (text,) = read(learned(job, lambda number: [question(number)]), job("oslo", 0))
    assert "From: oslo" in text and "To: olso" in text and "customers" not in text


def test_few_prompts_share_nothing():
    assert read(learned(JOBS["template"], rows=10), user(f"{RULES} x")) == [f"{RULES} x"]


@pytest.fixture(scope="module")
def every_job():
    return {name: learned(job) for name, job in JOBS.items()}


@settings(max_examples=200)
@given(st.sampled_from(list(JOBS)), st.text("xyzé\u0301北京😀ไป9[] \n", min_size=1).map(str.strip).filter(bool))
def test_text_of_a_prompts_own_is_read_as_it_stands(every_job, job, text):
    assert text in read(every_job[job], JOBS[job](f"q {text} q", 1))[-1]


@pytest.mark.parametrize(
    "days",
    [
        ("Thursday, 31 December 2026", "Friday, 1 January 2027", "Monday, March 22nd, 2027"),
        ("2026-12-31T23:59:01", "2027-01-01T00:00:07", "2027-03-22T09:30:00"),
    ],
)
def test_a_system_prompt_that_varied_only_in_its_date_is_not_read(days):
    shared = learned(lambda text, number: [*system(f"Today is {days[number % 2]}. {RULES}"), *user(text)])
    assert read(shared, [*system(f"Today is {days[2]}. {RULES}"), *user("abc")]) == ["abc"]


def test_a_system_prompt_is_read_for_a_number_beside_its_date_or_a_date_to_copy():
    assert learned(lambda text, n: [*system(f"Today is 1 May 2027. Risk: {n}. {RULES}"), *user(text)]).reads_system
    assert learned(
        lambda text, n: [*system(f"Today is 2027-05-{10 + n % 9}. {RULES}"), *user(text)],
        lambda n: [f"2027-05-{10 + n % 9}"],
    ).reads_system
